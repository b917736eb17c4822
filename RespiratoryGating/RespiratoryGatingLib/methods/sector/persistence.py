"""Ink of any grey, opaque or blended: fine detail that persists while the speckle round it changes.

A pixel under ink of opacity w shows f = (1 − w)·echo + w·ink. The echo has little fine detail across the beam, and
what it has averages away over time. With r a lateral difference of f, and ⟨ ⟩ the mean over a window,

    persistence² = ⟨mean(r)²⟩ / ⟨var(r)⟩

is a local t statistic, of about 1/n for n frames of speckle. Ink of the tissue's own grey leaves nothing in the mean,
but damps the change by 1 − w. So the same is taken of |f − mean(f)|. Both are compared with the clip's own tissue, as
in a detector of constant false-alarm rate.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from RespiratoryGatingLib.methods.sector.fan import eroded, probe_is_below
from RespiratoryGatingLib.methods.sector.strokes import WINDOW, Evidence, long_lines, pooled

THIRD_DIFFERENCE = np.array([-1, 3, -3, 1], np.float32) / 4
SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / 2
ALONG_STEM = np.array([1, 2, 1], np.float32) / 4  # smoothing, which also cancels much of a GIF's dither
ROUNDING_VARIANCE = 0.1  # grey levels², of whole numbers
EDGE = 4  # pixels inside the sector's outline, which is persistent detail too
HALO = 8  # pixels, by which a codec's halo can widen the sector
HALO_GREY = 0.4  # of the tissue beside it
SHARP = 0.45  # third difference over second, in RMS: below it, detail is as smooth as an echo's
# Times the clip's median, which moving tissue stays under.
INK_IN_GREY = 3.3
INK_IN_CHANGE = 4.6
LINE = 2.0  # of that level, for the pixels of a Doppler box
STILL = 0.55  # of that level, above which tissue counts as still
STILL_CHANGE = 1.3  # the most that still tissue raises the level for the change
MOSTLY_STILL = 0.41  # a level that 8% of deep tissue reaches only in MR, or if little moves
NEAR_FIELD = 0.12  # of the picture's side
DEEP = 0.3  # of its height
TALLEST_LINE = 0.1  # of its side, or 45 pixels: what persists over more rows is tissue
UPRIGHT = 0.85  # lateral detail over axial gradient. Still tissue lies in layers, and stays under it
LAYERED = 0.45  # the same ratio, below which ink would have to be all bars and no stems
UPRIGHT_OVER_USUAL = 3.0
DEEP_PERCENTILE = 92
SKIN = 1e3  # a persistence above any
LEAST_DIVISOR = 1e-3
LEAST_SCORE = 1e-6
DAMPED = 0.55  # of the level for the change, from which it supports what is upright


@dataclass(frozen=True)
class _Detail:
    """A lateral difference of a run of pictures. Each array is (rows, columns), in grey levels."""

    mean: np.ndarray
    count: int  # pictures
    noise: np.ndarray  # the standard deviation over time, pooled over the window

    @classmethod
    def of(cls, pictures: Sequence[np.ndarray], kernel: np.ndarray, inside: np.ndarray) -> _Detail:
        mean, variance = moments(cv2.sepFilter2D(picture, cv2.CV_32F, kernel, ALONG_STEM) for picture in pictures)
        share_inside = pooled(inside.astype(np.float32)) + LEAST_DIVISOR
        return cls(mean, len(pictures), np.sqrt(pooled(variance * inside) / share_inside + ROUNDING_VARIANCE))

    def rms(self, inside: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt(pooled(self.mean**2 * inside)))

    def ink_level(self, inside: np.ndarray, times_usual: float) -> np.ndarray:
        """The RMS from which detail is ink."""
        usual = _median(self.rms(inside) / self.noise, inside)
        return np.asarray(times_usual * max(usual, (self.count - 1) ** -0.5) * self.noise)


def moments(pictures: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's mean and variance over time, both (rows, columns)."""
    remaining = iter(pictures)
    total = next(remaining).astype(np.float32)
    squares = total**2
    count = 1
    for picture in remaining:
        cv2.accumulate(picture, total)
        cv2.accumulateSquare(picture, squares)
        count += 1
    mean = total / count
    return mean, np.maximum(squares / count - mean**2, 0)


def interior(sample: Sequence[np.ndarray], sector: np.ndarray) -> np.ndarray:
    """A (rows, columns) mask of the sector, clear of the edge of its echoes. sample: grey frames in bytes."""
    areas = cv2.morphologyEx(reduce(cv2.max, sample), cv2.MORPH_OPEN, np.ones((HALO - 1,) * 2, np.uint8))
    is_dim = areas < HALO_GREY * cv2.dilate(areas, np.ones((2 * HALO - 1,) * 2, np.uint8))
    inside = eroded(sector & ~(is_dim & ~eroded(sector, HALO)), EDGE)
    inside[inside.sum(1) < 2 * WINDOW[0]] = False  # at the fan's apex the beams are as fine as any stroke
    return inside


