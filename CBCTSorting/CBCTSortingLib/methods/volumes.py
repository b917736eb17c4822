"""The all-projection volume, and one for each bin by the chosen method."""

from dataclasses import dataclass

import numpy as np

from CBCTSortingLib.methods.fdk import Images, fdk
from CBCTSortingLib.methods.filtering import RampFilter
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.grid import field_of_view
from CBCTSortingLib.methods.pixels import LineIntegrals
from CBCTSortingLib.methods.plan import binning
from CBCTSortingLib.methods.scan import Scan
from CBCTSortingLib.options import RECONSTRUCTIONS, CBCTOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Grid
from OrganMotionLib.methods.phase import Breathing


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
        return self._finished(Volumes(grid, fdk(*self.inputs_for(grid), grid, views, progress=progress), []))

    def build(self, grid: Grid, breathing: Breathing | None, progress: Progress) -> Volumes:
        if breathing is None:
            return self.preview(grid, np.arange(len(self.scan.frames)), progress)
        bins = [np.flatnonzero(breathing.bin == number) for number in range(self.options.bins)]
        if empty := [number for number, views in enumerate(bins) if not len(views)]:
            raise InputError(f"Bin {empty[0]} has no projections. Use fewer bins, or equal counts.")
        method = RECONSTRUCTIONS[self.options.method].load()
        return self._finished(method(self, grid, bins, breathing, progress))

    def inputs_for(self, grid: Grid) -> tuple[Images, RampFilter]:
        factor, options = binning(self.geometry, grid.voxel_mm), self.options
        ramp = RampFilter(self.geometry.binned(factor), options.filter == "hann", options.pad_truncation)
        return LineIntegrals(self.scan, options, self.air, factor), ramp

    def _finished(self, volumes: Volumes) -> Volumes:
        seen = field_of_view(volumes.grid, self.geometry) if self.options.mask else None
        for volume in [volumes.ungated, *volumes.gated]:
            if seen is not None:
                volume *= seen
            if self.options.units == "HU":
                volume *= 1000 / self.options.water
                volume -= 1000
        return volumes
