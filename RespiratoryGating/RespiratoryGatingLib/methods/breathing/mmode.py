"""An M-mode strip: one line of the image over time, chosen to show the breathing.

A label that is dragged across a thin line would be scanned into the strip, letter by letter. So in ultrasound the line
is the Hann-weighted mean of a band that is wider than text is tall, which leaves only bars.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from OrganMotionLib.methods.geometry import Volume
from RespiratoryGatingLib.methods.frames import TINY, grey, spread_out
from RespiratoryGatingLib.methods.observation import Observation
from RespiratoryGatingLib.methods.texture import blur

SAMPLES = 256
WIDEST = 4096
BAND = 0.09  # of the picture's side; labels are up to 0.03 tall
BAND_LINES = 24
MIN_VISIBLE = 0.8  # of the band; where text or the sector's edge takes more, it is thin again
WIDTH_PER_HEIGHT = 4 / 3
NEIGHBOURS = 2  # frames to either side of the one that is shown, in which faint text may be plainer


@dataclass(frozen=True)
class MMode:
    """Both images are blank outside the sector."""

    strip: Volume  # down the line in the frames' own mm; across, time from the first frame's to the last's
    picture: Volume  # an end-exhale frame, in its place
    line: np.ndarray  # its ends in the image, as (column, row)


def m_mode(seen: Observation, amplitude: np.ndarray, shown: int) -> MMode:
    """The line runs along the motion, through the place whose brightness follows `amplitude`, (frames,), most."""
    some = spread_out(len(amplitude), 512)
    follows = np.tensordot((amplitude[some] - amplitude[some].mean()).astype(np.float32), seen.stack[some], 1)
    interest = blur(follows**2 * seen.mask, 3) * seen.mask
    row, column = np.unravel_index(interest.argmax(), interest.shape)
    direction = seen.track.pattern.direction * seen.zoom
    direction = direction * np.sign(direction.sum()) / np.linalg.norm(direction) if direction.any() else (0.0, 1.0)

    near = np.flatnonzero(np.abs(np.arange(len(amplitude)) - shown) <= NEIGHBOURS)
    screening = seen.exam.screen.search(among=near)
    sector = screening.sector
    shown = screening.stand_in(shown)
    reach = np.hypot(*sector.shape)
    points = seen.to_frame(np.array([column, row])) + np.outer(np.arange(-reach, reach), direction)

    def sample(image: np.ndarray, places: np.ndarray, interpolation: int) -> np.ndarray:
        return cv2.remap(image, places.astype(np.float32, copy=False), None, interpolation)

    inside = np.flatnonzero(sample(sector.view(np.uint8), points[None], cv2.INTER_NEAREST))
    ends = points[inside[[0, -1]] if len(inside) else [0, -1]]
    width = 0 if seen.exam.hints.modality == "MR" else BAND * np.sqrt(sector.size)
    across = np.outer(np.linspace(-width, width, BAND_LINES) / 2, (-direction[1], direction[0]))
    places = (np.linspace(ends[0], ends[1], SAMPLES) + across[:, None]).astype(np.float32)  # (lines, samples, 2)
    weights = np.hanning(BAND_LINES)[:, None] * sample(sector.view(np.uint8), places, cv2.INTER_NEAREST)
    weights *= weights.sum(0) > MIN_VISIBLE * np.hanning(BAND_LINES).sum()
    weights = (weights / (weights.sum(0) + TINY)).astype(np.float32)
    times = seen.timeline.times
    moments = np.linspace(times[0], times[-1], min(2 * len(times), WIDEST))
    columns = np.rint(np.interp(moments, times, np.arange(len(times)))).astype(int)
    lines = {
        index: np.sum(weights * sample(grey(seen.exam.frames[index]), places, cv2.INTER_LINEAR), 0)
        for index in set(columns)
    }
    recorded = np.abs(times[columns] - moments) <= 3 * seen.timeline.interval
    strip = np.column_stack([lines[index] for index in columns]) * recorded
    placement = seen.exam.placement(shown)
    length_mm = max(float(np.linalg.norm(placement[:3, :2] @ (ends[1] - ends[0]))), 1e-3)
    steps = WIDTH_PER_HEIGHT * length_mm / (len(columns) - 1), length_mm / (SAMPLES - 1)
    picture = Volume((grey(seen.exam.frames[shown]) * sector)[None], placement)
    return MMode(Volume(strip[None].astype(picture.values.dtype), np.diag([-steps[0], -steps[1], 1, 1])), picture, ends)
