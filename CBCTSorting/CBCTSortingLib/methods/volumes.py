"""The all-projection volume, and one for each bin by any of three methods."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from CBCTSortingLib.methods.fdk import Images, fdk
from CBCTSortingLib.methods.filtering import RampFilter
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.grid import Grid
from CBCTSortingLib.methods.motion import Motion, alike
from CBCTSortingLib.methods.pixels import LineIntegrals
from CBCTSortingLib.methods.plan import binning
from CBCTSortingLib.methods.residuals import Residuals
from CBCTSortingLib.methods.scan import Scan
from CBCTSortingLib.options import CBCTOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.phase import Breathing

MOTION_MM = 4.0  # the voxels on which motion is estimated


@dataclass(frozen=True)
class Volumes:
    grid: Grid
    ungated: np.ndarray
    gated: list[np.ndarray]


@dataclass(frozen=True)
class Reconstructor:
    scan: Scan
    geometry: Geometry
    air: float | None
    options: CBCTOptions

    def preview(self, grid: Grid, views: np.ndarray, progress: Progress) -> Volumes:
        return self._finished(Volumes(grid, fdk(*self._for(grid), grid, views, progress=progress), []))

    def build(self, grid: Grid, breathing: Breathing | None, progress: Progress) -> Volumes:
        if breathing is None:
            return self.preview(grid, np.arange(len(self.scan.frames)), progress)
        bins = [np.flatnonzero(breathing.bin == number) for number in range(self.options.bins)]
        if empty := [number for number, views in enumerate(bins) if not len(views)]:
            raise InputError(f"Bin {empty[0]} has no projections. Use fewer bins, or equal counts.")
        if self.options.method == "motion-compensated":
            return self._finished(self._compensated(grid, bins, breathing.amplitude, progress))
        projections, ramp = self._for(grid)
        ungated = fdk(projections, ramp, grid, progress=progress.part(0, 0.25))
        if self.options.method == "fdk":
            parts = zip(bins, _parts(progress.part(0.25, 1), bins), strict=True)
            gated = [fdk(projections, ramp, grid, views, progress=part) for views, part in parts]
        else:
            residuals = Residuals.of(projections, ramp, grid.spacing, progress.part(0.25, 0.75))
            parts = zip(bins, _parts(progress.part(0.75, 1), bins), strict=True)
            gated = [ungated + residuals.correction(views, grid, part) for views, part in parts]
        return self._finished(Volumes(grid, ungated, gated))

    def _for(self, grid: Grid) -> tuple[Images, RampFilter]:
        factor, options = binning(self.geometry, grid.spacing), self.options
        ramp = RampFilter(self.geometry.binned(factor), options.filter == "hann", options.pad_truncation)
        return LineIntegrals(self.scan, options, self.air, factor), ramp

    def _motion(self, amplitude: np.ndarray, progress: Progress) -> Motion:
        spacing = min(MOTION_MM, self.geometry.radius / 20)
        factor = binning(self.geometry, spacing)
        projections = LineIntegrals(self.scan, self.options, self.air, factor)
        return Motion.estimate(projections, self.geometry.binned(factor), amplitude, spacing, progress)

    def _compensated(self, grid: Grid, bins: list[np.ndarray], amplitude: np.ndarray, progress: Progress) -> Volumes:
        """Every projection, of irregular breaths too, is moved to one state; and their sum from there to each bin."""
        motion = self._motion(amplitude, progress.part(0, 0.4, "Estimating the motion"))
        projections, ramp = self._for(grid)
        shares, groups = self.geometry.shares(np.arange(len(amplitude))), alike(amplitude)
        ungated, at_rest = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32)
        for views, part in zip(groups, _parts(progress.part(0.4, 0.85), groups), strict=True):
            volume = fdk(projections, ramp, grid, views, shares[views], part.part(0, 0.7))
            ungated += volume
            motion.add_warped(at_rest, volume, motion.from_rest(amplitude[views].mean()), grid, part.part(0.7, 1))
        gated = [np.zeros(grid.shape, np.float32) for _ in bins]
        for volume, views, part in zip(gated, bins, _parts(progress.part(0.85, 1), bins), strict=True):
            motion.add_warped(volume, at_rest, motion.to_rest(amplitude[views].mean()), grid, part)
        return Volumes(grid, ungated, gated)

    def _finished(self, volumes: Volumes) -> Volumes:
        seen = volumes.grid.field_of_view(self.geometry) if self.options.mask else None
        for volume in [volumes.ungated, *volumes.gated]:
            if seen is not None:
                volume *= seen
            if self.options.units == "HU":
                volume *= 1000 / self.options.water
                volume -= 1000
        return volumes


def _parts(progress: Progress, groups: list[np.ndarray]) -> Iterator[Progress]:
    """A part for each group, as long as the group is large."""
    return progress.parts([len(group) for group in groups])
