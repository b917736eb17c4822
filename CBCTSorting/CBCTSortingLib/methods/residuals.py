"""The test of the motion model: what it leaves unexplained in each bin's own projections.

As in McKinnon and Bates's correction, e_b is FDK of the residuals of bin b. m_b is the model's volume of that bin, and
w_b is the part of e_b that stands out from the streaks. With each less its mean over the bins:

    motion explained = |m|² / (|m|² + |w|²),    travel ratio = 1 + m·e / |m|²

The ratio is the least-squares factor on the model's change between bins that fits the projections best.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from CBCTSortingLib.methods.constants import TINY
from CBCTSortingLib.methods.fitting import Fit
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.stage import Stage
from CBCTSortingLib.methods.stillness import stillness
from OrganMotionLib.figures import Check
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.parallel import map_threads
from OrganMotionLib.methods.registration.sampling import Sampler, smooth

LEAST_EXPLAINED = 0.75
TRAVEL_RATIO = (0.85, 1.2)  # the model's volume has lost some contrast, so a right one gives up to 1.14
DESTREAKING_TV_WEIGHT = 0.12  # μ/μ_water. Streaks left in a volume would explain half of a missed movement away
STREAK_POWER = 6  # times a slice's median power: what streaks and noise reach, and a missed movement exceeds
POOLING_SIGMAS = (0.35, 0.9)  # of the two signals: bins so near each other are in nearly one state
LEAST_CONE_WEIGHT = 0.9  # of the largest: the cone's ends are not tested
# In voxels along k, j and i.
COMPARISON_SIGMA = (1.5, 1.5, 1.5)  # removes the finest detail, which warping blurs in the model alone
WIENER_PREFILTER_SIGMA = (0.5, 0.7, 0.7)
WIENER_WINDOW_SIGMA = (1, 1, 1)


def corrections(stage: Stage, residuals: np.ndarray, bins: list[np.ndarray], progress: Progress) -> np.ndarray:
    """(bins, k, j, i), μ/μ_water: FDK of each bin's residuals. residuals: (views, columns, rows), mm of water."""

    def reconstruct(views: np.ndarray) -> np.ndarray:
        return stage.projector.fdk(residuals[views], views, stage.projector.geometry.shares(views))

    return np.array(map_threads(reconstruct, bins, progress))


@dataclass(frozen=True, eq=False)
class Misfit:
    """missed: w, (bins, k, j, i) on the stage's grid, μ/μ_water. per_view: (views,), the power of each residual."""

    missed: np.ndarray
    per_view: np.ndarray
    checks: dict[str, Check]
    stillness: dict[str, Check]

    @classmethod
    def of(cls, fit: Fit, bins: list[np.ndarray], measured: Geometry, progress: Progress) -> Misfit:
        """bins: the views of each, (n,). measured: the panel's geometry, before any widening."""
        stage = fit.stage
        denoised, residuals, detail = fit.unexplained(DESTREAKING_TV_WEIGHT, progress.part(0, 0.6))
        errors = corrections(stage, residuals, bins, progress.part(0.6, 0.8))
        errors = errors - _warped_to_bins(fit, detail, bins, progress.part(0.8, 0.85))  # less what denoising took
        modelled = _warped_to_bins(fit, denoised + detail, bins, progress.part(0.85, 0.9))
        pooled = list(np.tensordot(_pooling_weights(fit.motion.signals, bins), errors, 1))
        missed = np.array(map_threads(lambda each: _wiener_filtered(each, stage.seen), pooled, progress.part(0.9, 1)))
        per_view = np.sum(np.diff(residuals) ** 2 * stage.edge_weights, (1, 2))
        return cls(missed, per_view, _checks(stage, modelled, errors, missed), stillness(stage, residuals, measured))

    @property
    def is_small(self) -> bool:
        return all(check.passed for check in self.checks.values())

    @property
    def patient_lay_still(self) -> bool:
        return all(check.passed for check in self.stillness.values())


def _checks(stage: Stage, modelled: np.ndarray, errors: np.ndarray, missed: np.ndarray) -> dict[str, Check]:
    """From m, e and w, each (bins, k, j, i)."""
    tested = stage.seen & (stage.within_cone >= LEAST_CONE_WEIGHT * stage.within_cone.max())

    def change(volumes: np.ndarray) -> np.ndarray:
        return smooth(volumes - volumes.mean(0), COMPARISON_SIGMA)[:, tested].astype(float)

    modelled_change = change(modelled)
    power = np.sum(modelled_change**2) + TINY
    explained = Check(
        measure="Share of the change between bins that the motion model explains",
        value=float(power / (power + np.sum(change(missed) ** 2))),
        least=LEAST_EXPLAINED,
    )
    ratio = Check(
        measure="Travel in the bins' own projections, over the motion model's",
        value=float(1 + np.sum(modelled_change * change(errors)) / power),
        least=TRAVEL_RATIO[0],
        most=TRAVEL_RATIO[1],
    )
    return {"motion_explained": explained, "travel_ratio": ratio}


def _warped_to_bins(fit: Fit, volume: np.ndarray, bins: list[np.ndarray], progress: Progress) -> np.ndarray:
    """(bins, k, j, i): a volume at the reference position, warped to each bin's mean state."""
    sampler = Sampler(volume)

    def warp(views: np.ndarray) -> np.ndarray:
        return fit.motion.warped(sampler, fit.stage.grid, fit.motion.to_reference(views))

    return np.array(map_threads(warp, bins, progress))


def _pooling_weights(signals: np.ndarray, bins: list[np.ndarray]) -> np.ndarray:
    """(bins, bins): Gaussian weights that average bins of nearly one state, which share a misfit but not streaks."""
    states = np.array([signals[views].mean(0) for views in bins]) / POOLING_SIGMAS
    weights = np.exp(-0.5 * np.sum((states[:, None] - states) ** 2, 2))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _wiener_filtered(error: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(k, j, i): e max(1 - noise / local power, 0). Streaks stay in their slice, so each slice has its own noise."""
    power = smooth(smooth(error, WIENER_PREFILTER_SIGMA) ** 2, WIENER_WINDOW_SIGMA)
    medians = np.array(
        [np.median(plane[inside]) if inside.any() else np.inf for plane, inside in zip(power, seen, strict=True)]
    )
    noise = STREAK_POWER * np.maximum(medians, np.median(medians)).astype(np.float32)
    return error * np.maximum(1 - noise[:, None, None] / (power + np.float32(1e-20)), 0)
