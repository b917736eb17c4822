"""Result folders and their reports."""

from typing import TYPE_CHECKING

from OrganMotionLib.lazy import submodules_on_demand

if TYPE_CHECKING:
    from OrganMotionLib.report import folder, page, raster
else:
    __getattr__ = submodules_on_demand(__name__)
