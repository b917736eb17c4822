"""Scatter by kernel superposition, with weights that are measured in the shadows of the collimator's blades.

    S = sum over n and sigma of w[n, sigma] G_sigma * (P p^n),    P = I - S,    p = ln(I0 / P)

I are the counts, P the primary counts, and G_sigma * is a Gaussian convolution. A ray scatters in proportion to what it
carries and to what it crosses, and a thicker body scatters more than once.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import scipy

from CBCTSortingLib.methods.blades import Box
from CBCTSortingLib.methods.constants import TINY

SIGMAS_MM = (20, 50, 120)  # on the panel
POWERS = (1, 2)  # n
DEFAULT_WEIGHTS = np.array([[0.02, 0.02, 0.04], [0.005, 0.005, 0.01]])  # a shape, for a scan that shows no blade
COARSE_COLUMNS = 64  # scatter is smooth, and is worked out on so many
LEAST_PRIMARY = 0.15  # of the counts: beyond this, an error in the scatter would become a streak
FIXED_POINT_ITERATIONS = 3
LEAST_LIT_SHARE = 0.5  # of the shadows' pixels. With fewer above 0, they were blanked


@dataclass(frozen=True)
class Scatter:
    weights: np.ndarray  # w: (powers, sigmas)
    panel_mm: tuple[float, float]  # height and width of the exposed part

    def primary(self, counts: np.ndarray, i0: np.ndarray) -> np.ndarray:
        """P = I - S. All are (rows, columns) of the exposed part, in counts."""
        scatter, _, _ = self._estimate(_coarse(counts), _coarse(i0))
        return _less_scatter(counts, cv2.resize(scatter, counts.shape[::-1]))

    def fraction(self, counts: np.ndarray, i0: np.ndarray) -> float:
        """The median scatter fraction, S / I. counts and i0: (rows, columns)."""
        return float(np.median(1 - self.primary(counts, i0) / counts))

    def fitted(self, frames: np.ndarray, box: Box, i0: np.ndarray) -> "Scatter | None":
        """With the weights that fit the shadows, by non-negative least squares of the relative error.

        Beside scatter, a shadow holds what leaks through the blade, and the panel's offset. None if it holds nothing.
        frames: (views, rows, columns), counts on the whole panel. i0: (rows, columns) within the box.
        """
        coarse_i0 = _coarse(i0)
        regressors = []
        shadow_counts = []
        for frame in frames:
            _, primary, terms = self._estimate(_coarse(frame[box]), coarse_i0)
            images = np.concatenate([terms, [primary, np.ones_like(primary)]])  # scatter, leakage and offset
            for shadow, edge in _shadows(frame, box):
                along_edge = images[:, *edge].T
                regressors.append(along_edge)
                shadow_counts.append(cv2.resize(shadow[None], (len(along_edge), 1), interpolation=cv2.INTER_AREA)[0])
        if not shadow_counts:
            return None
        design = np.concatenate(regressors).astype(float)
        measured = np.concatenate(shadow_counts).astype(float)
        lit = measured > 0
        if lit.mean() < LEAST_LIT_SHARE:
            return None
        relative = design[lit] / measured[lit, None]
        column_scale = relative.mean(0) + TINY
        weights = scipy.optimize.nnls(relative / column_scale, np.ones(lit.sum()))[0] / column_scale
        return Scatter(weights[: self.weights.size].reshape(self.weights.shape), self.panel_mm)

    def _estimate(self, counts: np.ndarray, i0: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By fixed-point iteration: S and P, (rows, columns); and S's unweighted terms, (terms, rows, columns)."""
        down, across = (_gaussians(size, mm) for size, mm in zip(counts.shape, self.panel_mm, strict=True))
        weights = self.weights.astype(np.float32).ravel()
        primary = counts
        for _ in range(FIXED_POINT_ITERATIONS):
            line_integrals = np.log(np.maximum(i0 / primary, 1))
            sources = np.array([primary * line_integrals**power for power in POWERS])
            terms = (down @ sources[:, None] @ across.swapaxes(1, 2)).reshape(-1, *counts.shape)
            scatter = np.tensordot(weights, terms, 1)
            primary = _less_scatter(counts, scatter)
        return scatter, primary, terms


def _less_scatter(counts: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    return np.maximum(counts - scatter, np.float32(LEAST_PRIMARY) * counts)


def _coarse(counts: np.ndarray) -> np.ndarray:
    rows, columns = counts.shape
    size = (COARSE_COLUMNS, max(2, round(COARSE_COLUMNS * rows / columns)))
    return np.maximum(cv2.resize(np.ascontiguousarray(counts), size, interpolation=cv2.INTER_AREA), np.float32(1e-12))


@cache
def _gaussians(size: int, length_mm: float) -> np.ndarray:
    """(sigmas, size, size): convolution matrices. Each row sums to 1, since the patient goes on beyond the panel."""
    distance_mm = (np.arange(size)[:, None] - np.arange(size)) * length_mm / size
    kernels = np.exp(-0.5 * (distance_mm / np.reshape(SIGMAS_MM, (-1, 1, 1))) ** 2) + 1e-12
    return (kernels / kernels.sum(2, keepdims=True)).astype(np.float32)


def _shadows(frame: np.ndarray, box: Box) -> list[tuple[np.ndarray, tuple[int | slice, int | slice]]]:
    """For each blade: the counts along its shadow, clear of the penumbra; and the exposed part's edge beside it."""
    rows, columns = box
    everything = slice(None)
    strips = (
        (frame[: rows.start, columns], (0, everything)),
        (frame[rows.stop :, columns][::-1], (-1, everything)),
        (frame[rows, : columns.start].T, (everything, 0)),
        (frame[rows, columns.stop :].T[::-1], (everything, -1)),
    )
    return [(np.median(strip[: len(strip) // 2 + 1], 0), edge) for strip, edge in strips if len(strip)]
