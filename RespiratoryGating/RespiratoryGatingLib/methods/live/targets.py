"""The targets of a live stream, and whether the first one is inside its boundary."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from RespiratoryGatingLib.methods.frames import Box
from RespiratoryGatingLib.methods.live.forecast import Forecast
from RespiratoryGatingLib.methods.live.rhythm import SWING
from RespiratoryGatingLib.methods.sector.screening import Screen
from RespiratoryGatingLib.methods.tracking.targets import Target

MARGIN = 1.15  # expected errors of the forecast, by which the target has to be inside
EXHALE_FRAMES = 600
AT_EXHALE = 0.12  # of the range, above the lowest amplitudes
AWAY_S = 12.0
NEAR_EXHALE = 0.2  # the amplitude that the first end-exhale has to reach


@dataclass(frozen=True)
class Place:
    """NaN where the target is lost, or its place in mm unknown."""

    pixel: np.ndarray  # (2,), column and row
    ras: np.ndarray  # (3,), mm
    confidence: float


class LiveTargets:
    """A target is taken from the first frame after it is added. `centre` is that of the first one's boundary."""

    _placed: np.ndarray | None
    _exhale: np.ndarray | None

    def __init__(self) -> None:
        self._targets: list[Target] = []
        self._waiting: list[np.ndarray] = []
        self.places: list[Place] = []
        self._begin()

    def __len__(self) -> int:
        return len(self._targets) + len(self._waiting)

    def add(self, outline: np.ndarray) -> None:
        """outline: (n, 2), columns and rows."""
        self._waiting.append(outline)

    def keep_first(self, count: int) -> None:
        self._waiting = self._waiting[: max(0, count - len(self._targets))]
        self._targets = self._targets[:count]
        self.places = self.places[:count]
        if not count:
            self._begin()

    def follow(self, frame: np.ndarray, time: float, to_mm: np.ndarray | None) -> None:
        """to_mm: (4, 4), the frame's pixels to RAS. Raises `InputError` for a target outside the sector."""
        frame = frame.copy() if len(self) else frame  # a sender may reuse its buffer
        found = [target.follow(frame, time) for target in self._targets]
        if self._waiting:
            pixel_mm = np.nan if to_mm is None else float(np.linalg.norm(to_mm[:3, :2], axis=0).mean())
            waiting = self._waiting
            self._waiting = []
            mask = Screen([frame], Box.within(frame)).sector
            added = [Target(outline, frame, time, mask, pixel_mm) for outline in waiting]
            self._targets += added
            found += [(target.centre, 1.0) for target in added]
        matrix = np.full((4, 4), np.nan) if to_mm is None else to_mm
        self.places = [Place(pixel, matrix[:3, :2] @ pixel + matrix[:3, 3], confidence) for pixel, confidence in found]
        if self.is_placed:
            self._course.add(time, self.places[0].ras)
            if self._placed is None:
                self._placed = self.places[0].ras
                self._inside_time = time

    @property
    def is_placed(self) -> bool:
        return bool(self.places and np.isfinite(self.places[0].ras).all())

    def note_amplitude(self, amplitude: float) -> None:
        if self.is_placed:
            self._by_amplitude.append((amplitude, *self.places[0].ras))

    def centre(self, at_exhale: bool) -> np.ndarray | None:
        """(3,), RAS mm. At end-exhale it is unknown until one has been seen."""
        if at_exhale and self._exhale is None and len(self._by_amplitude) > 2:
            lowest = min(each[0] for each in self._by_amplitude)
            latest = self._by_amplitude[-1][0]
            if lowest < NEAR_EXHALE and latest > lowest + SWING:
                self._exhale = self._lowest_place()
        return self._exhale if at_exhale else self._placed

    def accept(self) -> None:
        """Moves the boundary to where the target has lately been at end-exhale."""
        if self._by_amplitude:
            self._placed = self._exhale = self._lowest_place()

    def forget_end_exhale(self) -> None:
        """For when inhale and exhale are swapped."""
        self._by_amplitude.clear()
        self._exhale = None

    def is_inside(self, centre: np.ndarray, radius: float, latency: float, time: float) -> bool:
        """Whether the target will be within `radius` mm of `centre`, (3,), in `latency` seconds."""
        if np.linalg.norm(self.places[0].ras - centre) <= radius:
            self._inside_time = time
        place, error = self._course.ahead(latency)
        return bool(np.linalg.norm(place - centre) + MARGIN * error <= radius)

    def has_left(self, time: float) -> bool:
        return time - self._inside_time > AWAY_S

    def _lowest_place(self) -> np.ndarray:
        rows = np.array(self._by_amplitude)
        return np.median(rows[rows[:, 0] <= rows[:, 0].min() + AT_EXHALE, 1:], 0)

    def _begin(self) -> None:
        self._course = Forecast()
        self._inside_time = np.inf
        self._by_amplitude: deque[tuple[float, ...]] = deque(maxlen=EXHALE_FRAMES)
        self._placed = self._exhale = None
