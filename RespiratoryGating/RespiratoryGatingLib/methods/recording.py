"""One ultrasound recording, as the readers give it and as the scene holds it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from RespiratoryGatingLib.methods.frames import Frames

MOST_FRAMES = 100_000
MOST_BYTES = 16 * 2**30
REPEAT_STEP_S = 1e-5


def check_size(frames: int, bytes_per_frame: int) -> None:
    if frames > MOST_FRAMES or frames * bytes_per_frame > MOST_BYTES:
        raise InputError(
            _("The recording is past the limit of {most_frames:,} frames or {limit} GB. Split or crop it.").format(
                most_frames=MOST_FRAMES, limit=MOST_BYTES // 2**30
            )
        )


def rising(times: np.ndarray) -> np.ndarray:
    """`times`, (frames,) in s, with repeats moved just apart so that each frame keeps a place of its own."""
    wrong = np.flatnonzero(~np.isfinite(times) | (np.diff(times, prepend=-np.inf) < 0))
    if len(wrong):
        raise InputError(
            _("The time of frame {wrong} is missing or steps back. Mend the file's times.").format(wrong=wrong[0])
        )
    if len(times) > 1 and np.mean(np.diff(times) == 0) > 0.5:
        raise InputError(_("Most frames have the same time as the one before. Save the times in full."))
    return times + REPEAT_STEP_S * (np.arange(len(times)) - np.searchsorted(times, times))


@dataclass(frozen=True)
class Link:
    """One transform on the way from pixels to the world: fixed, or measured at `times`. Invalid ones are NaN."""

    name: str
    matrices: np.ndarray
    times: np.ndarray | None = None

    @classmethod
    def fixed(cls, name: str, matrix: np.ndarray) -> Link:
        """matrix: (4, 4)."""
        return cls(name, matrix[None])


UPRIGHT = Link.fixed("IJKToRAS", np.diag([-1.0, -1, 1, 1]))  # as Slicer places a picture


@dataclass(frozen=True)
class Hints:
    """What a file says about its frames that a Slicer sequence has no place for."""

    rectangle: tuple[float, ...] = ()  # left, top, width, height
    calibrated: bool = True  # False if the links place the probe, but not the image
    spacing: float | None = None
    compounding: str = "mean"
    fill_holes: bool = True
    modality: str = ""  # as DICOM names it: US, MR; empty if the file does not say
    time_fault: str = ""  # why the file's times could not be used
    r_waves: tuple[float, ...] = ()  # of an ECG that was stored with the frames; on their clock, in seconds
    is_transoesophageal: bool = False  # False too if the file does not say
    pixel_size: tuple[float, ...] = ()  # mm across and down, for frames that lie in the scene without it


@dataclass(frozen=True)
class Recording:
    frames: Frames  # (rows, columns) each; (rows, columns, 3) RGB if the clip has colour of its own
    times: np.ndarray | None = None
    links: list[Link] = field(default_factory=lambda: [UPRIGHT])  # IJKToRAS comes first
    invalid: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # frames that the scanner marked
    hints: Hints = Hints()

    @property
    def tracked(self) -> bool:
        return any(link.times is not None for link in self.links)

    def placement(self, frame: int) -> np.ndarray:
        """(4, 4): a frame's pixels to RAS, by the valid poses nearest to it in time."""
        matrix = np.eye(4)
        for link in self.links:
            valid = np.flatnonzero(np.isfinite(link.matrices).all((1, 2)))
            if len(valid) > 1 and link.times is not None and self.times is not None:
                valid = valid[[np.abs(link.times[valid] - self.times[frame]).argmin()]]
            matrix = link.matrices[valid[0]] @ matrix if len(valid) else matrix
        return matrix

    @property
    def pixel_size(self) -> np.ndarray | None:
        """(2,): mm across and down. Exactly 1 by 1 is what files say when they do not know."""
        size = np.linalg.norm(self.links[0].matrices[0, :3, :2], axis=0)
        if not np.allclose(size, 1):
            return size
        return np.array(self.hints.pixel_size) if self.hints.pixel_size else None
