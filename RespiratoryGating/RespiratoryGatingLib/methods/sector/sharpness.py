"""By how much each part of each frame is sharper than it usually is: the evidence of text that comes and goes.

The beam's width smooths an echo sideways, so its fine lateral detail F grows only with its gradient G. Ink adds fine
detail whatever its grey, and is switched on and off between two frames. In small cells, and less each cell's median
over time,

    sharpness = log F − GRADIENT_WEIGHT · log G          of the frame
    switching = log F − STEP_GRADIENT_WEIGHT · log G     of its difference from the frame before, or after
    evidence = sharpness + SWITCHING_WEIGHT · switching, pooled over a window
    score = evidence − BESIDE_WEIGHT · evidence above or below − what the tissue there varies by

The weights are those of a linear discriminant between faint names and the frames of real clips, rounded.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import cv2
import numpy as np

from OrganMotionLib.methods.parallel import chunks, map_threads
from RespiratoryGatingLib.methods.frames import reduced, spread_out

CELL_WIDTH = 8  # pixels
CELL_HEIGHT = 4
# Each kernel has unit norm, so that white noise gives the same grey levels through all.
THIRD_DIFFERENCE = np.array([-1, 2, 0, -2, 1], np.float32) / np.sqrt(np.float32(10))  # central: less of a codec's noise
ALONG_STEM = np.ones(5, np.float32) / np.sqrt(np.float32(5))
SOBEL_NORM = 12**0.5
NOISE = 0.8  # grey levels of fine detail that rounding and a codec leave in a flat area
GRADIENT_NOISE = 2  # times that
MOST_FLATTENING = 0.3  # of log G that counts: an echo that leaves a place makes it no sharper
GRADIENT_WEIGHT = 0.55
STEP_GRADIENT_WEIGHT = 0.4
SWITCHING_WEIGHT = 0.7
BESIDE_WEIGHT = 0.4  # a line of text is thin, where a key frame or a jolt sharpens all round it too
SPREAD_WEIGHT = 0.85  # of the sharpness's spread over time, which valves have
STEP_SPREAD_WEIGHT = 0.35  # of the switching's, which a video that repeats frames has
STEPS_A_UNIT = 16  # in which the logarithms are stored as bytes: they span under 8 units
USUAL_FRAMES = 48  # from which the median and the spread are taken
LOW_PERCENTILE = 10  # the sharpness's spread is from here up to the median, since text lies above that
HIGH_PERCENTILE = 85  # the switching's is from the median up to here, since text switches only twice
LEAST_INSIDE = 0.5  # of a cell
LEAST_OF_WINDOW = 0.3  # that counts as inside, so that a window on the rim is not scaled up without end
COURSE_WINDOW = (7, 3)  # cells across and down: a word
TALLEST_LINE = 17  # cells
USUAL_TALL = 0.2  # evidence, beyond which what is taller is a change of scene and is taken off
CUT = 0.8  # switching
MOST_CUTS = 16  # bounds the time
FRAMES_AT_ONCE = 32

Picture = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Window:
    """Sizes are in cells."""

    width: int
    height: int
    beside: int  # up and down, from its middle to that of the windows that lie clear of the text


class Sharpness:
    """The frames' evidence. Every array is (cells down, cells across), with frames before those where it has them."""

    def __init__(
        self, picture: Picture, count: int, inside: np.ndarray, noise: float = NOISE, ignored: Picture | None = None
    ) -> None:
        """picture: a (rows, columns) frame in bytes, by its index below `count`, which is two or more.

        inside: a (rows, columns) mask of where to look. noise: grey levels of fine detail in a flat area.
        ignored: a mask likewise for each frame, of where not to.
        """
        self.count = count
        self._picture = picture
        self._noise = noise
        self._ignored = ignored
        self._pixels = inside
        self._share = _in_cells(inside.astype(np.float32))
        self.inside = self._share > LEAST_INSIDE
        parts = map_threads(self._measure, chunks(count, FRAMES_AT_ONCE))
        self._sharpness = _over_usual(np.concatenate([own for own, _steps in parts]), GRADIENT_WEIGHT)
        self._switching = _over_usual(np.concatenate([steps for _own, steps in parts]), STEP_GRADIENT_WEIGHT)

    def _measure(self, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms of these frames, and of the step into each from the one before."""
        frames = range(max(part.start - 1, 0), part.stop)
        pictures = [self._picture(index) for index in frames]
        masks = [self._pixels & ~self._ignored(index) if self._ignored else self._pixels for index in frames]
        own = [self._logarithms(*each) for each in zip(pictures, masks, strict=True)]
        steps = [
            self._logarithms(cv2.subtract(after, before, dtype=cv2.CV_16S), first & second)
            for (before, after), (first, second) in zip(pairwise(pictures), pairwise(masks), strict=True)
        ]
        return np.array(own[part.start - frames.start :]), np.array(steps)

    def _logarithms(self, picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """(2, cells down, cells across): log F and log G as stored, of a (rows, columns) picture within a mask."""
        values = picture.astype(np.float32)
        fine = np.abs(cv2.sepFilter2D(values, -1, THIRD_DIFFERENCE, ALONG_STEM))
        gradient = np.abs(cv2.Sobel(values, -1, 1, 0)) + np.abs(cv2.Sobel(values, -1, 0, 1))
        share = np.maximum(self._share, LEAST_INSIDE)
        mean_fine = _in_cells(cv2.copyTo(fine, mask.view(np.uint8))) / share
        mean_gradient = _in_cells(cv2.copyTo(gradient, mask.view(np.uint8))) / (SOBEL_NORM * share)
        logarithms = np.log([mean_fine + self._noise, mean_gradient + GRADIENT_NOISE * self._noise])
        return np.asarray(np.rint(STEPS_A_UNIT * logarithms), np.int8)

    def _tall(self, values: np.ndarray) -> np.ndarray:
        """What of the values is taller than any line of text: their grey-scale opening, within the sector."""
        column = np.ones((TALLEST_LINE, 1), np.uint8)
        lowest = cv2.erode(np.where(self.inside, values, np.float32(np.inf)), column)
        return cv2.dilate(np.where(self.inside, lowest, np.float32(0)), column) * self.inside

    def cuts(self) -> list[int]:
        """The frames on either side of each step in which much changes: a lifted probe, or a whole page of text."""
        tall = [self._tall(cv2.blur(step / np.float32(STEPS_A_UNIT), COURSE_WINDOW)).max() for step in self._switching]
        steps = np.argsort(tall)[::-1][:MOST_CUTS]
        return [frame for step in steps.tolist() if tall[step] > CUT for frame in (step, step + 1)]

    def course(self, frames: range, patch: tuple[slice, slice], cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean sharpness, (frames,), and switching, (frames − 1,), in the windows round a mask of `cells`.

        That mask has the shape of the `patch`.
        """
        weights = np.zeros(self.inside.shape, np.float32)
        weights[patch] = cells
        weights = cv2.blur(weights, COURSE_WINDOW) * self.inside
        near = weights > 0
        weights = weights[near] / (weights[near].sum() * STEPS_A_UNIT)
        sharpness = self._sharpness[frames.start : frames.stop, near] @ weights
        switching = self._switching[frames.start : frames.stop - 1, near] @ weights
        return sharpness, switching

    def scorer(self, window: Window) -> Callable[[int], np.ndarray]:
        """From a frame's index to its (cells down, cells across) score."""
        inside = self.inside.astype(np.float32)
        size = (window.width, window.height)
        share = cv2.blur(inside, size, borderType=cv2.BORDER_CONSTANT)
        gain = inside / (STEPS_A_UNIT * np.sqrt(np.maximum(share, LEAST_OF_WINDOW)))  # the same noise on the rim
        rows = np.arange(len(inside))
        above = np.maximum(rows - window.beside, 0)
        below = np.minimum(rows + window.beside, rows[-1])

        def pooled(stored: np.ndarray) -> np.ndarray:
            return np.asarray(cv2.blur(stored * inside, size, borderType=cv2.BORDER_CONSTANT) * gain)

        def ranked(stored: np.ndarray) -> np.ndarray:
            return np.sort([pooled(each) for each in stored[spread_out(len(stored), USUAL_FRAMES)]], 0)

        own = ranked(self._sharpness)
        spread = own[(len(own) - 1) // 2] - own[len(own) * LOW_PERCENTILE // 100]
        steps = ranked(self._switching)
        step_spread = steps[(len(steps) - 1) * HIGH_PERCENTILE // 100]
        variation = SPREAD_WEIGHT * cv2.blur(spread, (3, 3)) + STEP_SPREAD_WEIGHT * step_spread

        def score(frame: int) -> np.ndarray:
            switching = reduce(cv2.max, map(pooled, self._switching[max(frame - 1, 0) : frame + 1]))
            evidence = pooled(self._sharpness[frame]) + SWITCHING_WEIGHT * switching
            evidence -= np.maximum(self._tall(evidence) - USUAL_TALL, 0)
            beside = np.maximum(evidence[above], evidence[below])
            return np.asarray((evidence - BESIDE_WEIGHT * beside - variation) * inside)

        return score


def _in_cells(values: np.ndarray) -> np.ndarray:
    """(cells down, cells across) means of (rows, columns) values."""
    rows = len(values) // CELL_HEIGHT
    columns = values.shape[1] // CELL_WIDTH
    return reduced(values[: rows * CELL_HEIGHT, : columns * CELL_WIDTH], (columns, rows))


def _over_usual(logarithms: np.ndarray, weight: float) -> np.ndarray:
    """(frames, …) bytes: log F − weight · log G, each less its median over time. logarithms: (frames, 2, …) bytes."""
    sample = np.sort(logarithms[spread_out(len(logarithms), USUAL_FRAMES)], 0, kind="stable")
    usual = sample[(len(sample) - 1) // 2].astype(np.float32)
    ratios = np.empty_like(logarithms[:, 0])
    for frame, stored in enumerate(logarithms):
        fine, gradient = stored - usual
        ratios[frame] = np.rint(fine - weight * np.maximum(gradient, -STEPS_A_UNIT * MOST_FLATTENING))
    return ratios
