"""The tracked frames of a live sweep, kept small and few, and the volume that they make in the gate's window."""

from dataclasses import dataclass

import numpy as np

from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.phase import REJECTED
from RespiratoryGatingLib.methods.frames import Box, grey, reduced, scaling
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.recording import Recording
from RespiratoryGatingLib.methods.sweep.levels import ClipLevels
from RespiratoryGatingLib.methods.sweep.motion import TissueMotion, measure_motion
from RespiratoryGatingLib.methods.sweep.probe import corners
from RespiratoryGatingLib.methods.sweep.volumes import MAX_GATED_SPREAD_MM, Sorting, Volumes, reconstruct
from RespiratoryGatingLib.options import SweepOptions

PIXELS = 320 * 240
MAX_FRAMES = 1500
SAME_PLACE_MM = 0.1
MIN_SPAN_MM = 1.0
MIN_PLACES = 3


@dataclass(frozen=True)
class Kept:
    frame: np.ndarray
    pose: np.ndarray
    time: float
    amplitude: float
    in_window: bool


class Collector:
    """One frame a place inside the window and one outside it, the newest; when it is full, the oldest goes."""

    def __init__(self) -> None:
        self.added = 0
        self._kept: dict[tuple[bytes, bool], Kept] = {}
        self._format: tuple = ()
        self._window: tuple = ()
        self._inhale = np.zeros(2)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def spans_a_volume(self) -> bool:
        inside = [each for each in self._kept.values() if each.in_window]
        if len(inside) < MIN_PLACES:
            return False
        placed = corners(np.array([each.pose for each in inside]), Box.within(inside[0].frame))
        return bool(np.ptp(placed, axis=0).max() > MIN_SPAN_MM)

    def add(
        self,
        frame: np.ndarray,
        pose: np.ndarray,
        time: float | None = None,
        amplitude: float = 0.0,
        in_window: bool = True,
    ) -> None:
        """frame: (rows, columns). pose: (4, 4), pixels to mm. time: s."""
        time = float(self.added) if time is None else time
        if (frame.shape, frame.dtype) != self._format:
            self._format = (frame.shape, frame.dtype)
            self._kept = {}
        box = Box.within(frame)
        size = box.scaled_to(PIXELS)
        place = np.rint(corners(pose[None], box) / SAME_PLACE_MM).astype(int).tobytes()
        self._kept.pop((place, in_window), None)
        placed = pose @ scaling(np.divide((box.width, box.height), size))
        self._kept[place, in_window] = Kept(reduced(grey(frame), size), placed, time, amplitude, in_window)
        if len(self) > MAX_FRAMES:
            del self._kept[next(iter(self._kept))]
        self.added += 1

    def sort_by(self, window: tuple, inhale: np.ndarray) -> None:
        """Drops the frames that were sorted by another window, or with inhale, (2,) in the frames, the other way."""
        if window != self._window or inhale @ self._inhale < 0:
            self._kept = {}
        self._window = window
        self._inhale = inhale

    def forget_since(self, time: float) -> None:
        self._kept = {place: each for place, each in self._kept.items() if each.time <= time}

    def snapshot(self) -> list[Kept]:
        return list(self._kept.values())

    @staticmethod
    def volume(snapshot: list[Kept], progress: Progress = SILENT) -> Volumes:
        """Its one bin is the window. Each stretch between two pauses, or two faults, is a clip with its own level."""
        poses, times, amplitude, inside = (
            np.array([getattr(each, name) for each in snapshot]) for name in ("pose", "time", "amplitude", "in_window")
        )
        exam = Examination([Recording([each.frame for each in snapshot], times)])
        usable = np.ones(len(times), bool)
        motion = measure_motion(exam, poses, amplitude, usable, progress.part(0, 0.4))
        motion = motion and motion.across_clips(poses, exam.timeline)
        inside = _at_one_level(inside, motion)
        levels = motion.levels if motion else None
        if len(exam.timeline.clips) == 1:
            levels = ClipLevels(np.zeros(len(times)), 0.0)
        sorting = Sorting(np.where(inside, 0, REJECTED), amplitude, usable, [np.flatnonzero(inside)], levels)
        return reconstruct(exam, poses, sorting, motion, SweepOptions(), progress.part(0.4, 1))


def _at_one_level(inside: np.ndarray, motion: TissueMotion | None) -> np.ndarray:
    """(frames,): those `inside` the window, less any that the gate judged by another end-exhale level than most."""
    if not (motion and motion.levels):
        return inside
    level_mm = motion.in_plane_mm * motion.levels.correction
    usual = np.quantile(level_mm[inside], 0.5, method="nearest")
    return np.asarray(inside & (np.abs(level_mm - usual) <= MAX_GATED_SPREAD_MM))
