"""A small target's own path: the one along which its back-projection is sharpest.

The motion model is smooth, so it draws a nodule or a marker towards the path of the tissue around it. Here the target
is a rigid body T on a path c(v) of its own, in front of the model of all else:

    minimise over T and c:  sum over views v of | ramp(r_v - P_v T(x - c(v))) |²

r_v is the measured projection less the model's without the target. FDK all but inverts the projector P, so the best T
is the motion-compensated FDK of r, and the best path is the one that gives it the most energy.

That holds for a compact body only: a vessel or an edge looks alike wherever it slides along itself. For those, and
where the energy gained could be the clutter's, the model's path stands.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from CBCTSortingLib.methods.constants import TINY
from CBCTSortingLib.methods.projector import Projector
from OrganMotionLib.methods.geometry import KJI, Grid

# Lengths are in voxels of the model.
WIDEST_TARGET = 7  # anything wider has edges enough to carry the model with it
CLEARED_RADII = np.array([4, 4, 7], np.float32)  # R, A, S: the target, as far as a wrong model may have smeared it
CLEARED_BLEND = 0.25  # of those radii
FAINT = 0.01  # of water
SAMPLE_STEP = 0.8
OFFSETS = SAMPLE_STEP * np.arange(-5, 6)  # of the samples of T, along each axis
COLUMNS = np.arange(-8, 9)  # of the panel that those samples can reach
RADII = np.sqrt(OFFSETS[:, None, None] ** 2 + OFFSETS[:, None] ** 2 + OFFSETS**2)
WINDOW = np.exp(-0.5 * (RADII / 1.8) ** 2)
CORE_RADIUS = 2.4  # beyond it, T is clutter
INTERPOLATION_SIGMA = 0.55
LARGEST_EXPONENT = 30  # a Gaussian's farther tail would be denormal numbers, which are slow

FAINT_EDGE = 0.003  # of water per mm: for a target with such edges, the model counts as much as the projections
SEARCH_GAINS = np.linspace(-1.2, 1.2, 17)  # of the diaphragm's travel, added to the model's path
CENTRING_STEPS = 3
GAUSS_NEWTON_STEPS = 8
LEAST_CONTRAST = 0.15  # of water: streaks in even tissue reach 0.1
LEAST_ISOTROPY = 0.5  # a ball has 0.7 to 0.9, a vessel or an edge under 0.4
OWN_ERROR = 0.07  # RMS, of a path found so in a real lung
LEAST_GAIN = 0.1  # in energy, per share of T that is clutter


def small_bodies(volume: np.ndarray) -> np.ndarray:
    """(k, j, i): the white top-hat of V0, which keeps what is bright and narrower than a target can be."""
    return ndimage.white_tophat(volume, WIDEST_TARGET)


def separated(bodies: np.ndarray, grid: Grid, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The targets, which are V0's small bodies round the centres, (n, 3) in RAS mm; and the nearest one's number.

    All volumes are (k, j, i).
    """
    points = grid.points()
    single = centres.astype(np.float32)
    distances = np.array([np.linalg.norm((points - each) / CLEARED_RADII, axis=-1) for each in single])
    cleared = np.clip(1 + (1 - distances.min(0) / grid.voxel_mm) / CLEARED_BLEND, 0, 1, dtype=np.float32)
    targets = cleared * bodies
    return np.where(targets > FAINT, targets, 0), distances.argmin(0)


def focused(
    projector: Projector, filtered: np.ndarray, path: np.ndarray, depth: np.ndarray, regressors: np.ndarray
) -> np.ndarray | None:
    """The target's path, (views, 3) in RAS mm; None if the projections show no better one than the model's.

    filtered: (views, columns, rows), r after FDK's weights and ramp. path: the model's. depth: (views,), mm that the
    diaphragm sinks. regressors: (views, 3, n), the ways in which the target's path may differ from the model's.
    """
    weights = projector.view_weights(path)
    regressors = regressors - np.tensordot(weights, regressors, 1)  # a constant would only move the window
    sinking = np.outer(weights @ depth - depth, [0, 0, 1])

    def tried(shift: np.ndarray) -> _Trial:
        rays = _Rays.along(path + shift, projector, filtered)
        return _Trial(shift, rays, np.maximum(rays.back_projection(), 0))

    modelled = tried(np.zeros_like(path))
    for _ in range(CENTRING_STEPS):  # or a path would gain energy by bringing the target nearer the window's middle
        path = path + _centroid(modelled.target) * projector.grid.voxel_mm
        modelled = tried(modelled.shift)
    best = max((tried(gain * sinking) for gain in SEARCH_GAINS), key=lambda trial: trial.score)
    if not _is_compact(best.target):
        return None
    for _ in range(GAUSS_NEWTON_STEPS):
        trial = tried(best.shift + _gauss_newton_step(best, weights, regressors, projector.grid.voxel_mm))
        if trial.score <= best.score:
            break
        best = trial
    clutter = np.sum(best.target[RADII > CORE_RADIUS] ** 2) / np.sum(best.target**2)
    is_sharper = best.score > (1 + LEAST_GAIN * clutter) * modelled.score
    noise = (OWN_ERROR * projector.grid.voxel_mm) ** 2
    variance = np.var(best.shift, 0).sum()
    if not (is_sharper and variance > noise and _is_compact(best.target)):
        return None
    return path + (1 - noise / variance) * best.shift  # James and Stein's shrinkage


