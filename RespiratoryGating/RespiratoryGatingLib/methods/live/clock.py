"""The times of a stream's frames: the sender's where they are usable, and how late they come."""

from collections import deque
from statistics import median

import numpy as np

CLOCK_DRIFT = 1e-3  # seconds a second by which two machines' clocks may part
NEW_CLOCK_S = 5.0
LATE_STEP = 1.2  # usual steps; each further one is a dropped frame

# With a check every 0.05 s, a stall closes the gate within 0.3 s; in a slow stream, within a receiver's 0.5 s.
STALE_S = (0.22, 0.45)
STALE_FRAMES = 1.6
RECENT_GAPS = 9  # between frames; their median is the usual one


class Freshness:
    """When the last new image came, by the stream's clock and by ours, and how long the next may take. All in s."""

    def __init__(self) -> None:
        self.time = -np.inf
        self.arrival = -np.inf
        self._gaps = deque([0.0], RECENT_GAPS)

    def renew(self, time: float, arrival: float) -> float:
        """Returns the gap since the last."""
        self._gaps.append(time - self.time)
        self.time = time
        self.arrival = arrival
        return self._gaps[-1]

    @property
    def stale_after(self) -> float:
        return min(max(STALE_FRAMES * median(self._gaps), STALE_S[0]), STALE_S[1])


class StreamClock:
    """Gives rising times across reconnections and senders that restart their clocks."""

    def __init__(self) -> None:
        self.time = 0.0
        self.delay = 0.0
        self._told = 0
        self._inferred = 0
        self._arrival: float | None = None
        self._stamp: float | None = None
        self._lead = 0.0  # the least by which an arrival has followed its stamp
        self._steps: deque[float] = deque(maxlen=50)

    def skip(self, frames: int) -> None:
        """Frames that are known to have been passed over. Without word of them, gaps in the stamps tell."""
        self._told += frames

    @property
    def dropped(self) -> int:
        return max(self._told, self._inferred)

    def advance(self, arrival: float, stamp: float | None) -> None:
        stamp = stamp if stamp and np.isfinite(stamp) else None
        waited = 0.0 if self._arrival is None else arrival - self._arrival
        step = None if stamp is None or self._stamp is None else stamp - self._stamp
        if stamp is not None and step is not None and 0 < step < waited + NEW_CLOCK_S:
            self._lead = min(self._lead + CLOCK_DRIFT * waited, arrival - stamp)
            self._steps.append(step)
            self._inferred += (
                max(0, round(step / sorted(self._steps)[len(self._steps) // 5] - LATE_STEP)) if step < 1 else 0
            )
        else:
            step = waited
            self._lead = arrival - (stamp or 0)
        self.time += max(step, 1e-6)
        self.delay = arrival - (stamp or 0) - self._lead
        self._arrival = arrival
        self._stamp = stamp
