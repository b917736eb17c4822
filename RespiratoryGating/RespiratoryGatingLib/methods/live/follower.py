"""What is learned from the first breaths: remembered frames, against which each new one is measured."""

from collections import deque

import numpy as np

from OrganMotionLib.job import SILENT
from OrganMotionLib.methods.breaths import NoBreathing
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.phase import analyse
from RespiratoryGatingLib.methods.observation import Examination, Observation
from RespiratoryGatingLib.methods.poses import Poses
from RespiratoryGatingLib.methods.probe import ProbeFlow, probe_motion
from RespiratoryGatingLib.methods.recording import Recording
from RespiratoryGatingLib.methods.signal import Extractor
from RespiratoryGatingLib.methods.tracking import Gauge
from RespiratoryGatingLib.options import BreathingOptions

FEWEST_TURNS = 5
SHELVES_PER_BREATH, SHELVES, PER_SHELF = 16, 64, 3  # remembered frames are filed by their shift
MATCHES = 5
FAMILIAR, FAMILIAR_AGAIN, FRESH = 0.55, 0.8, 0.93  # of the usual likeness to a remembered frame
BREATHS_REMEMBERED = 15


class Follower:
    """Raises `NoBreathing` if the small frames given do not hold two clear breaths."""

    def __init__(self, frames: list[np.ndarray], times: np.ndarray, poses: np.ndarray) -> None:
        seen = Observation(Examination([Recording(frames, times)]), (), SILENT, "never")
        options, probe = BreathingOptions(), probe_motion(seen, Poses(poses, np.zeros(len(poses), bool)))
        with serial_blas():
            signal = Extractor(seen, probe).extract(options, SILENT)
        self.learned = analyse(signal.values, seen.timeline, options)
        if signal.source != "motion":
            raise NoBreathing("nothing in this view moves steadily enough to follow. Aim at the liver or diaphragm")
        if len(self.learned.end_inhale) + len(self.learned.end_exhale) < FEWEST_TURNS or seen.track.lost.any():
            raise NoBreathing("there have not been two steady breaths yet")

        track, body = seen.track, seen.track.shift - probe.shift
        self._sign = np.sign(np.corrcoef(body, signal.values)[0, 1])
        self.mask, self.direction = seen.mask, self._sign * track.pattern.direction
        self._texture, self._gauge, self._flow = track.texture, Gauge(track.pattern.field), ProbeFlow(seen)
        self._pose, self._probe_shift = poses[-1], probe.shift[-1]
        self._depth = float(np.std(signal.values) / np.std(self.learned.amplitude))
        self._level = float(np.median((self._sign * body - self._depth * self.learned.amplitude)[-10:]))
        self._depths = deque(self._depth * self.learned.amplitude[self.learned.end_inhale], BREATHS_REMEMBERED)
        self._familiar = True
        self._shelf_width, self._renewed = self._depth / SHELVES_PER_BREATH, set[int]()

        values, slopes = self._gauge.rows(track.textures)
        looks = self._gauge.looks(values)
        self._values, self._slopes, self._looks = np.zeros((3, SHELVES * PER_SHELF, values.shape[1]), np.float32)
        self._shifts, self._filed = np.zeros(SHELVES * PER_SHELF), np.zeros(SHELVES, int)
        for frame in range(len(values)):
            self._remember(values[frame], slopes[frame], looks[frame], track.shift[frame])
        others = np.where(np.abs(times[:, None] - times) > 0.5, looks @ looks.T, -1)
        self._usual = float(np.percentile(others.max(1), 75))

    def measure(self, frame: np.ndarray, pose: np.ndarray, may_learn: bool) -> tuple[float | None, float]:
        """Amplitude, or None for a frame unlike those remembered, and quality from 0 to 1."""
        values, slopes = self._gauge.rows(self._texture(frame[None]))
        looks = self._gauge.looks(values)[0]
        likeness = np.einsum("ij,j->i", self._looks, looks)
        best = np.argpartition(likeness, -MATCHES)[-MATCHES:]
        quality = float(np.clip(likeness.max() / self._usual, 0, 1))
        if not np.array_equal(pose, self._pose):
            self._probe_shift += self._flow.steps(np.array([self._pose, pose]))[0]
            self._pose = pose
        self._familiar = quality >= (FAMILIAR if self._familiar else FAMILIAR_AGAIN)
        if not self._familiar:
            return None, quality
        shifts = self._shifts[best] + Gauge.shifts((self._values[best], self._slopes[best]), (values, slopes))
        trust = np.clip(likeness[best], 0.01, 0.98)
        shift = float(np.average(shifts, weights=(trust / (1 - trust)) ** 2))
        # Only a picture that has changed is remembered anew: each renewal hands its small error on.
        if may_learn and quality < FRESH:
            self._renewed.add(self._remember(values[0], slopes[0], looks, shift))
        return (self._sign * (shift - self._probe_shift) - self._level) / self._depth, quality

    def adapt(self, end_exhale: float, end_inhale: float) -> None:
        """After each breath. The level follows quickly only while the picture drifts; otherwise its change is real."""
        self._depths.append(self._depth * (end_inhale - end_exhale))
        drift = min(1, len(self._renewed) / 6)
        self._level += self._depth * (0.05 + 0.5 * drift) * np.clip(end_exhale, -0.3, 0.2)
        self._depth = float(np.median(self._depths))
        self._renewed.clear()

    def turn_over(self) -> None:
        """Swaps inhale and exhale."""
        self._sign, self._level, self.direction = -self._sign, -self._level - self._depth, -self.direction

    def _remember(self, values: np.ndarray, slopes: np.ndarray, looks: np.ndarray, shift: float) -> int:
        shelf = int(np.floor(shift / self._shelf_width)) % SHELVES
        place = shelf * PER_SHELF + self._filed[shelf] % PER_SHELF
        self._values[place], self._slopes[place], self._looks[place], self._shifts[place] = values, slopes, looks, shift
        self._filed[shelf] += 1
        return shelf
