"""Whether the patient shifted sideways, along R or A, during the scan. A shift along the body is in the motion model.

A shift d leaves residuals r that lie along the model's gradient g across the panel: r = -g n·d, where n is the normal
of the ray in the slice. That is Lucas and Kanade's flow, and it is solved in two ways.

Each projection alone gives n·d = -r·g / |g|². That shows a quick shift across the beam. But where a line through the
patient is measured once only, the reconstruction takes up a slow change of n·d as a distorted shape.

Conjugate rays measure one line twice, from opposite sides and half a turn apart. The difference of their residuals
is free of the reconstruction's errors, and is fitted by a shift h(t) d, where h is a step or a ramp from 0 to 1:

    minimise over h and d:  sum over rays of w (r - r' + g (h(t) - h(t')) n·d)² / sum of w g²  +  λ |d|²

A full turn has such rays at every angle, so a shift along the beam shows at the other angles. A short scan has them
between its two ends. A shift far wider than an edge is beyond that linear fit, but leaves |r - r'| / |g| large.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.spatial import KDTree

from CBCTSortingLib.methods.constants import TINY
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.projector import Projector
from CBCTSortingLib.methods.stage import Stage
from OrganMotionLib.figures import Check
from OrganMotionLib.methods.timeline import Timeline

MOST_SHIFT_MM = 2.5  # still patients give up to 2.4
MOST_MISMATCH_MM = 7  # still patients give up to 2.7, and a shift of 25 mm over 14
SHIFT_SIGMA_S = 0.7
MISMATCH_SIGMA_ROWS = 3  # with that time, averages the noise out
EDGE_COLUMNS = 5  # what is broader is scatter or tissue beyond the grid
BAND_SIGMAS = (0.7, 2.5)  # columns: edges that still overlap after a shift of 10 mm. Broader ones hold scatter
STEP_TIMES = 40  # tried, evenly over the scan
RIDGE = 0.003  # λ, if all views weigh alike: it halves a shift that the rays cross at 3°, which would be mostly noise


def stillness(stage: Stage, residuals: np.ndarray, measured: Geometry) -> dict[str, Check]:
    """residuals: (views, columns, rows), mm of water. measured: the panel's geometry, before any widening."""
    gradient = np.gradient(stage.images - residuals, stage.grid.voxel_mm, axis=1)
    rays = ConjugateRays.of(stage, residuals, gradient, measured)
    across_beam = np.ptp(shifts_across_beam(stage, residuals, gradient))
    shift = Check(
        measure="Sideways shift of the patient that is left in the projections (mm)",
        value=float(np.max([across_beam, np.linalg.norm(rays.shift())])),
        most=MOST_SHIFT_MM,
    )
    mismatch = Check(
        measure="RMS mismatch of the edges in opposed projections (mm)",
        value=rays.mismatch(stage.timeline),
        most=MOST_MISMATCH_MM,
    )
    return {"sideways_shift": shift, "opposed_mismatch": mismatch}


