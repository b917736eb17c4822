"""Scatter as a sum of kernels, whose weights are measured in the shadows of the collimator's blades.

S = sum over n and sigma of w[n, sigma] G_sigma * (P p^n), with P the primary counts and p = ln(I0 / P): a ray scatters
in proportion to what it carries and to what it crosses, and a thicker body scatters more than once.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.optimize import nnls

from CBCTSortingLib.methods.blades import Box

WIDTHS_MM = (20, 50, 120)  # the Gaussians' sigma, on the panel
POWERS = (1, 2)
USUAL_WEIGHTS = np.array([[0.02, 0.02, 0.04], [0.005, 0.005, 0.01]])  # a shape, for a scan that shows no blade
COLUMNS = 64  # scatter is smooth, and is worked out on so many
LEAST_PRIMARY = 0.15  # of the counts: beyond this, an error in the scatter would become a streak
ROUNDS = 3


@dataclass(frozen=True)
class Scatter:
    weights: np.ndarray  # (power, width)
    panel_mm: tuple[float, float]  # height and width of the exposed part

    def removed(self, counts: np.ndarray, air: np.ndarray) -> np.ndarray:
        """The primary counts. counts and air: (rows, columns)."""
        scatter = self._estimate(_coarse(counts), _coarse(air))[0]
        scatter = cv2.resize(scatter, counts.shape[::-1])
        return np.maximum(counts - scatter, np.float32(LEAST_PRIMARY) * counts)

    def share(self, counts: np.ndarray, air: np.ndarray) -> float:
        """Of the counts, in the median pixel."""
        return float(np.median(1 - self.removed(counts, air) / counts))

    def fitted(self, frames: np.ndarray, box: Box, air: np.ndarray) -> "Scatter | None":
        """To what the shadows hold in `frames`, (views, rows, columns) of the whole panel; None if they hold nothing.

        Beside scatter, a shadow holds what leaks through the blade, and the panel's offset.
        """
        terms, measured, coarse_air = [], [], _coarse(air)
        for frame in frames:
            _, primary, kernels = self._estimate(_coarse(frame[box]), coarse_air)
            images = np.concatenate([kernels, [primary, np.ones_like(primary)]])
            for shadow, edge in _shadows(frame, box):
                terms.append(images[:, *edge].T)
                measured.append(cv2.resize(shadow[None], (len(terms[-1]), 1), interpolation=cv2.INTER_AREA)[0])
        if not measured:
            return None
        design, counts = np.concatenate(terms).astype(float), np.concatenate(measured).astype(float)
        lit = counts > 0
        if lit.mean() < 0.5:
            return None
        relative = design[lit] / counts[lit, None]
        scale = relative.mean(0) + 1e-30
        weights = nnls(relative / scale, np.ones(lit.sum()))[0] / scale
        return Scatter(weights[: self.weights.size].reshape(self.weights.shape), self.panel_mm)

    def _estimate(self, counts: np.ndarray, air: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By fixed-point iteration: the scatter, the primary counts, and each kernel's image before it is weighted."""
        down, across = (_gaussians(size, mm) for size, mm in zip(counts.shape, self.panel_mm, strict=True))
        weights, primary = self.weights.astype(np.float32).ravel(), counts
        for _ in range(ROUNDS):
            thickness = np.log(np.maximum(air / primary, 1))
            sources = np.array([primary * thickness**power for power in POWERS])
            kernels = (down @ sources[:, None] @ across.swapaxes(1, 2)).reshape(-1, *counts.shape)
            scatter = np.tensordot(weights, kernels, 1)
            primary = np.maximum(counts - scatter, np.float32(LEAST_PRIMARY) * counts)
        return scatter, primary, kernels


def _coarse(counts: np.ndarray) -> np.ndarray:
    rows, columns = counts.shape
    size = (COLUMNS, max(2, round(COLUMNS * rows / columns)))
    return np.maximum(cv2.resize(np.ascontiguousarray(counts), size, interpolation=cv2.INTER_AREA), np.float32(1e-12))


@cache
def _gaussians(size: int, length_mm: float) -> np.ndarray:
    """(width, size, size). Each row sums to 1, since the patient goes on beyond the panel."""
    apart = (np.arange(size)[:, None] - np.arange(size)) * length_mm / size
    kernels = np.exp(-0.5 * (apart / np.reshape(WIDTHS_MM, (-1, 1, 1))) ** 2) + 1e-12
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
