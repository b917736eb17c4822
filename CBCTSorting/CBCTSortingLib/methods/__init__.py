"""Arrays in, arrays out: the science, and its phantom."""

from typing import TYPE_CHECKING

from OrganMotionLib.lazy import submodules_on_demand

if TYPE_CHECKING:
    from CBCTSortingLib.methods import (
        anatomy,
        autofocus,
        binned,
        blades,
        calibration,
        comparison,
        constants,
        fdk,
        filtering,
        fitting,
        flow,
        following,
        gating,
        geometry,
        grid,
        motion,
        motion_mask,
        nodules,
        phantom,
        phases,
        pipeline,
        pixels,
        plan,
        projections,
        projector,
        regularisers,
        residuals,
        scan,
        scatter,
        signal,
        sorting,
        source,
        stage,
        stillness,
        tissue_weights,
        volumes,
    )
else:
    __getattr__ = submodules_on_demand(__name__)
