"""What all breathing methods start from: the recordings as one run of small frames."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.breaths import NoBreathing
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.timeline import Timeline, runs
from RespiratoryGatingLib.methods.frames import Box, grey, shrink
from RespiratoryGatingLib.methods.recording import Recording, check_size
from RespiratoryGatingLib.methods.sector import find_sector, full_size_sector
from RespiratoryGatingLib.methods.tracking import track

SMALL_PIXELS = 80 * 60
FEWEST_FRAMES = 16
SHORTEST_S = 4.0  # what repeats in less is a heartbeat
SHORTEST_FREEZE_S = 1.0
REPEAT = 0.03  # of the usual change between frames


class Examination:
    """Timed recordings of one size, joined."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.recordings = recordings
        self.frames = [frame for recording in recordings for frame in recording.frames]
        if len({frame.ndim for frame in self.frames}) > 1:  # only some of the clips have colour
            self.frames = [grey(frame) for frame in self.frames]
        sizes = {f"{frame.shape[1]}×{frame.shape[0]}" for frame in self.frames}
        if len(sizes) > 1:
            raise InputError(f"The frames differ in size ({', '.join(sorted(sizes))}). Use frames of one size.")
        if len({frame.dtype for frame in self.frames}) > 1:
            raise InputError("The frames differ in pixel type. Save them all in the same way.")
        check_size(len(self.frames), self.frames[0].nbytes)
        self.timeline = Timeline.of(*(recording.times for recording in recordings if recording.times is not None))
        self.hints = recordings[0].hints
        self.box = Box.within(self.frames[0], self.hints.rectangle)
        self.invalid = np.concatenate([np.isin(np.arange(len(part.frames)), part.invalid) for part in recordings])

    def placement(self, frame: int) -> np.ndarray:
        for recording in self.recordings:
            if frame < len(recording.frames):
                break
            frame -= len(recording.frames)
        return recording.placement(frame)

    @cached_property
    def sector(self) -> np.ndarray:
        return full_size_sector(self.frames, self.box, self.hints.modality)


class Observation:
    """The small frames of an examination, and the motion in them."""

    def __init__(self, exam: Examination, roi: Sequence[float], progress: Progress) -> None:
        count, seconds = len(exam.frames), exam.timeline.running[-1]
        if count < FEWEST_FRAMES or seconds < SHORTEST_S:
            raise NoBreathing(f"{count} frames in {seconds:.1f} s are too few. Record for at least two breaths")
        self.exam, self.timeline = exam, exam.timeline
        self.box = Box.within(exam.frames[0], exam.hints.rectangle, roi)
        self.stack = shrink(exam.frames, self.box, self.box.scaled_to(SMALL_PIXELS), progress.part(0, 0.25))
        self.mask = find_sector(self.stack)
        inside = self.mask.view(np.uint8)
        change = np.array([cv2.norm(a, b, cv2.NORM_L1, inside) for a, b in pairwise(self.stack)])
        if np.count_nonzero(change) < FEWEST_FRAMES / 2:
            raise NoBreathing("the image is still or frozen. Record again with the scanner running")
        with serial_blas():
            self.track = track(self.stack, self.mask, self.timeline, progress.part(0.25, 1))
        self.unusable = exam.invalid | self.track.lost | _frozen(change, self.timeline)

    @property
    def zoom(self) -> np.ndarray:
        """Pixels of the frames to a pixel of the stack, across and down."""
        return np.array([self.box.width, self.box.height]) / self.mask.shape[::-1]

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """(column, row) in the frames, of such points in the stack."""
        return (points + 0.5) * self.zoom - 0.5 + (self.box.left, self.box.top)


def _frozen(change: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Long runs of repeated frames that set in abruptly. A pause in breathing sets in gently."""
    usual = np.percentile(change[change > 0], 75)
    repeats, frozen = change < REPEAT * usual, np.zeros(len(timeline), bool)
    for run in runs(repeats):
        lasts = timeline.running[run.stop] - timeline.running[run.start] > SHORTEST_FREEZE_S
        if repeats[run.start] and lasts and (run.start == 0 or change[run.start - 1] > 0.15 * usual):
            frozen[run.start + 1 : run.stop + 1] = True
    return frozen
