"""Arrays in, arrays out: the science that workflows share."""

from typing import TYPE_CHECKING

from OrganMotionLib.lazy import submodules_on_demand

if TYPE_CHECKING:
    from OrganMotionLib.methods import breaths, geometry, parallel, phase, registration, timeline, traces, trajectory
else:
    __getattr__ = submodules_on_demand(__name__)
