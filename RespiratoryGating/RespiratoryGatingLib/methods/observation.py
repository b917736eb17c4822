"""What all breathing methods start from: the recordings as one run of small frames."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Literal

import cv2
import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.breaths import NoBreathing
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.timeline import Timeline, runs
from RespiratoryGatingLib.methods.breathing.baseline import detrended
from RespiratoryGatingLib.methods.breathing.displacement import track
from RespiratoryGatingLib.methods.breathing.heartbeat import FastMotion, Rhythm
from RespiratoryGatingLib.methods.breathing.wall import Steadier, find_wall, wall_path
from RespiratoryGatingLib.methods.frames import Box, grey, shrink
from RespiratoryGatingLib.methods.recording import Recording, check_size
from RespiratoryGatingLib.methods.sector.mask import find_sector
from RespiratoryGatingLib.methods.sector.screening import Screen

SMALL_PIXELS = 80 * 60
MIN_FRAMES = 16
SHORTEST_S = 4.0
MIN_SLIDE = 0.15  # RMS pixels of the stack; less is the noise of following the wall
SHORTEST_FREEZE_S = 1.0
FAST_DECORRELATION = 0.025  # 1/s; the signal then wanders by over a tenth of a breath
REPEAT = 0.03  # of the usual change between frames
ABRUPT = 0.15  # likewise: the last change before a freeze is at least this

Steadying = Literal["never", "if it slides", "always"]


class Examination:
    """Timed recordings of one size, joined."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.recordings = recordings
        self.frames = [frame for recording in recordings for frame in recording.frames]
        if len({frame.ndim for frame in self.frames}) > 1:  # only some of the clips have colour
            self.frames = [grey(frame) for frame in self.frames]
        sizes = {f"{frame.shape[1]}×{frame.shape[0]}" for frame in self.frames}
        if len(sizes) > 1:
            raise InputError(
                _("The frames differ in size ({sizes}). Use frames of one size.").format(sizes=", ".join(sorted(sizes)))
            )
        if len({frame.dtype for frame in self.frames}) > 1:
            raise InputError(_("The frames differ in pixel type. Save them all in the same way."))
        check_size(len(self.frames), self.frames[0].nbytes)
        self.timeline = Timeline.of(*(recording.times for recording in recordings if recording.times is not None))
        self.hints = recordings[0].hints
        self.box = Box.within(self.frames[0], self.hints.rectangle)
        self.invalid = np.concatenate([np.isin(np.arange(len(part.frames)), part.invalid) for part in recordings])

    def placement(self, frame: int) -> np.ndarray:
        """(4, 4): a frame's pixels to RAS mm."""
        for recording in self.recordings:
            if frame < len(recording.frames):
                break
            frame -= len(recording.frames)
        return recording.placement(frame)

    @cached_property
    def screen(self) -> Screen:
        """Tells what an export may show of the frames."""
        return Screen(self.frames, self.box, self.hints.modality)

    @property
    def sector(self) -> np.ndarray:
        """(rows, columns): the pixels to measure in. They may show brief text."""
        return self.screen.sector


class Observation:
    """The small frames of an examination, and the motion in them.

    `steady` says when the frames are moved back by the body wall's motion: never, if the poses tell of the probe.
    """

    def __init__(
        self, exam: Examination, roi: Sequence[float], progress: Progress, steady: Steadying = "if it slides"
    ) -> None:
        self.exam = exam
        self.timeline = exam.timeline
        if len(exam.frames) < MIN_FRAMES:
            raise self.too_short()
        self.box = Box.within(exam.frames[0], exam.hints.rectangle, roi)
        self.stack = shrink(exam.frames, self.box, self.box.scaled_to(SMALL_PIXELS), progress.part(0, 0.25))
        self.mask = find_sector(self.stack)
        inside = self.mask.view(np.uint8)
        change = np.array([cv2.norm(a, b, cv2.NORM_L1, inside) for a, b in pairwise(self.stack)])
        if np.count_nonzero(change) < MIN_FRAMES / 2:
            raise NoBreathing(_("the image is still or frozen. Record again with the scanner running"))
        has_probe = steady != "never" and exam.hints.modality in ("", "US")
        with serial_blas():
            self.wall = find_wall(exam.frames, self.timeline, exam.box) if has_probe else None
            self.slide = np.zeros((len(self.stack), 2))  # of the wall, in pixels of the stack
            if self.wall and not self.wall.is_still and self.timeline.running[-1] >= SHORTEST_S:
                path = wall_path(self.wall, exam.frames, self.timeline, progress.part(0.25, 0.5))
                self.slide = (path - np.median(path, 0)) * (exam.box.width, exam.box.height) / self.zoom
            if self.wall and (steady == "always" or self.slide_size):
                self.stack = np.array(list(map(Steadier(self.mask), self.stack, self.slide)))
            self.track = track(self.stack, self.mask, self.timeline, progress.part(0.5, 1))
        self.unusable = exam.invalid | self.track.lost | _frozen(change, self.timeline)

    def too_short(self) -> NoBreathing:
        count = len(self.timeline)
        seconds = self.timeline.running[-1]
        return NoBreathing(
            _("{count} frames in {seconds:.1f} s are too few. Record for at least two breaths").format(
                count=count, seconds=seconds
            )
        )

    @cached_property
    def slide_size(self) -> float:
        """RMS pixels of the stack by which the probe went to and fro; 0 if that is too little to tell."""
        size = float(np.sqrt(detrended(self.slide, self.timeline).var(0).sum()))
        return size if size > MIN_SLIDE else 0.0

    @property
    def is_fanned(self) -> bool:
        """Whether a probe moves across its plane, by the images alone."""
        return bool(self.wall) and self.track.decorrelation_rate > FAST_DECORRELATION

    @cached_property
    def fast_motion(self) -> FastMotion:
        return FastMotion(self.track.flow, self.timeline)

    @cached_property
    def heartbeat(self) -> Rhythm | None:
        return self.fast_motion.beside(self.track.shift)

    @property
    def zoom(self) -> np.ndarray:
        """(2,): pixels of the frames to a pixel of the stack, across and down."""
        return np.array([self.box.width, self.box.height]) / self.mask.shape[::-1]

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """(column, row) in the frames, of such points in the stack."""
        return (points + 0.5) * self.zoom - 0.5 + (self.box.left, self.box.top)


def _frozen(change: np.ndarray, timeline: Timeline) -> np.ndarray:
    """(frames,): long runs of repeats that set in abruptly, where a pause in breathing sets in gently."""
    usual = np.percentile(change[change > 0], 75)
    repeats = change < REPEAT * usual
    frozen = np.zeros(len(timeline), bool)
    for run in runs(repeats):
        lasts = timeline.running[run.stop] - timeline.running[run.start] > SHORTEST_FREEZE_S
        if repeats[run.start] and lasts and (run.start == 0 or change[run.start - 1] > ABRUPT * usual):
            frozen[run.start + 1 : run.stop + 1] = True
    return frozen
