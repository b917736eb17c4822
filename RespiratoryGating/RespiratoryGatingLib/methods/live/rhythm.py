"""The recent course of the amplitude: its breaths, its phase now, and where it is heading."""

from collections import deque

import numpy as np

from OrganMotionLib.methods.breaths import HOLD_BAND, SHORTEST_HOLD_BREATHS, SHORTEST_HOLD_S
from OrganMotionLib.methods.phase import Breathing
from RespiratoryGatingLib.methods.live.forecast import STEP_S, Forecast

PHASES = 100
SWING = 0.3  # by which the amplitude must come back for a turn to count


class Rhythm:
    def __init__(self, learned: Breathing, turned_over: bool) -> None:
        amplitude = 1 - learned.amplitude if turned_over else learned.amplitude
        phase = (learned.phase - np.median(learned.phase[learned.end_inhale]) * turned_over) % 1
        self._periods = deque([60 / learned.breaths_per_minute] * 2, 7)
        self._course = Forecast()
        for time, value in zip(learned.times, amplitude[:, None], strict=True):
            self._course.add(time, value)
        even = np.interp(np.arange(learned.times[0], learned.times[-1], STEP_S), learned.times, amplitude)
        self.usual_speed = float(np.percentile(np.abs(np.diff(even)), 98) / STEP_S)
        near = np.exp(40 * np.cos(2 * np.pi * (np.arange(PHASES)[:, None] / PHASES - phase)))
        back = np.arange(0, PHASES // 3, 2)
        self._usual_breath = (near @ amplitude / near.sum(1))[(np.arange(PHASES)[:, None] - back) % PHASES]
        self._back, self._recency = back / PHASES, np.exp(-6 * back / PHASES)
        self._rising, self._extreme, self._trough, self._last_peak = True, amplitude[-1], np.nan, np.nan
        self.period = self._periods[0]

    def add(self, time: float, amplitude: float) -> float | None:
        """Returns the amplitude of the last end-exhale, once the breath after it has peaked."""
        self._course.add(time, np.array([amplitude]))
        self._extreme = (max if self._rising else min)(self._extreme, amplitude)
        if abs(amplitude - self._extreme) < SWING:
            return None
        turn, self._extreme, self._rising = self._extreme, amplitude, not self._rising
        if self._rising:
            self._trough = turn
            return None
        if time - self._last_peak < 3 * self.period:
            self._periods.append(time - self._last_peak)
            self.period = float(np.median(self._periods))
        self._last_peak = time
        return None if np.isnan(self._trough) else self._trough

    def before_now(self, seconds: np.ndarray | float) -> np.ndarray:
        return self._course.before_now(seconds)[..., 0]

    def is_held(self) -> bool:
        seconds = max(SHORTEST_HOLD_S, SHORTEST_HOLD_BREATHS * self.period)
        return bool(np.ptp(self.before_now(np.arange(0, seconds, 0.25))) < HOLD_BAND)

    def phase(self) -> float:
        """The place in the usual breath that best matches the last third of a breath."""
        misfit = (self._usual_breath - self.before_now(self._back * self.period)) ** 2 @ self._recency
        return float(misfit.argmin() / PHASES)

    def forecast(self, seconds: float) -> float:
        return float(self._course.ahead(seconds)[0][0])
