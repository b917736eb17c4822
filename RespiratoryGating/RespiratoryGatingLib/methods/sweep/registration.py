"""Fits a `Deformation` to a sweep by groupwise registration.

The fields B minimise Σ ‖Tₙ(x + uₙ(x)) − Tₙ₊₁(x + uₙ₊₁(x))‖² over neighbouring frames' textures T, where uₙ is the
model's displacement: Gauss–Newton, from coarse to fine. At the finest level the speckle also corrects each frame's
depth, which anatomy that crosses the sweep obliquely leads astray.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import cv2
import numpy as np

from OrganMotionLib.job import Progress
from OrganMotionLib.methods.parallel import chunks, map_threads
from OrganMotionLib.methods.timeline import Timeline
from RespiratoryGatingLib.methods.frames import TINY, Box, spread_out
from RespiratoryGatingLib.methods.sweep.deformation import LEVELS, Deformation, Textures, pixel_grid, resampled
from RespiratoryGatingLib.methods.sweep.probe import STILL_MM, corners, jumps
from RespiratoryGatingLib.methods.tracking.views import correlation_of, gradient

FIELD_SIGMA = 2.5  # pixels of a level
FILL_GRID = (32, 24)  # on which blank parts of a field are filled in
FILL_SIGMAS = (0.8, 3)
FILL_FALLBACK = 1e-3  # the weight of the wider mean, which so counts only where the nearer has no data
SPEED_SIGMA_S = 0.05
RIDGE = 1e-3  # of the trace of the basis' Gram matrix
HALF_CONFIDENCE = 6  # times the damping: the texture at which a pixel's own step counts half
DAMPING = 0.1  # of the usual texture
PAIRS_A_RUN = 16  # of neighbouring frames
MAX_RUNS = 24  # to which the fields are fitted
MIN_CORRELATION = 0.3  # of a pair that tells of the depth
DEPTH_MEMORY_S = 60.0  # over longer than this, the speckle's errors add up to more than the signal's
SPECKLE_BIAS = 0.12  # of a breath, over a sweep: the finest level still holds some oblique anatomy


def fit_deformation(
    textures: Textures, poses: np.ndarray, depth: np.ndarray, timeline: Timeline, usable: np.ndarray, progress: Progress
) -> Deformation:
    """depth: (frames,), the breathing amplitude. usable: (frames,), those with a pose and a live image."""
    pairs = np.flatnonzero(usable[:-1] & usable[1:] & timeline.continues)
    is_jump = jumps(poses, textures.box)
    runs = [pairs[part] for part in chunks(len(pairs), PAIRS_A_RUN)]
    fitted = [runs[index] for index in spread_out(len(runs), MAX_RUNS)]
    along = _place_along(poses, usable, textures.box)
    fields = np.zeros((4, 1, 1, 2), np.float32)
    parts = progress.parts([1 / level**2 for level, count in LEVELS for _ in range(count)] + [len(runs) / len(fitted)])
    for level, iterations in LEVELS:
        size = textures.masks[level].shape[::-1]
        fields = np.array([2 * cv2.resize(field, size) for field in fields])
        for iteration in range(iterations):
            model = Deformation(fields, textures.to_frame, _states(depth, timeline), along)
            is_last = level == 1 and iteration == iterations - 1
            residuals = _residuals(textures, model, level, fitted, next(parts))
            fields = _gauss_newton_step(fields, residuals, textures.masks[level])
            if level == 1 and len(fitted) == len(runs):
                steps = np.concatenate([each.depth_steps for each in residuals])
                depth = depth + _depth_correction(pairs, steps, depth, is_jump, timeline)
            elif is_last:
                steps = np.concatenate(map_threads(partial(_depth_steps, textures, model), runs, next(parts)))
                depth = depth + _depth_correction(pairs, steps, depth, is_jump, timeline)
    textures.forget()
    return Deformation(fields, textures.to_frame, _states(depth, timeline), along)


def _states(depth: np.ndarray, timeline: Timeline) -> np.ndarray:
    speed = np.gradient(timeline.smooth(depth, SPEED_SIGMA_S), timeline.running)
    beside_a_break = ~(np.r_[True, timeline.continues] & np.r_[timeline.continues, True])
    return np.column_stack([depth, np.where(beside_a_break, 0, speed)])


def _place_along(poses: np.ndarray, usable: np.ndarray, box: Box) -> np.ndarray:
    places = corners(poses[usable], box).reshape(usable.sum(), -1)
    main = (places - places.mean(0)) @ np.linalg.svd(np.cov(places.T))[0][:, 0]
    if np.ptp(main) < STILL_MM:  # the probe is untracked, and what is in view changes with time
        main = np.flatnonzero(usable)
    along = np.zeros(len(usable))
    along[usable] = 2 * (main - main.min()) / (np.ptp(main) + 1e-9) - 1
    return along


@dataclass(frozen=True)
class _Pair:
    """The textures of frames n and n + 1, moved to end-exhale. Each array is (rows, columns)."""

    before: np.ndarray
    after: np.ndarray
    shared: np.ndarray  # 1 where both show the sector
    across: np.ndarray  # their mean's gradient
    down: np.ndarray

    def depth_step(self, field: Sequence[np.ndarray]) -> float:
        """The change of depth beyond the model's: one Lucas–Kanade step along `field`, across and down."""
        if not correlation_of(self.before, self.after, self.shared) > MIN_CORRELATION:
            return 0.0
        derivative = self.across * field[0] + self.down * field[1]
        return float(np.vdot(derivative, self.before - self.after) / (np.vdot(derivative, derivative) + TINY))


