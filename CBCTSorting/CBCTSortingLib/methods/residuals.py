"""What a model leaves unexplained in each bin's projections, as volumes (McKinnon and Bates's correction)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from CBCTSortingLib.methods.fitting import Fit
from CBCTSortingLib.methods.stage import Stage
from OrganMotionLib.figures import Check
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.parallel import map_threads
from OrganMotionLib.methods.registration.sampling import Sampler, smooth

STREAKS = 8  # times a slice's median power: what streaks and noise reach, and a missed movement exceeds
LEAST_EXPLAINED = 0.75
TRAVEL_RATIO = (0.85, 1.25)  # the denoised volume has lost some contrast, so a right model gives about 1.1


def corrections(stage: Stage, residuals: np.ndarray, bins: list[np.ndarray], progress: Progress) -> np.ndarray:
    """(bins, k, j, i): FDK of each bin's residuals, less that of them all."""

    def reconstruct(views: np.ndarray) -> np.ndarray:
        return stage.projector.fdk(residuals[views], views, stage.projector.geometry.shares(views))

    everything, *each = map_threads(reconstruct, [np.arange(len(residuals)), *bins], progress)
    return np.array(each) - everything


@dataclass(frozen=True, eq=False)
class Misfit:
    """volumes: (bins, k, j, i) on the stage's grid, in units of water: what stands out from the streaks."""

    volumes: np.ndarray
    checks: dict[str, Check]

    @classmethod
    def of(cls, fit: Fit, bins: list[np.ndarray], progress: Progress) -> Misfit:
        stage, motion, sampler = fit.stage, fit.motion, Sampler(fit.volume)
        left = corrections(stage, fit.residuals, bins, progress.part(0, 0.6))
        clear = np.array(
            map_threads(lambda each: _above_streaks(each, stage.seen), list(left), progress.part(0.6, 0.8))
        )
        modelled = np.array([motion.warped(sampler, stage.grid, motion.to_reference(views)) for views in bins])
        progress(1)
        inside = stage.seen & (stage.within_cone == 1)
        change = (modelled - modelled.mean(0))[:, inside].astype(float)
        power = np.sum(change**2) + 1e-30
        explained = Check(
            measure="Share of the change between bins that the motion model explains",
            value=float(power / (power + np.sum(clear[:, inside] ** 2))),
            least=LEAST_EXPLAINED,
        )
        ratio = Check(
            measure="Travel in the bins' own projections, over the motion model's",
            value=float(1 + np.sum(change * left[:, inside]) / power),
            least=TRAVEL_RATIO[0],
            most=TRAVEL_RATIO[1],
        )
        return cls(clear, {"motion_explained": explained, "travel_ratio": ratio})

    @property
    def is_small(self) -> bool:
        return all(check.passed for check in self.checks.values())


def _above_streaks(correction: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """A local Wiener filter. Streaks stay in their slice, so each slice has its own level of them."""
    power = smooth(smooth(correction, (0.5, 0.7, 0.7)) ** 2, (1, 1, 1))
    floor = np.array(
        [np.median(each[inside]) if inside.any() else np.inf for each, inside in zip(power, seen, strict=True)]
    )
    floor = STREAKS * np.maximum(floor, np.median(floor)).astype(np.float32)
    return correction * np.maximum(1 - floor[:, None, None] / (power + np.float32(1e-20)), 0)
