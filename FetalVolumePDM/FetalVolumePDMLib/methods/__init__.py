"""Arrays in, arrays out: the science, and its phantom."""

from typing import TYPE_CHECKING

from OrganMotionLib.lazy import submodules_on_demand

if TYPE_CHECKING:
    from FetalVolumePDMLib.methods import (
        advice,
        aim,
        bayes,
        checks,
        correspondence,
        genetic,
        growth,
        mesh,
        model,
        phantom,
        pipeline,
        pose,
        protocol,
        sections,
        slices,
        training,
        voxels,
    )
else:
    __getattr__ = submodules_on_demand(__name__)
