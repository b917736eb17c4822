"""How the patient moves, from the scan itself: each point along a line, in proportion to the breath's depth."""

from dataclasses import dataclass

import numpy as np

from CBCTSortingLib.methods.fdk import Images
from CBCTSortingLib.methods.filtering import RampFilter
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.grid import field_of_view
from CBCTSortingLib.methods.residuals import Residuals
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.parallel import chunks, map_threads
from OrganMotionLib.methods.registration import Sampler, invert, register
from OrganMotionLib.methods.registration.fields import to_array_axes

SHARE = 0.3  # of the projections, in each of the two volumes that are registered
# Detail that both volumes took from the still one would hold the registration at rest, so along the body it has none.
STILL_BLUR_MM = 28
SMOOTHNESS = 3.5
# In units of soft tissue. Air and soft tissue show little but streaks, and are made flat.
LUNG_WINDOW, BONE = (0.3, 0.75), 1.35
LEVELS_PER_BREATH = 8


def alike(amplitude: np.ndarray) -> list[np.ndarray]:
    """All views, in groups that are moved as one."""
    level = np.rint(np.clip(amplitude, -1, 3) * LEVELS_PER_BREATH)
    return [np.flatnonzero(level == each) for each in np.unique(level)]


@dataclass(frozen=True)
class Motion:
    """`field` leads from the patient at the amplitude `rest`, in mm per unit of amplitude."""

    rest: float
    field: Volume

    @classmethod
    def estimate(
        cls, projections: Images, geometry: Geometry, amplitude: np.ndarray, spacing: float, progress: Progress
    ) -> "Motion":
        """Registers the most exhaled views to the most inhaled. Unlike single bins, these are enough to be compared."""
        residuals = Residuals.of(projections, RampFilter(geometry), spacing, progress.part(0, 0.45), STILL_BLUR_MM)
        grid, order, count = residuals.grid, np.argsort(amplitude, kind="stable"), round(SHARE * len(amplitude))
        ends, seen = (order[:count], order[-count:]), field_of_view(grid, geometry)
        exhaled, inhaled = (
            residuals.still + residuals.correction(views, grid, progress.part(start, start + 0.1))
            for views, start in zip(ends, (0.45, 0.55), strict=True)
        )
        values = exhaled[seen]
        tissue = np.median(values[values > 0.6 * np.percentile(values, 95)])
        field = register(
            Volume(_landmarks(exhaled / tissue), grid.ijk_to_ras),
            Volume(_landmarks(inhaled / tissue), grid.ijk_to_ras),
            smoothness=SMOOTHNESS,
            weight=seen.astype(np.float32),
            shape=tuple(side * 2 // 3 for side in grid.shape),
            progress=progress.part(0.65, 1),
        )
        low, high = (float(np.average(amplitude[views], weights=geometry.shares(views))) for views in ends)
        return cls(low, Volume(field.values / (high - low), field.ijk_to_ras))

    def from_rest(self, amplitude: float) -> Volume:
        return Volume(self.field.values * np.float32(amplitude - self.rest), self.field.ijk_to_ras)

    def to_rest(self, amplitude: float) -> Volume:
        return invert(self.from_rest(amplitude), steps=5)

    def add_warped(self, total: np.ndarray, volume: np.ndarray, field: Volume, grid: Grid, progress: Progress) -> None:
        """Adds what `volume` holds where the field points. By slabs: a whole field would take three more volumes."""
        along_i, along_j, along_k = (
            _interpolation(grid.positions(axis), field.grid.extent[axis], field.grid.size[axis]) for axis in range(3)
        )
        sampler, voxels = Sampler(volume), to_array_axes(field) / np.float32(grid.voxel_mm)
        k, j, i = (np.arange(side, dtype=np.float32) for side in grid.shape)

        def add(slab: slice) -> None:
            places = along_j @ np.tensordot(along_k[slab], voxels, (1, 1)).swapaxes(0, 1) @ along_i.T
            places[0] += k[slab, None, None]
            places[1] += j[:, None]
            places[2] += i
            total[slab] += sampler(places)

        map_threads(add, chunks(len(total), 4), progress)


def _landmarks(volume: np.ndarray) -> np.ndarray:
    return np.clip(volume, *LUNG_WINDOW) + np.maximum(volume - BONE, 0)


def _interpolation(positions: np.ndarray, extent: float, nodes: int) -> np.ndarray:
    """[position, node]: linear weights."""
    places = np.clip(positions / extent * nodes + (nodes - 1) / 2, 0, nodes - 1)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(nodes)), 0).astype(np.float32)