def persistent_ink(sample: Sequence[np.ndarray], inside: np.ndarray, least_detail: float = 0) -> Evidence:
    """sample: two or more grey frames in bytes, (rows, columns) each. inside: their `interior`, not empty.

    least_detail: grey levels, RMS, under which nothing is ink.
    """
    exact_mean, variance = moments(sample)
    mean = cv2.convertScaleAbs(exact_mean)
    grey = _Detail.of(sample, THIRD_DIFFERENCE, inside)
    change = _Detail.of([cv2.absdiff(frame, mean) for frame in sample], SECOND_DIFFERENCE, inside)
    grey_level = np.maximum(grey.ink_level(inside, INK_IN_GREY), least_detail)
    change_level = np.maximum(change.ink_level(inside, INK_IN_CHANGE), least_detail)
    inside = inside & ~long_lines(inside & (np.abs(grey.mean) > LINE * grey_level))
    coarser = np.sqrt(pooled(cv2.sepFilter2D(mean, cv2.CV_32F, SECOND_DIFFERENCE, ALONG_STEM) ** 2 * inside))
    sharpness = grey.rms(inside) / (SHARP * coarser + LEAST_DIVISOR)
    in_grey = grey.rms(inside) / grey_level * np.minimum(sharpness, 1) ** 3
    in_change = change.rms(inside) / change_level
    if_moving = np.hypot(in_grey, in_change) + LEAST_SCORE

    # Still tissue persists too. There, ink must stand out from it, or have the upright strokes that it lacks.
    still, deep_still = _still_tissue(in_grey, inside)
    stillness = np.maximum(still / STILL, 1)
    over_still = np.hypot(in_grey / stillness, in_change / np.minimum(np.sqrt(stillness), STILL_CHANGE))
    anisotropy = _lateral_over_axial(grey.rms(inside), mean, inside)
    upright = anisotropy / max(UPRIGHT, UPRIGHT_OVER_USUAL * _median(anisotropy, inside))
    upright *= np.clip(in_change / DAMPED, 1, STILL_CHANGE)
    strictness = max(1, deep_still / MOSTLY_STILL) ** 2
    score = np.maximum(over_still, np.minimum(if_moving, upright / strictness))
    strokes = np.hypot(grey.mean / grey_level, change.mean / change_level) / strictness
    trust = np.where(inside, score / if_moving, 1)
    score *= np.minimum(anisotropy / LAYERED, 1) ** 2 / strictness
    return Evidence(score, strokes, trust, inside, mean, variance)


def _median(values: np.ndarray, mask: np.ndarray) -> float:
    return float(np.median(values[mask][::7])) if mask.any() else 0.0


def _lateral_over_axial(lateral_rms: np.ndarray, mean: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(rows, columns): lateral detail over the axial gradient. Low in layers of tissue, and high on letters."""
    axial = cv2.Sobel(mean, cv2.CV_32F, 0, 1, scale=1 / 8)
    return np.asarray(lateral_rms / (np.sqrt(pooled(axial**2 * inside)) + 1))


def _still_tissue(persistence: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, float]:
    """The persistence that is no line of text: it is too tall, or reaches down from the probe. A grey-scale opening.

    Returns that, (rows, columns), and the level that it has in much of the deep tissue.
    """
    step = -1 if inside.any() and probe_is_below(inside) else 1
    side = np.sqrt(inside.size)
    pooled_inside = eroded(inside[::step], WINDOW[1] // 2)
    skin = np.cumsum(pooled_inside, 0) == 0
    skin[pooled_inside.any(1).argmax() + round(NEAR_FIELD * side) :] = False
    values = np.where(skin, np.float32(SKIN), persistence[::step])
    values = cv2.dilate(values, np.ones((1, WINDOW[0]), np.uint8))
    tallest = max(45, round(TALLEST_LINE * side)) | 1
    values = np.pad(values, ((tallest, 0), (0, 0)), "edge")
    still = cv2.morphologyEx(values, cv2.MORPH_OPEN, np.ones((tallest, 1), np.uint8))[tallest:]
    first_deep = round(DEEP * len(still))
    deep = still[first_deep:][pooled_inside[first_deep:]]
    return still[::step], float(np.percentile(deep[::7], DEEP_PERCENTILE)) if len(deep) else 0.0
