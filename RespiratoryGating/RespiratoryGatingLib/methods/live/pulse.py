"""The cardiac phase now: the least-squares fit of a cos ωt + b sin ωt to the last few beats gives atan2(−b, a)."""

from collections import deque

import numpy as np

from RespiratoryGatingLib.methods.breathing.flow import Flow
from RespiratoryGatingLib.methods.breathing.heartbeat import RATE_SPREAD, Rhythm
from RespiratoryGatingLib.methods.frames import TINY

BEATS = 3
RATES = 1 + RATE_SPREAD * np.linspace(-1, 1, 7)  # tried at each frame, as multiples of the rate so far
RATE_MEMORY_S = 3.0
MIN_FIT = 0.4  # of the variance; with less there is no phase
MIN_SAMPLES = 8
MIN_SPAN = 0.6  # of those beats


class Pulse:
    """Fits a sinusoid beside a parabola, which takes up what is left of the breathing."""

    def __init__(self, heartbeat: Rhythm, flow: Flow, texture: np.ndarray, time: float) -> None:
        """texture: (rows, columns), the last learned frame's. time: that frame's, in s."""
        self.per_minute = heartbeat.per_minute
        self._weights = heartbeat.weights
        self._flow = flow
        self._texture = texture
        self._recent = deque([(time, 0.0)])

    def add(self, texture: np.ndarray, time: float) -> float:
        """The phase, as in a recording; NaN while it is unknown. texture: (rows, columns). time: s."""
        recent = self._recent
        span = BEATS * 60 / self.per_minute
        step = np.vdot(self._weights, self._flow.between(np.array([self._texture, texture])))
        elapsed = time - recent[-1][0]
        self._texture = texture
        recent.append((time, recent[-1][1] + step))
        while time - recent[0][0] > span:
            recent.popleft()
        if len(recent) < MIN_SAMPLES or time - recent[0][0] < MIN_SPAN * span:
            return np.nan
        times, values = np.array(recent).T
        slow = np.linalg.qr(np.vander((times - time) / span, 3))[0]
        angles = np.outer(RATES * self.per_minute * np.pi / 30, times - time)
        waves = np.stack([np.cos(angles), np.sin(angles)], 1)
        waves = waves - waves @ slow @ slow.T
        values = values - slow @ (values @ slow)
        projections = waves @ values
        coefficients = np.linalg.solve(waves @ waves.swapaxes(1, 2) + 1e-9 * np.eye(2), projections[..., None])[..., 0]
        r_squared = np.sum(coefficients * projections, 1) / (values @ values + TINY)
        if r_squared[best := r_squared.argmax()] < MIN_FIT:
            return np.nan
        self.per_minute *= 1 + (RATES[best] - 1) * min(1, elapsed / RATE_MEMORY_S)
        return float(np.arctan2(-coefficients[best, 1], coefficients[best, 0]) / (2 * np.pi) % 1)