@dataclass(frozen=True, eq=False)
class _Trial:
    """shift: (views, 3), mm from the model's path. target: T along that path, (k, j, i) in units of water."""

    shift: np.ndarray
    rays: _Rays
    target: np.ndarray

    @property
    def score(self) -> float:
        """T's energy, less a Gaussian prior on the shift."""
        return float(np.sum(WINDOW * (self.target**2 - FAINT_EDGE**2 * np.mean(np.sum(self.shift**2, 1)))))


def _centroid(target: np.ndarray) -> np.ndarray:
    """(3,): R, A and S of T's windowed energy, in voxels from the cube's middle."""
    energy = WINDOW * target**2
    return np.array([OFFSETS @ energy.sum(others) for others in ((0, 1), (0, 2), (1, 2))]) / (energy.sum() + TINY)


def _is_compact(target: np.ndarray) -> bool:
    """Whether T is bright in its middle and has edges in every direction, by its structure tensor."""
    gradient = np.array(np.gradient(target))
    smallest, _, largest = np.linalg.eigvalsh(np.einsum("akji,bkji,kji->ab", gradient, gradient, WINDOW))
    return bool(target[RADII < CORE_RADIUS].max() > LEAST_CONTRAST and smallest > LEAST_ISOTROPY * largest)


def _gauss_newton_step(trial: _Trial, weights: np.ndarray, regressors: np.ndarray, voxel_mm: float) -> np.ndarray:
    """(views, 3) in mm. weights: (views,), each view's share of T."""
    step_mm = SAMPLE_STEP * voxel_mm
    prior = FAINT_EDGE**2 * WINDOW.sum() / len(weights)
    edges = np.sum(WINDOW * np.array(np.gradient(trial.target, step_mm))[KJI] ** 2, (1, 2, 3))
    # A view sees a shift along the body, and one across its rays; the latter with the edges of both R and A.
    hessians = edges[:2].sum() * np.einsum("va,vb->vab", trial.rays.sideways, trial.rays.sideways)
    hessians[:, 2, 2] = edges[2]
    hessians = weights[:, None, None] * hessians + prior * np.eye(3)
    windowed_gradient = np.array(np.gradient(WINDOW * trial.target, step_mm))[KJI]
    descents = -trial.rays.correlations(windowed_gradient) - prior * trial.shift
    hessian = np.einsum("van,vab,vbm->nm", regressors, hessians, regressors, optimize=True)
    return regressors @ np.linalg.lstsq(hessian, np.einsum("van,va->n", regressors, descents))[0]


@dataclass(frozen=True, eq=False)
class _Rays:
    """Each view's back-projection into a small cube that rides on a path, as the product of two factors.

    slices: (views, k, columns), the image at the cube's heights. spread: (views, columns, j × i), how each column
    falls on a slice. sideways: (views, 3), the direction of the panel's rows in RAS.
    """

    slices: np.ndarray
    spread: np.ndarray
    sideways: np.ndarray

    @classmethod
    def along(cls, path: np.ndarray, projector: Projector, filtered: np.ndarray) -> _Rays:
        column, row, magnification = projector.on_panel(path)
        columns = np.rint(column).astype(int)[:, None] + COLUMNS
        strips = filtered[np.arange(len(path))[:, None], np.clip(columns, 0, filtered.shape[1] - 1)]
        rows = row[:, None] + np.outer(magnification, OFFSETS)
        slices = _kernel(rows, np.arange(strips.shape[2])) @ strips.mT
        slices *= magnification[:, None, None] ** 2
        right, front = projector.sideways.T * magnification
        across = front[:, None, None] * OFFSETS[:, None] + right[:, None, None] * OFFSETS
        spread = _kernel(columns - column[:, None], across.reshape(len(path), 1, -1))
        return cls(slices, spread, np.pad(projector.sideways, ((0, 0), (0, 1))))

    def back_projection(self) -> np.ndarray:
        """(k, j, i): summed over the views."""
        return np.tensordot(self.slices, self.spread, ((0, 2), (0, 1))).reshape(RADII.shape)

    def correlations(self, cubes: np.ndarray) -> np.ndarray:
        """(views, n): the inner product of each view's back-projection with each of the cubes, (n, k, j, i)."""
        projected = self.spread @ cubes.reshape(-1, self.spread.shape[2]).T.astype(np.float32)
        return np.einsum("vcnk,vkc->vn", projected.reshape(*projected.shape[:2], len(cubes), -1), self.slices)


def _kernel(places: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(views, places, others), both in pixels. A Gaussian blurs alike on and between pixels, and so favours no path."""
    apart = places.astype(np.float32)[..., None] - others.astype(np.float32)
    exponent = np.minimum(0.5 * (apart / INTERPOLATION_SIGMA) ** 2, LARGEST_EXPONENT)
    return np.exp(-exponent) / np.float32(np.sqrt(2 * np.pi) * INTERPOLATION_SIGMA)
