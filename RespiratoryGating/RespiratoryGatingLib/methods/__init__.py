"""Arrays in, arrays out: the science, and its phantom."""

from typing import TYPE_CHECKING

from OrganMotionLib.lazy import submodules_on_demand

if TYPE_CHECKING:
    from RespiratoryGatingLib.methods import (
        appearance,
        baseline,
        causes,
        compensation,
        deformation,
        echo,
        embedding,
        flow,
        frames,
        gating,
        heartbeat,
        inhale,
        live,
        mmode,
        observation,
        pasting,
        patch,
        pattern,
        phantom,
        pipeline,
        poses,
        probe,
        recording,
        recurrence,
        sector,
        signal,
        targets,
        template,
        texture,
        tracking,
        views,
        volumes,
        wall,
    )
else:
    __getattr__ = submodules_on_demand(__name__)
