"""Affine registration of maps that two bodies share, such as their outlines and their lungs."""

from collections.abc import Sequence

import numpy as np

from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import KJI, Grid, Volume
from OrganMotionLib.methods.registration.sampling import Sampler, gradient, resize, shape_at, smooth, within

VOXELS_ALONG = (16, 32)  # the longest side, at each level
STEPS = 12
RESTRAINT = 0.02  # holds scale and shear where a narrow field of view says nothing of them
LEAST_OVERLAP = 0.1


def fit_affine(fixed: Volume, moving: Volume, shifts: Sequence[np.ndarray], progress: Progress = SILENT) -> np.ndarray:
    """(4, 4), from fixed to moving RAS points, for maps (k, j, i, channel) on upright grids.

    Each of `shifts`, in RAS, is tried as a start, and the best fit goes on.
    """
    maps = [np.moveaxis(each.values, -1, 0) for each in (fixed, moving)]
    extents = [each.grid.extent[KJI] for each in (fixed, moving)]
    from_fixed, from_moving = _from_corner(fixed.grid), _from_corner(moving.grid)
    between_corners = from_fixed[:3, 3] - from_moving[:3, 3]
    matrices = [np.column_stack([np.eye(3), (shift + between_corners)[KJI]]) for shift in shifts]
    for number, count in enumerate(VOXELS_ALONG):
        level = _Level(maps[0], maps[1], extents, min(extent.max() for extent in extents) / count)
        fits = []
        for matrix in matrices:
            progress(number / len(VOXELS_ALONG))
            fits.append(level.refine(matrix))
        matrices = [min(fits, key=lambda fit: fit[0])[1]]
    return from_moving @ np.vstack([matrices[0], (0, 0, 0, 1)]) @ np.linalg.inv(from_fixed)


def _from_corner(grid: Grid) -> np.ndarray:
    """To RAS from the mm, along k, j and i, that the fit counts from the corner of an upright grid."""
    matrix = np.eye(4)[[*KJI, 3]]
    matrix[:3, 3] = grid.bounds[0]
    return matrix


class _Level:
    def __init__(self, fixed: np.ndarray, moving: np.ndarray, extents: list[np.ndarray], voxel: float) -> None:
        fixed, moving = (
            smooth(resize(maps, shape_at(extent, voxel, maps.shape[1:])), (0.7,) * 3)
            for maps, extent in zip((fixed, moving), extents, strict=True)
        )
        self._target, self._shape = fixed.reshape(len(fixed), -1), moving.shape[1:]
        self._spacing = extents[1] / self._shape
        self._samplers = [[Sampler(each) for each in (chart, *gradient(chart, self._spacing))] for chart in moving]
        points = (np.indices(fixed.shape[1:]).reshape(3, -1).T + 0.5) * extents[0] / fixed.shape[1:]
        self._points = np.column_stack([points, np.ones(len(points))]).T

    def refine(self, matrix: np.ndarray) -> tuple[float, np.ndarray]:
        """Gauss–Newton. Returns the matrix, after its cost: minus the variance that it explains, so overlap counts."""
        held = RESTRAINT * np.tile([1, 1, 1, 1e-7], 3)
        for _ in range(STEPS):
            places = matrix @ self._points / self._spacing[:, None] - 0.5
            seen = within(places, self._shape)
            if seen.sum() < LEAST_OVERLAP * min(len(seen), int(np.prod(self._shape))):
                return np.inf, matrix
            read = np.array([[sampler(places[:, seen]) for sampler in chart] for chart in self._samplers])
            residual = (read[:, 0] - self._target[:, seen]).ravel()
            design = np.einsum("can,bn->abcn", read[:, 1:], self._points[:, seen]).reshape(12, -1)
            strain = np.column_stack([matrix[:, :3] - np.eye(3), np.zeros(3)]).ravel()
            curvature = design @ design.T / seen.sum() + np.diag(held)
            step = np.linalg.solve(curvature, design @ residual / seen.sum() + held * strain).reshape(3, 4)
            matrix = matrix - step / max(np.abs(step @ self._points).max() / (2 * self._spacing.max()), 1)
        return float(residual @ residual - seen.sum() * self._target[:, seen].var(1).sum()), matrix
