"""Where points lie on a shape, searched over all turns. Many starts are refined together, in one set of arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from FetalVolumePDMLib.methods.mesh import Mesh, cross, moved, principal_axes
from OrganMotionLib.methods.geometry import Grid

# In lengths of the shape:
GRID_STEP, MISFIT = 0.02, 0.025
MODES = 16  # that the search bends the shape by
ASKEW = 30  # the cost of a long axis at right angles to the suggested one
SIZE_SD = 0.15  # of the logarithm, about the size at which points and shape are spread alike


class Target:
    """A shape of length 1 about the origin, with its nearest point tabulated. `modes` is [mode, point, xyz]."""

    def __init__(self, mesh: Mesh, modes: np.ndarray | None = None) -> None:
        self.mesh = mesh
        self.lifts = np.einsum(
            "mpx,px->pm", np.zeros((0, *mesh.points.shape)) if modes is None else modes, mesh.normals
        )
        grid = Grid.around(mesh.points, GRID_STEP, 8)
        self._origin, self._last = grid.ijk_to_ras[:3, 3], np.array(grid.size) - 1
        marks = np.full(grid.size, -1)
        marks[self._cells(mesh.points)] = np.arange(len(mesh.points))
        self._nearest = marks[tuple(ndimage.distance_transform_edt(marks < 0, None, False, True))]
        self.radius = np.sqrt(np.average((mesh.centres**2).sum(1), weights=mesh.areas))

    def _cells(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        cells = np.clip(((points - self._origin) / GRID_STEP + 0.5).astype(int), 0, self._last)
        return cells[..., 0], cells[..., 1], cells[..., 2]

    def nearest(self, points: np.ndarray) -> np.ndarray:
        return self._nearest[self._cells(points)]


@dataclass
class _Starts:
    turns: np.ndarray
    shifts: np.ndarray
    sizes: np.ndarray  # logarithms

    def __getitem__(self, index: np.ndarray | list[int]) -> _Starts:
        return _Starts(self.turns[index], self.shifts[index], self.sizes[index])


def even_turns(count: int) -> np.ndarray:
    """Rotations on a super-Fibonacci spiral (Alexa 2022)."""
    step = np.arange(count) + 0.5
    inner, outer = np.sqrt(step / count), np.sqrt(1 - step / count)
    first, second = 2 * np.pi * step / np.sqrt(2), 2 * np.pi * step / 1.533751168755204
    parts = [inner * np.sin(first), inner * np.cos(first), outer * np.sin(second), outer * np.cos(second)]
    return Rotation.from_quat(np.column_stack(parts)).as_matrix()


def search(
    target: Target, points: np.ndarray, outward: np.ndarray, long_axis: np.ndarray | None = None, turns: int = 360
) -> list[tuple[np.ndarray, float]]:
    """Distinct similarity matrices that take the points onto the target, best first, each with its chi-squared.

    `long_axis` is where the points suggest that the target's lies.
    """
    centre, axes = points.mean(0), principal_axes(points)
    upright = np.eye(4)
    upright[:3, :3] = axes * target.radius / np.sqrt(points.var(0).sum())
    upright[:3, 3] = -upright[:3, :3] @ centre
    points, outward = moved(upright, points), outward @ axes.T

    starts = _Starts(even_turns(turns), np.zeros((turns, 3)), np.zeros(turns))
    few, more = (np.linspace(0, len(points) - 1, count).astype(int) for count in (48, 110))
    for chosen, rounds, modes, keep, degrees in ((few, 6, 0, turns // 9, 12), (more, 10, MODES, 4, 30)):
        costs = _refine(target, starts, points[chosen], outward[chosen], rounds, modes)
        if long_axis is not None:
            costs += ASKEW * (1 - (starts.turns[:, 0] @ axes @ long_axis) ** 2)
        kept = _distinct(starts, costs, keep, degrees)
        starts, costs = starts[kept], costs[kept]
    matrices = np.tile(np.eye(4), (len(costs), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = starts.turns * np.exp(starts.sizes)[:, None, None], starts.shifts
    return list(zip(matrices @ upright, costs.tolist(), strict=True))


def _distinct(starts: _Starts, costs: np.ndarray, count: int, degrees: float) -> list[int]:
    flat, kept, free = starts.turns.reshape(-1, 9), list[int](), np.ones(len(costs), bool)
    while free.any() and len(kept) < count:
        kept.append(best := int(np.where(free, costs, np.inf).argmin()))
        free &= flat @ flat[best] < 1 + 2 * np.cos(np.radians(degrees))
    return kept


def _refine(
    target: Target, starts: _Starts, points: np.ndarray, outward: np.ndarray, rounds: int, modes: int
) -> np.ndarray:
    """Gauss-Newton steps on pose, size and mode weights. Returns each start's cost."""
    lifts = target.lifts[:, :modes]
    weights = np.zeros((len(starts.sizes), lifts.shape[1]))
    stiffness = np.r_[np.full(3, 20.0), np.full(3, 100.0), SIZE_SD**-2, np.ones(lifts.shape[1])]
    worth = 50 / len(points)  # neighbours on a contour err together
    for remaining in range(rounds, -1, -1):
        scales = np.exp(starts.sizes)[:, None]
        placed = points @ starts.turns.mT * scales[..., None] + starts.shifts[:, None]
        nearest = target.nearest(placed)
        feet, normals, lift = (each.take(nearest, 0) for each in (target.mesh.points, target.mesh.normals, lifts))
        # Measured in the points' own size, or shrinking them would always pay.
        gaps = (np.vecdot(placed - feet, normals) - (lift @ weights[..., None])[..., 0]) / scales / MISFIT
        facing = np.vecdot(outward @ starts.turns.mT, normals)
        if not remaining:
            break
        slopes = np.concatenate([cross(placed, normals), normals, np.vecdot(feet, normals)[..., None], -lift], -1)
        slopes /= scales[..., None] * MISFIT
        trusted = (slopes * (worth * np.where(facing > 0, 1, 0.2) / (1 + gaps**2 / 8))[..., None]).mT
        pull = np.column_stack([np.zeros((len(gaps), 6)), starts.sizes, weights]) * stiffness
        step = -np.linalg.solve(trusted @ slopes + np.diag(stiffness), trusted @ gaps[..., None] + pull[..., None])[
            ..., 0
        ]
        turn, growth = Rotation.from_rotvec(step[:, :3]).as_matrix(), np.clip(step[:, 6], -0.2, 0.2)
        starts.turns, starts.sizes = turn @ starts.turns, starts.sizes + growth
        starts.shifts = (turn @ starts.shifts[..., None])[..., 0] * np.exp(growth)[:, None] + step[:, 3:6]
        weights += step[:, 7:]
    misfit = 8 * np.log1p(gaps**2 / 8) + 4 * np.maximum(0.7 - facing, 0)
    return worth * misfit.sum(1) + (weights**2).sum(1) + (starts.sizes / SIZE_SD) ** 2


def similarity(source: np.ndarray, target: np.ndarray, scaling: bool = True) -> np.ndarray:
    """The matrix that takes points closest to their partners."""
    own, other = source - source.mean(0), target - target.mean(0)
    left, _, right = np.linalg.svd(other.T @ own)
    left[:, 2] *= np.linalg.det(left @ right)
    matrix = np.eye(4)
    matrix[:3, :3] = left @ right * (np.linalg.norm(other) / np.linalg.norm(own) if scaling else 1)
    matrix[:3, 3] = target.mean(0) - matrix[:3, :3] @ source.mean(0)
    return matrix


def scale_of(matrix: np.ndarray) -> float:
    return float(np.cbrt(np.linalg.det(matrix[:3, :3])))
