"""The one grid and the one volume. Needs numpy alone until something is sampled.

Points and vectors are (..., 3) in RAS millimetres. Voxel indices are (..., 3) as (i, j, k). Arrays of voxels are
(k, j, i), as Slicer's are; a displacement field is (k, j, i, 3).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from OrganMotionLib import methods

KJI = [2, 1, 0]  # between (i, j, k) and the order of an array's axes, either way
SAME_WITHIN_MM = 1e-4  # grids that differ by less are equal
ROUNDING_VOXELS = 1e-3  # a box that falls this far short of a whole voxel still gets it
AVERAGED_SHARE = 0.8  # of the new voxel: interpolation blurs by the rest


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (..., 3) under an affine matrix (3 or 4, 4), in their own precision.

    In memory the result keeps each coordinate together, which makes the next step on a whole grid faster.
    """
    matrix = matrix.astype(np.result_type(points, np.float32))
    planes = np.moveaxis(points, -1, 0)
    moved = matrix[:3, :3] @ planes.reshape(3, -1) + matrix[:3, 3:]
    return np.moveaxis(moved.reshape(planes.shape), 0, -1)


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxels in the patient, oblique or not. `shape` is an array's; `size` and `spacing` go along i, j and k."""

    shape: tuple[int, ...]
    ijk_to_ras: np.ndarray

    @classmethod
    def upright(cls, size: Sequence[float] | np.ndarray, voxel_mm: float, origin: np.ndarray) -> Grid:
        """Cubic voxels along R, A and S, the first of them centred on `origin`. size, origin: (3,)."""
        matrix = np.diag([voxel_mm, voxel_mm, voxel_mm, 1.0])
        matrix[:3, 3] = origin
        return cls(tuple(int(size[axis]) for axis in KJI), matrix)

    @classmethod
    def centred(cls, size: Sequence[float] | np.ndarray, voxel_mm: float) -> Grid:
        """Upright, about the origin. size: (3,), voxels along R, A and S."""
        return cls.upright(size, voxel_mm, -(np.asarray(size) - 1) / 2 * voxel_mm)

    @classmethod
    def within(cls, low: np.ndarray, high: np.ndarray, voxel_mm: float) -> Grid:
        """Upright, in the middle of the box between two corners (3,)."""
        size = np.maximum(np.floor((high - low) / voxel_mm + ROUNDING_VOXELS), 2)
        return cls.upright(size, voxel_mm, (low + high - (size - 1) * voxel_mm) / 2)

    @classmethod
    def around(cls, points: np.ndarray, voxel_mm: float, margin: int = 0) -> Grid:
        """Upright, holding points (n, 3) and `margin` voxels more on each side."""
        size = np.ceil(np.ptp(points, axis=0) / voxel_mm) + 2 * margin + 1
        return cls.upright(size, voxel_mm, points.min(0) - margin * voxel_mm)

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in KJI)

    @property
    def spacing(self) -> np.ndarray:
        """(3,), mm along i, j and k."""
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)

    @property
    def array_spacing(self) -> np.ndarray:
        """(3,), mm along k, j and i, as filters on an array take it."""
        return self.spacing[KJI]

    @property
    def voxel_mm(self) -> float:
        """A voxel's shortest side."""
        return float(self.spacing.min())

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.ijk_to_ras))) / 1000

    @property
    def extent(self) -> np.ndarray:
        """(3,), mm along i, j and k."""
        return self.spacing * self.size

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest R, A and S of the voxels' outer faces, each (3,)."""
        corners = self.to_ras(np.indices((2, 2, 2)).reshape(3, -1).T * self.size - 0.5)
        return corners.min(0), corners.max(0)

    def to_ras(self, ijk: np.ndarray) -> np.ndarray:
        """Points (..., 3) from voxel indices (..., 3)."""
        return transformed(self.ijk_to_ras, ijk)

    def to_ijk(self, points: np.ndarray) -> np.ndarray:
        """Voxel indices (..., 3), not rounded, from points (..., 3)."""
        return transformed(np.linalg.inv(self.ijk_to_ras), points)

    def places(self, points: np.ndarray) -> np.ndarray:
        """(3, ...): the k, j and i of points, as numpy and scipy index an array."""
        return np.moveaxis(transformed(np.linalg.inv(self.ijk_to_ras)[KJI], points), -1, 0)

    def points_at(self, places: np.ndarray) -> np.ndarray:
        """Points (..., 3) from places (3, ...): the reverse of `places`."""
        return transformed(self.ijk_to_ras[:, [*KJI, 3]], np.moveaxis(places, 0, -1))

    def points(self) -> np.ndarray:
        """(k, j, i, 3): the voxels' centres, in float32."""
        return self.points_at(np.indices(self.shape, np.float32))

    def positions(self, axis: int) -> np.ndarray:
        """(n,): of an upright grid, the R, A or S of its voxels' centres."""
        return self.ijk_to_ras[axis, 3] + self.ijk_to_ras[axis, axis] * np.arange(self.size[axis])

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which points (..., 3) lie within the voxels' outer faces."""
        return methods.registration.sampling.within(self.places(points), self.shape)

    def equals(self, other: Grid) -> bool:
        return self.shape == other.shape and np.allclose(self.ijk_to_ras, other.ijk_to_ras, atol=SAME_WITHIN_MM)

    def resized(self, shape: tuple[int, ...]) -> Grid:
        """Other voxels over the same box."""
        ratio = np.divide(self.shape, shape)[KJI]
        step = np.diag([*ratio, 1])
        step[:3, 3] = (ratio - 1) / 2
        return Grid(tuple(shape), self.ijk_to_ras @ step)

    def with_voxel(self, spacing: float | np.ndarray) -> Grid:
        """The same box, with about this spacing: one for all axes, or (3,) along i, j and k."""
        return self.resized(tuple(max(round(count), 2) for count in (self.extent / spacing)[KJI]))

    def cropped(self, box: tuple[slice, ...]) -> Grid:
        """The grid of `values[box]`."""
        matrix = self.ijk_to_ras.copy()
        matrix[:3, 3] = self.points_at(np.array([part.start for part in box], float))
        return Grid(tuple(part.stop - part.start for part in box), matrix)

    def sample(self, values: np.ndarray, points: np.ndarray, exact: bool = False) -> np.ndarray:
        """Values (k, j, i, ...) of this grid, read trilinearly at points. Beyond the grid, its edge goes on.

        OpenCV 4 rounds each place to 1/32 of a voxel. `exact` does not, and takes several times as long.
        """
        sampling = methods.registration.sampling
        places = self.places(points)
        channels = np.moveaxis(values.reshape(*self.shape, -1), -1, 0)
        read = np.array(
            [sampling.read_exactly(each, places) if exact else sampling.Sampler(each)(places) for each in channels]
        )
        return np.moveaxis(read, 0, -1).reshape(points.shape[:-1] + values.shape[3:])


