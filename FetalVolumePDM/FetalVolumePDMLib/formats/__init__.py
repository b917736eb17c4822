"""Files that only this workflow reads."""

from typing import TYPE_CHECKING

from OrganMotionLib.lazy import submodules_on_demand

if TYPE_CHECKING:
    from FetalVolumePDMLib.formats import chart_file, examinations, livers, model_file
else:
    __getattr__ = submodules_on_demand(__name__)