def _aligned(textures: Textures, model: Deformation, level: int, run: np.ndarray, keep: bool) -> Iterator[_Pair]:
    """run: (pairs,), the first frame of each. A frame that ends one pair and starts the next is prepared once."""

    @lru_cache(maxsize=1)
    def texture_and_places(frame: int) -> tuple[np.ndarray, np.ndarray]:
        return textures.of(frame, level, keep), model.displacement(frame) + pixel_grid(*model.fields.shape[1:3])

    @lru_cache(maxsize=1)
    def at_rest(frame: int) -> np.ndarray:
        return resampled(*texture_and_places(frame))

    for frame in run:
        before = at_rest(frame)
        slide = textures.slide(frame, frame + 1, level)
        after = at_rest(frame + 1) if slide is None else resampled(*texture_and_places(frame + 1), slide)
        shared = cv2.erode((before * after != 0).view(np.uint8), np.ones((3, 3), np.uint8)).astype(np.float32)
        across, down = (derivative * shared for derivative in gradient(0.5 * (before + after)))
        yield _Pair(before, after, shared, across, down)


def _depth_field(model: Deformation, run: np.ndarray) -> Sequence[np.ndarray]:
    return cv2.split(model.depth_field(run[len(run) // 2]))


def _depth_steps(textures: Textures, model: Deformation, run: np.ndarray) -> np.ndarray:
    """(pairs,), alone: for all of a long sweep, whose `_Residuals` would take 1.4 MB a run."""
    field = _depth_field(model, run)
    return np.array([pair.depth_step(field) for pair in _aligned(textures, model, 1, run, keep=False)])


@dataclass(frozen=True)
class _Residuals:
    """Of some pairs of frames n and n + 1, where g is their gradient and r their difference."""

    gram: np.ndarray  # (4, 4): Σ Δb Δbᵀ
    mismatch: np.ndarray  # (4, 2, rows, columns): Σ Δb g r
    structure: np.ndarray  # (3, rows, columns): Σ w g gᵀ as xx, xy and yy, with weights w that add up to `weight`
    weight: float
    depth_steps: np.ndarray  # (pairs,); 0 but at the finest level


def _residuals(
    textures: Textures, model: Deformation, level: int, runs: list[np.ndarray], progress: Progress
) -> list[_Residuals]:
    shape = model.fields.shape[1:3]

    def measure(pairs: np.ndarray) -> _Residuals:
        changes = model.basis(pairs + 1) - model.basis(pairs)
        mismatch = np.empty((len(pairs), 2, *shape), np.float32)
        steps = np.zeros(len(pairs))
        structure = np.zeros((3, *shape), np.float32)
        weight = 0.0
        fastest = np.argsort(np.abs(changes[:, 0]))[len(pairs) // 2 :: 2]  # enough to know the texture
        field = _depth_field(model, pairs)
        for number, pair in enumerate(_aligned(textures, model, level, pairs, keep=True)):
            across = pair.across
            down = pair.down
            difference = pair.before - pair.after
            mismatch[number] = across * difference, down * difference
            if number in fastest:
                structure += changes[number, 0] ** 2 * np.array([across * across, across * down, down * down])
                weight += float(changes[number, 0] ** 2)
            if level == 1:
                steps[number] = pair.depth_step(field)
        return _Residuals(changes.T @ changes, np.tensordot(changes.T, mismatch, 1), structure, weight, steps)

    return map_threads(measure, runs, progress)


def _gauss_newton_step(fields: np.ndarray, residuals: list[_Residuals], mask: np.ndarray) -> np.ndarray:
    """The normal equations, with each pixel's texture taken to be the same in all pairs."""

    def smooth(image: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(image, (0, 0), FIELD_SIGMA)

    gram = np.sum([each.gram for each in residuals], 0)
    inverse = np.linalg.inv(gram + RIDGE * np.trace(gram) * np.eye(len(gram)) + 1e-12).astype(np.float32)
    mismatch = np.tensordot(inverse, np.sum([each.mismatch for each in residuals], 0), 1)
    structure = np.sum([each.structure for each in residuals], 0) / (sum(each.weight for each in residuals) + TINY)
    xx, xy, yy = map(smooth, structure)
    damping = DAMPING * np.median((xx + yy)[mask > 0]) / 2 + 1e-12
    confidence = ((xx + yy) ** 2 / ((xx + yy) ** 2 + (HALF_CONFIDENCE * damping) ** 2))[..., None]
    xx = xx + damping
    yy = yy + damping
    stepped = []
    for field, own_mismatch in zip(fields, mismatch, strict=True):
        across, down = map(smooth, own_mismatch)
        field = field + np.dstack([yy * across - xy * down, xx * down - xy * across]) / (xx * yy - xy * xy)[..., None]
        stepped.append(confidence * field + (1 - confidence) * _filled_in(field, confidence))
    return np.array(stepped, np.float32)


def _filled_in(field: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Blank parts, and what lies beyond the sector, move with the nearest tissue that shows its motion."""
    sums = cv2.resize(np.dstack([field * confidence**2, confidence**2]), FILL_GRID, interpolation=cv2.INTER_AREA)
    near, far = (cv2.GaussianBlur(sums, (0, 0), sigma) for sigma in FILL_SIGMAS)
    sums = near + FILL_FALLBACK * far + FILL_FALLBACK**2 * sums.mean((0, 1))
    return cv2.resize(sums[..., :2] / (sums[..., 2:] + TINY), field.shape[1::-1])


def _depth_correction(
    pairs: np.ndarray, measured_steps: np.ndarray, depth: np.ndarray, is_jump: np.ndarray, timeline: Timeline
) -> np.ndarray:
    """(frames,), from the steps of `pairs`. No speckle outlasts a jump of the probe, but the breath goes on evenly."""
    steps = np.zeros(len(timeline) - 1)
    steps[pairs] = measured_steps
    measured = np.flatnonzero(~is_jump & timeline.continues)
    bridged = np.flatnonzero(is_jump & timeline.continues)
    rise = np.diff(depth)
    steps[bridged] = np.interp(bridged, measured, (rise + steps)[measured]) - rise[bridged]
    correction = np.r_[0, np.cumsum(steps)]
    slow = timeline.smooth(correction, DEPTH_MEMORY_S)
    for clip in timeline.clips:
        # A slow part as small as the speckle's own bias is dropped. A larger one is the organ's, as when it sags.
        trend = slow[clip] - slow[clip].mean()
        slow[clip] -= trend * max(0, 1 - SPECKLE_BIAS**2 / (np.ptp(trend) ** 2 + TINY))
    return correction - slow