@dataclass(frozen=True, eq=False)
class Volume:
    """Values (k, j, i), or vectors (k, j, i, 3), with their place in the patient."""

    values: np.ndarray
    ijk_to_ras: np.ndarray

    @property
    def grid(self) -> Grid:
        return Grid(self.values.shape[:3], self.ijk_to_ras)

    def at(self, points: np.ndarray, exact: bool = False) -> np.ndarray:
        """Its values at points (..., 3), as `Grid.sample` reads them."""
        return self.grid.sample(self.values, points, exact)

    def resized(self, shape: tuple[int, ...]) -> Volume:
        """On other voxels over the same box, in float32, averaged where they are larger."""
        resize = methods.registration.sampling.resize
        if self.values.ndim == 3:
            values = resize(self.values, shape)
        else:
            values = np.moveaxis(resize(np.moveaxis(self.values, -1, 0), shape), 0, -1)
        return Volume(values, self.grid.resized(shape).ijk_to_ras)

    def on(self, grid: Grid) -> Volume:
        """Resampled in float32, averaging where the new voxels are larger. The edge goes on beyond the volume."""
        if self.grid.equals(grid):
            return Volume(self.values.astype(np.float32), grid.ijk_to_ras)
        coarse = self.grid.with_voxel(np.maximum(self.grid.spacing, AVERAGED_SHARE * grid.voxel_mm))
        return Volume(self.resized(coarse.shape).at(grid.points()), grid.ijk_to_ras)
