"""The ways to reconstruct a volume for each bin. `bins` holds each one's views."""

from collections.abc import Iterator

import numpy as np

from CBCTSortingLib.methods.fdk import fdk
from CBCTSortingLib.methods.motion import Motion, alike
from CBCTSortingLib.methods.pixels import LineIntegrals
from CBCTSortingLib.methods.plan import binning
from CBCTSortingLib.methods.residuals import Residuals
from CBCTSortingLib.methods.volumes import Reconstructor, Volumes
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Grid
from OrganMotionLib.methods.phase import Breathing

MOTION_MM = 4.0  # the voxels on which motion is estimated


def phase_fdk(
    source: Reconstructor, grid: Grid, bins: list[np.ndarray], _breathing: Breathing, progress: Progress
) -> Volumes:
    projections, ramp = source.inputs_for(grid)
    ungated = fdk(projections, ramp, grid, progress=progress.part(0, 0.25))
    parts = zip(bins, _parts(progress.part(0.25, 1), bins), strict=True)
    return Volumes(grid, ungated, [fdk(projections, ramp, grid, views, progress=part) for views, part in parts])


def mckinnon_bates(
    source: Reconstructor, grid: Grid, bins: list[np.ndarray], _breathing: Breathing, progress: Progress
) -> Volumes:
    projections, ramp = source.inputs_for(grid)
    ungated = fdk(projections, ramp, grid, progress=progress.part(0, 0.25))
    residuals = Residuals.of(projections, ramp, grid.voxel_mm, progress.part(0.25, 0.75))
    parts = zip(bins, _parts(progress.part(0.75, 1), bins), strict=True)
    return Volumes(grid, ungated, [ungated + residuals.correction(views, grid, part) for views, part in parts])


def motion_compensated(
    source: Reconstructor, grid: Grid, bins: list[np.ndarray], breathing: Breathing, progress: Progress
) -> Volumes:
    """Every projection, of irregular breaths too, is moved to one state; and their sum from there to each bin."""
    amplitude = breathing.amplitude
    motion = _motion(source, amplitude, progress.part(0, 0.4, "Estimating the motion"))
    projections, ramp = source.inputs_for(grid)
    shares, groups = source.geometry.shares(np.arange(len(amplitude))), alike(amplitude)
    ungated, at_rest = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32)
    for views, part in zip(groups, _parts(progress.part(0.4, 0.85), groups), strict=True):
        volume = fdk(projections, ramp, grid, views, shares[views], part.part(0, 0.7))
        ungated += volume
        motion.add_warped(at_rest, volume, motion.from_rest(amplitude[views].mean()), grid, part.part(0.7, 1))
    gated = [np.zeros(grid.shape, np.float32) for _ in bins]
    for volume, views, part in zip(gated, bins, _parts(progress.part(0.85, 1), bins), strict=True):
        motion.add_warped(volume, at_rest, motion.to_rest(amplitude[views].mean()), grid, part)
    return Volumes(grid, ungated, gated)


def _motion(source: Reconstructor, amplitude: np.ndarray, progress: Progress) -> Motion:
    spacing = min(MOTION_MM, source.geometry.radius / 20)
    factor = binning(source.geometry, spacing)
    projections = LineIntegrals(source.scan, source.options, source.air, factor)
    return Motion.estimate(projections, source.geometry.binned(factor), amplitude, spacing, progress)


def _parts(progress: Progress, groups: list[np.ndarray]) -> Iterator[Progress]:
    """A part for each group, as long as the group is large."""
    return progress.parts([len(group) for group in groups])
