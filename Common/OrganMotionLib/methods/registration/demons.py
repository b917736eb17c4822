"""Diffeomorphic demons, of Vercauteren et al. 2009, with symmetric forces."""

import numpy as np

from OrganMotionLib.job import Progress
from OrganMotionLib.methods.registration.level import Estimate, Level, Stage
from OrganMotionLib.methods.registration.sampling import compose, gradient, resize, smooth

FLUID_VOXELS = 2.0
DIFFUSION_VOXELS = 0.6


def solve(level: Level, estimate: Estimate, stage: Stage, progress: Progress) -> Estimate:
    """A better field, on the level's own grid."""
    field = resize(estimate.field, level.shape)
    spacing = level.spacing
    voxel = level.voxel
    steps = stage.steps
    for step in range(steps):
        progress(step / steps)
        force, scale = np.zeros_like(field), np.full(level.shape, 1e-3 / voxel**2, np.float32)
        moved, trust = level.warped(field)
        for fixed, warped in zip(level.fixed, moved, strict=True):
            residual, rise = fixed - warped, gradient(warped + fixed, 2 * spacing)
            force += residual * rise
            scale += (rise * rise).sum(0) + (residual / (2 * voxel)) ** 2  # keeps a step within one voxel
        half = smooth(force * (trust / scale), FLUID_VOXELS * voxel / spacing) / 2
        progress(step / steps)
        field = compose(compose(half, half, spacing), field, spacing)  # the exponential, by squaring once
        field = smooth(field, DIFFUSION_VOXELS * stage.smoothness**0.5 * voxel / spacing)
    return Estimate(field=field)
