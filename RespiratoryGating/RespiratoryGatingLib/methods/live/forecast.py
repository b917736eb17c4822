"""Where a breathing motion is heading: robust linear regression on the past moments that most resemble this one."""

from collections import deque

import numpy as np

STEP_S = 0.1  # or the time between frames, if that is longer
HISTORY, RECENT = 900, 600  # steps; frames
TAPS = np.array([0, 1, 2, 3, 5, 8])  # steps back that a forecast looks at
REFIT_S = 1.0
FEWEST_MOMENTS = 20

# In units of the motion's range.
NEAR = 0.03  # squared distance between moments at which one counts a quarter
SLOPE_WEIGHTS = np.array([40, 0, 4, 0, 1])  # in that distance, of the change since each earlier tap
OUTLIER = 0.03
RIDGE = np.diag([0, *[2e-5] * len(TAPS)])


class Forecast:
    """Of a vector, (d,). Moments are compared by its course along its main direction."""

    def __init__(self) -> None:
        self._recent = np.zeros((0, 0))  # a column for each of the last frames: its time, and its value
        self._count = 0
        self._history: deque[np.ndarray] = deque(maxlen=HISTORY)
        self._step, self._until = STEP_S, -np.inf
        self._fitted: tuple[float, float, np.ndarray, np.ndarray, np.ndarray] | None = None

    def add(self, time: float, value: np.ndarray) -> None:
        if not self._count:
            self._recent = np.array([[time - STEP_S, *value]]).T
        before, self._count = self._recent[:, -1], self._count + 1
        self._recent = np.concatenate([self._recent[:, 1 - RECENT :], np.array([[time, *value]]).T], 1)
        if self._count == 8:  # taps between the frames of a slow stream would only be interpolated
            self._step = max(STEP_S, float(np.median(np.diff(self._recent[0]))))
        self._until = max(self._until, time - 1) if self._history else time - self._step  # a gap is cut out
        while self._until + self._step <= time + 1e-6:
            self._until += self._step
            share = min(max((self._until - before[0]) / max(time - before[0], 1e-9), 0), 1)
            self._history.append(before[1:] + share * (value - before[1:]))

    def before_now(self, seconds: np.ndarray | float) -> np.ndarray:
        """(..., d)"""
        times, *columns = self._recent
        return np.stack([np.interp(times[-1] - seconds, times, column) for column in columns], -1)

    def ahead(self, seconds: float) -> tuple[np.ndarray, float]:
        """The value then, and the RMS error of such forecasts at similar moments."""
        now = self.before_now(TAPS * self._step)
        if seconds == 0 or len(self._history) < TAPS[-1] + seconds / self._step + FEWEST_MOMENTS:
            return now[0], 0.0
        if self._fitted is None or self._fitted[0] != seconds or self._until > self._fitted[1] + REFIT_S:
            self._fitted = seconds, self._until, *self._moments(seconds / self._step)
        axis, past, change = self._fitted[2:]
        apart = past - now @ axis
        distance = apart[:, 0] ** 2 + (apart[:, :1] - apart[:, 1:]) ** 2 @ SLOPE_WEIGHTS
        weight = nearness = 1 / (1 + distance / NEAR) ** 2
        design = np.column_stack([np.ones(len(past)), apart[:, 0], np.diff(apart)])
        for _ in range(2):  # IRLS, against coughs in the history
            weighted = design.T * (weight / weight.sum())
            coefficients = np.linalg.solve(weighted @ design + RIDGE, weighted @ change)
            misfit = np.square(change - design @ coefficients).sum(1)
            weight = nearness / (1 + misfit * (axis @ axis) / OUTLIER**2)
        return now[0] + coefficients[0], float(np.sqrt(weight @ misfit / weight.sum()))

    def _moments(self, steps: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The main direction over the range, (d,); each moment's taps along it, (n, taps); its next change, (n, d)."""
        history = np.array(self._history)
        axis = np.linalg.eigh(np.atleast_2d(np.cov(history.T)))[1][:, -1]
        axis = axis / (np.ptp(np.percentile(history @ axis, [5, 95])) + 1e-9)
        moments = np.arange(TAPS[-1], len(history) - int(steps) - 1)
        earlier, later = history[moments + int(steps)], history[moments + int(steps) + 1]
        change = earlier + steps % 1 * (later - earlier) - history[moments]
        return axis, (history @ axis)[moments[:, None] - TAPS], change
