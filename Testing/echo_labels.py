"""The real echo clips: the rate that each shows, and model-labelled frames of end-diastole and end-systole."""

from dataclasses import dataclass

import cv2
import numpy as np

from RespiratoryGatingLib.methods.frames import spread_out
from RespiratoryGatingLib.methods.sector.mask import scanned

EDGE = 2  # frames from either end, within which a turn may as well lie outside the clip


def frames_apart(first, second, count):
    """The farthest that a frame of either list, among the first `count`, is from one of the other."""
    first, second = np.array(first), np.array(second)
    apart = np.abs(first[:, None] - second)
    inside = [(frames > EDGE) & (frames < count - 1 - EDGE) for frames in (first, second)]
    return max(apart.min(1)[inside[0]].max(initial=0), apart.min(0)[inside[1]].max(initial=0))


def seen_from_behind(frames):
    """Depth reversed along every beam, so that the atria lie by the probe, as they do from the oesophagus."""
    sector = scanned([frames[index] for index in spread_out(len(frames), 32)], is_dithered=False)
    top, bottom = np.flatnonzero(sector.any(1))[[0, -1]]
    middle = np.flatnonzero(sector[top + 2]).mean()
    rows, columns = np.indices(sector.shape)
    depth = np.hypot(rows - top, columns - middle) + 1e-3
    stretch = np.clip(1.08 * (bottom - top) - depth, 1, bottom - top - 2) / depth
    source = np.float32([middle + (columns - middle) * stretch, top + (rows - top) * stretch])
    return [cv2.remap(frame, *source, cv2.INTER_LINEAR) * sector for frame in frames]


@dataclass(frozen=True)
class Labels:
    rate: float | None
    end_diastoles: tuple
    end_systoles: tuple
    labelled: int = 1000  # frames

    def frames_off(self, figures):
        count = min(self.labelled, figures.frames)
        return max(
            frames_apart(self.end_diastoles, figures.end_diastole_frames, count),
            frames_apart(self.end_systoles, figures.end_systole_frames, count),
        )


CLIPS = {
    "apical.mp4": Labels(None, (1, 24, 47), (11, 34), 50),
    "ecg-in-sector.mp4": Labels(121, (0, 14, 29), (6, 21)),
    "fast-apical.mp4": Labels(None, (11, 26, 41), (3, 18, 33), 48),
    "swinging-apical.mp4": Labels(None, (10, 23, 35), (4, 17, 29)),
    "swinging-long-axis.mp4": Labels(None, (1, 15, 29), (8, 22)),
    "swinging-short-axis.mp4": Labels(None, (7, 21, 36), (0, 13, 28, 42)),
    "two-beats-long-axis.mp4": Labels(76, (2, 26), (13, 37)),
    "two-beats-short-axis.mp4": Labels(79, (1, 20), (10, 29)),
    "two-beats.dcm": Labels(123, (0, 16, 33), (8, 24)),
}