def shifts_across_beam(stage: Stage, residuals: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """(views,): n·d in mm. residuals: r, and gradient: g per mm, each (views, columns, rows)."""

    def edges(images: np.ndarray) -> np.ndarray:
        return (images - uniform_filter1d(images, EDGE_COLUMNS, axis=1))[..., 1:]

    def summed(products: np.ndarray) -> np.ndarray:
        return stage.timeline.smooth(np.sum(products, (1, 2)), SHIFT_SIGMA_S)

    gradient = edges(gradient)
    weighted = gradient * stage.edge_weights
    return -summed(weighted * edges(residuals)) / (summed(weighted * gradient) + TINY)


@dataclass(frozen=True, eq=False)
class ConjugateRays:
    """The rays of the columns that the panel has on both sides of the axis.

    differences: r - r', gradient: g, and weights: w, each (views, columns, rows); w is 0 without a conjugate.
    normals: n, (views, columns, 2) along R and A. conjugates: (views, columns), the view that holds the conjugate.
    """

    differences: np.ndarray
    gradient: np.ndarray
    weights: np.ndarray
    normals: np.ndarray
    conjugates: np.ndarray

    @classmethod
    def of(cls, stage: Stage, residuals: np.ndarray, gradient: np.ndarray, measured: Geometry) -> ConjugateRays:
        """residuals: r, and gradient: g per mm, each (views, columns, rows) on the whole panel."""
        fan_angles = np.arctan(stage.projector.across / measured.orbit.source_distance.mean())
        low, high = measured.fan
        overlap = np.abs(fan_angles) <= min(-low, high)
        normals, conjugates, has_conjugate = _conjugate_rays(stage.projector, fan_angles[overlap])
        mirrored = np.arange(overlap.sum())[::-1]

        def less_conjugate(images: np.ndarray) -> np.ndarray:
            fine, broad = (gaussian_filter1d(images, sigma, axis=1)[:, overlap, 1:] for sigma in BAND_SIGMAS)
            edges = fine - broad
            return edges - edges[conjugates, mirrored]

        weights = stage.edge_weights[:, overlap]
        weights = weights * weights[conjugates, mirrored] * has_conjugate[..., None]
        mean_gradient = less_conjugate(gradient) / 2  # the conjugate's columns run the other way
        return cls(less_conjugate(residuals), mean_gradient, weights, normals, conjugates)

    def shift(self) -> np.ndarray:
        """d, (2,): R and A in mm of the step or ramp that fits best."""
        hessians = np.sum(self.weights * self.gradient**2, 2, float)
        descents = -np.sum(self.weights * self.gradient * self.differences, 2, float)
        total = hessians.sum() + TINY
        # The model's errors last for a breath. Rays from few breaths, as in a short scan, average fewer of them out.
        effective_views = total**2 / (np.sum(hessians.sum(1) ** 2) + TINY)
        ridge = RIDGE * len(hessians) / effective_views

        def fitted(course: np.ndarray) -> tuple[float, np.ndarray]:
            """The fall in the cost, and d. course: h, (views,)."""
            jacobian = (course[:, None] - course[self.conjugates])[..., None] * self.normals
            hessian = np.tensordot(hessians[..., None] * jacobian, jacobian, ((0, 1), (0, 1))) / total
            descent = np.tensordot(descents, jacobian) / total
            shift = np.linalg.solve(hessian + ridge * np.eye(2), descent)
            return descent @ shift, shift

        ramp = np.linspace(0, 1, len(hessians))
        steps = (ramp > np.arange(1, STEP_TIMES)[:, None] / STEP_TIMES).astype(float)
        return max(map(fitted, [ramp, *steps]), key=lambda fit: fit[0])[1]

    def mismatch(self, timeline: Timeline) -> float:
        """|r - r'| / |g|, in mm."""

        def norm(images: np.ndarray) -> float:
            along_rows = gaussian_filter1d(images, MISMATCH_SIGMA_ROWS, axis=2)
            return float(np.linalg.norm(timeline.smooth(self.weights * along_rows, SHIFT_SIGMA_S)))

        return norm(self.differences) / (norm(self.gradient) + TINY)


def _conjugate_rays(projector: Projector, fan_angles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each ray, (views, columns): n, (..., 2) along R and A; its conjugate's view; and whether the scan has that.

    fan_angles: (columns,), radians. The ray at angle β and fan angle g is that at β + π - 2g and -g, run the other way.
    """
    right, front = projector.sideways.T
    angles = np.arctan2(front, right)
    of_normal = angles[:, None] - fan_angles
    normals = np.stack([np.cos(of_normal), np.sin(of_normal)], -1)
    wanted = of_normal + np.pi - fan_angles
    apart, conjugates = KDTree(projector.sideways).query(np.stack([np.cos(wanted), np.sin(wanted)], -1))
    return normals, conjugates, apart < np.median(projector.geometry.shares(np.arange(len(angles))))
