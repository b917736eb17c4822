"""The live amplitude: each new frame is registered to the keyframes that it correlates with best.

Its displacement is the mean of sₖ + dₖ over those keyframes, where sₖ is theirs and dₖ one Lucas–Kanade step along the
motion pattern, weighted by the squared odds of the correlation. Pattern and keyframes come from the first breaths.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT
from OrganMotionLib.methods.breaths import NoBreathing
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.peaks import find_peaks
from OrganMotionLib.methods.phase import analyse
from RespiratoryGatingLib.methods.breathing.displacement import ShiftEstimator
from RespiratoryGatingLib.methods.breathing.inhale import motion_direction
from RespiratoryGatingLib.methods.breathing.signal import Extractor
from RespiratoryGatingLib.methods.breathing.wall import Steadier, WallFollower
from RespiratoryGatingLib.methods.live.drift import DriftWatch
from RespiratoryGatingLib.methods.live.pulse import Pulse
from RespiratoryGatingLib.methods.observation import Examination, Observation
from RespiratoryGatingLib.methods.recording import Recording
from RespiratoryGatingLib.methods.sweep.poses import Poses
from RespiratoryGatingLib.methods.sweep.probe import STILL_MM, ProbeFlow, probe_motion, travel
from RespiratoryGatingLib.options import BreathingOptions

MIN_TURNS = 5
# Keyframes are binned by their displacement.
BINS_PER_BREATH = 16
KEYFRAME_BINS = 64
KEYFRAMES_PER_BIN = 3
MATCHES = 5
CORRELATION_RANGE = (0.01, 0.98)  # keeps the odds positive and finite

# Shares of the usual correlation with the best keyframe.
FAMILIAR = 0.55
FAMILIAR_AGAIN = 0.7
FRESH = 0.93  # under this, the frame becomes a keyframe

# In a sweep, the level follows this share of each end-exhale's, and more as the keyframes are replaced.
MIN_LEVEL_GAIN = 0.05
REPLACED_LEVEL_GAIN = 0.5
REPLACED_BINS = 6
LEVEL_STEP_RANGE = (-0.3, 0.2)  # of a breath; an exhalation that was cut short ends high
LEVEL_PERCENTILE = 35  # of the end-exhales, for the same reason

HISTORY = 1200  # steps of the displacement, from which a usual breath is known
HISTORY_STEP_S = 0.09
LEVEL_PLAY = 0.125  # of a breath: later breaths may refine the level of end-exhale by this much, and no more
LAST_BREATHS_S = 10.0
SHALLOW = 1.2  # pixels of the small frames
SHALLOW_FOR_S = 30.0  # such breaths may be a pause, and are taken only if they last
SMALLEST_BREATH = 0.25  # of the range; less is a ripple


@dataclass(frozen=True)
class Measure:
    amplitude: float | None  # None for a frame unlike every keyframe
    quality: float  # 0 to 1
    drift_mm: float = 0.0
    cardiac_phase: float = np.nan


class Follower:
    """Raises `NoBreathing` if the frames given do not hold two clear breaths."""

    def __init__(
        self, frames: list[np.ndarray], times: np.ndarray, poses: np.ndarray, options: BreathingOptions
    ) -> None:
        """frames: (rows, columns) each. times: (frames,), s. poses: (frames, 4, 4), pixels to mm."""
        exam = Examination([Recording(frames, times)])
        self.was_swept = travel(poses, exam.box) > STILL_MM
        seen = Observation(exam, options.roi, SILENT, "never" if self.was_swept or options.still_probe else "always")
        probe = probe_motion(
            seen, Poses(poses if self.was_swept else poses[[0] * len(poses)], np.zeros(len(poses), bool))
        )
        with serial_blas():
            signal = Extractor(seen, probe).extract(options, SILENT)
        self.learned = analyse(signal.values, seen.timeline, options)
        if signal.source != "motion":
            raise NoBreathing(_("nothing in this view moves steadily enough to follow. Aim at the liver or diaphragm"))
        if len(self.learned.end_inhale) + len(self.learned.end_exhale) < MIN_TURNS or seen.track.lost.any():
            raise NoBreathing(_("there have not been two steady breaths yet"))

        track = seen.track
        body = seen.track.shift - probe.shift
        self._sign = np.sign(np.corrcoef(body, signal.values)[0, 1])
        self.mask = seen.mask
        self.direction = self._sign * motion_direction(seen)  # (2,), of inhaling
        self._texture = track.texture
        self._estimator = ShiftEstimator(track.pattern.field)
        self._flow = ProbeFlow(seen)
        self._pose = poses[-1]
        self._probe_shift = probe.shift[-1]
        self._zoom = seen.zoom
        self._depth = float(np.std(signal.values) / np.std(self.learned.amplitude))
        if self._depth < SHALLOW and np.ptp(times) < SHALLOW_FOR_S:
            raise NoBreathing(_("the breaths so far are very shallow"))
        levels = self._sign * body - self._depth * self.learned.amplitude
        self._level = self._accepted = float(np.median(levels[-10:] if self.was_swept else levels))
        self._history = deque(zip(times, self._level + self._depth * self.learned.amplitude, strict=True), HISTORY)
        self._familiar = True
        self._bin_width = self._depth / BINS_PER_BREATH
        self._renewed = set[int]()

        self._steadier = Steadier(seen.mask) if seen.wall else None
        self._to_small = np.divide(frames[0].shape[::-1], seen.zoom)  # from shares of the frame
        self._slide = seen.slide[-1]
        self._wall = WallFollower(seen.wall, frames[-1], times[-1], self._slide / self._to_small) if seen.wall else None
        textures = track.textures.astype(np.float32)
        self.pulse = Pulse(seen.heartbeat, track.flow, textures[-1], times[-1]) if seen.heartbeat else None
        self._stroke = track.pattern.stroke
        self._drift = DriftWatch(track.pattern.moving)
        self._first_slide = np.zeros(2)
        if not self.was_swept:
            lowest = np.argsort(np.abs(self.learned.amplitude))[:5]
            self._drift.set_reference(textures[lowest].mean(0), self.learned.amplitude[lowest].mean(), times[-1])

        values, derivatives = self._estimator.rows(textures)
        descriptors = self._estimator.descriptors(values)
        self._values, self._derivatives, self._descriptors = np.zeros(
            (3, KEYFRAME_BINS * KEYFRAMES_PER_BIN, values.shape[1]), np.float32
        )
        self._shifts = np.zeros(KEYFRAME_BINS * KEYFRAMES_PER_BIN)
        self._added = np.zeros(KEYFRAME_BINS, int)
        for frame in range(len(values)):
            self._add_keyframe(values[frame], derivatives[frame], descriptors[frame], track.shift[frame])
        others = np.where(np.abs(times[:, None] - times) > 0.5, descriptors @ descriptors.T, -1)
        self._usual_correlation = float(np.percentile(others.max(1), 75))

    def measure(
        self,
        frame: np.ndarray,
        small: np.ndarray,
        time: float,
        pose: np.ndarray,
        pixel_mm: np.ndarray | None,
        is_swept: bool,
        may_learn: bool,
    ) -> Measure:
        """frame: like those learned from. small: its shrunk ROI. pose: (4, 4). pixel_mm: (2,), if it is known."""
        if is_swept:  # the poses tell of the probe from now on
            self._wall = None
        if self._wall:
            self._slide = self._wall.follow(frame, time) * self._to_small
        elif not np.array_equal(pose, self._pose):
            self._probe_shift += self._flow.steps(np.array([self._pose, pose]))[0]
        self._pose = pose
        texture = self._texture((self._steadier(small, self._slide) if self._steadier else small)[None])
        values, derivatives = self._estimator.rows(texture)
        descriptors = self._estimator.descriptors(values)[0]
        correlation = np.einsum("ij,j->i", self._descriptors, descriptors)
        best = np.argpartition(correlation, -MATCHES)[-MATCHES:]
        quality = float(np.clip(correlation.max() / self._usual_correlation, 0, 1))
        self._familiar = quality >= (FAMILIAR if self._familiar else FAMILIAR_AGAIN)
        if not self._familiar:
            return Measure(None, quality)
        shifts = self._shifts[best] + ShiftEstimator.shifts(
            (self._values[best], self._derivatives[best]), (values, derivatives)
        )
        bounded = np.clip(correlation[best], *CORRELATION_RANGE)
        shift = float(np.average(shifts, weights=(bounded / (1 - bounded)) ** 2))
        # Only an image that has changed becomes a keyframe: each renewal hands its small error on.
        if may_learn and quality < FRESH:
            self._renewed.add(self._add_keyframe(values[0], derivatives[0], descriptors, shift))
        depth = float(self._sign * (shift - self._probe_shift))
        amplitude = (depth - self._level) / self._depth
        if time - self._history[-1][0] >= HISTORY_STEP_S:
            self._history.append((time, depth))
        if is_swept:  # another part of the organ is in view: there is nothing to compare it with
            self._drift.reset()
        stroke = self._sign * self._depth * self._stroke
        scale = None if pixel_mm is None else pixel_mm * self._zoom
        from_accepted, rest = ((each - self._accepted) / self._depth for each in (depth, self._level))
        drift = self._drift.distance(
            texture[0], from_accepted, rest, self._slide - self._first_slide, time, stroke, scale
        )
        return Measure(amplitude, quality, drift, self.pulse.add(texture[0], time) if self.pulse else np.nan)

    def adapt(self, end_exhale: float, is_swept: bool) -> None:
        """After each breath. Only in a sweep, where the image is replaced, does the level follow end-exhale."""
        if is_swept:
            replaced = min(1, len(self._renewed) / REPLACED_BINS)
            gain = MIN_LEVEL_GAIN + REPLACED_LEVEL_GAIN * replaced
            self._move_level(self._depth * gain * np.clip(end_exhale, *LEVEL_STEP_RANGE))
        self._renewed.clear()
        depths = np.array(self._history)[:, 1]
        smallest = SMALLEST_BREATH * np.ptp(np.percentile(depths, [5, 95]))
        lows, highs = (depths[find_peaks(sign * depths, prominence=smallest)[0]] for sign in (-1, 1))
        if len(lows) > 1 and len(highs) > 1:
            self._depth = max(float(np.median(highs) - np.median(lows)), smallest)
            play = LEVEL_PLAY * self._depth * (not is_swept)
            self._level = float(
                np.clip(np.percentile(lows, LEVEL_PERCENTILE), self._accepted - play, self._accepted + play)
            )

    def accept(self) -> None:
        """The end-exhale of the last breaths becomes amplitude 0, and the earlier ones are forgotten."""
        while self._history[-1][0] - self._history[0][0] > LAST_BREATHS_S:
            self._history.popleft()
        self._level = self._accepted = min(depth for _, depth in self._history)
        self._first_slide = self._slide
        self._drift.reset()

    def turn_over(self) -> None:
        """Swaps inhale and exhale."""
        self._sign = -self._sign
        self.direction = -self.direction
        self._level = self._accepted = -self._level - self._depth
        self._history = deque(((time, -depth) for time, depth in self._history), HISTORY)
        self._drift.reset()

    def _move_level(self, change: float) -> None:
        self._level = self._accepted = self._level + change
        self._history = deque(((time, depth + change) for time, depth in self._history), HISTORY)

    def _add_keyframe(self, values: np.ndarray, derivatives: np.ndarray, descriptors: np.ndarray, shift: float) -> int:
        bin_number = int(np.floor(shift / self._bin_width)) % KEYFRAME_BINS
        place = bin_number * KEYFRAMES_PER_BIN + self._added[bin_number] % KEYFRAMES_PER_BIN
        self._values[place] = values
        self._derivatives[place] = derivatives
        self._descriptors[place] = descriptors
        self._shifts[place] = shift
        self._added[bin_number] += 1
        return bin_number
