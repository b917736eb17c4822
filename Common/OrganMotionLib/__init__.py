"""What the OrganMotion workflows share."""

from OrganMotionLib.formats.native import use_utf8_paths
from OrganMotionLib.i18n import tr as _

__version__ = "0.6.1"

RESEARCH_ONLY = _("For research only. Not for diagnosis or treatment.")

use_utf8_paths()
