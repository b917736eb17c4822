"""The sector at one small size, and the optical flow from each frame to the next, by OpenCV's dense inverse search.

Unlike the frames themselves, the flow still repeats with the beat after the probe has drifted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from OrganMotionLib.job import Progress
from OrganMotionLib.methods.masks import convex_hull
from OrganMotionLib.methods.parallel import chunks, map_threads
from RespiratoryGatingLib.methods.colour import b_mode
from RespiratoryGatingLib.methods.frames import Box, Frames, reduced
from RespiratoryGatingLib.methods.sector.fan import probe_is_below

PIXELS = 112 * 112
CELL = 3  # pixels along a side
VENTRICLE_NEARER = 0.25  # than the sector's middle, in sector widths: the atria lie deeper, or to one side
REPEAT = 0.15  # of the usual change between frames
USUAL_CHANGE_PERCENTILE = 85
WHOLLY_INSIDE = 0.98  # of a small pixel's area
WHITE_PERCENTILE = 99.5
LEAST_RANGE = 1e-30
MOST_REPEATS = 3  # in a row, where a video's frame rate was raised


@dataclass(frozen=True)
class View:
    """The sector of a clip, shrunk to one size whatever the screen's."""

    box: Box
    images: np.ndarray  # (frames, rows, columns), bytes
    mask: np.ndarray  # (rows, columns)
    ventricle: np.ndarray  # (column, row) at which it is expected
    is_transoesophageal: bool = False  # if the file says so

    @classmethod
    def of(cls, frames: Frames, sector: np.ndarray, roi: Sequence[float], progress: Progress) -> View:
        """sector: (rows, columns). roi: left, top, width and height in pixels, centred on the ventricle; or empty."""
        box = Box.within(frames[0], cv2.boundingRect(sector.view(np.uint8)), roi)
        zoom = np.sqrt(PIXELS / (box.width * box.height))
        size = (max(16, round(box.width * zoom)), max(16, round(box.height * zoom)))
        mask = reduced(sector[box.slices].astype(np.float32), size) > WHOLLY_INSIDE
        mask |= not mask.any()
        stack = np.array(map_threads(lambda frame: reduced(b_mode(frame[box.slices]), size), frames, progress))
        black, white = np.percentile(stack[:: len(stack) // 16 + 1, mask], [0, WHITE_PERCENTILE])
        gain = 255 / max(white - black, LEAST_RANGE)
        images = np.array([cv2.convertScaleAbs(np.maximum(image - black, 0), alpha=gain) * mask for image in stack])
        outline = convex_hull(mask)
        ventricle = np.argwhere(outline).mean(0)[::-1]
        if not roi:
            ventricle[1] += VENTRICLE_NEARER * np.sqrt(outline.sum()) * (1 if probe_is_below(outline) else -1)
        return cls(box, images, mask, ventricle)

    @property
    def middle(self) -> np.ndarray:
        """The (column, row) at the middle of the sector."""
        return np.asarray(np.argwhere(convex_hull(self.mask)).mean(0)[::-1])

    def opposite(self, point: np.ndarray) -> np.ndarray:
        """The (column, row) as far beyond the middle of the sector as `point` is before it."""
        return np.asarray(2 * self.middle - point)

    def repeats(self) -> np.ndarray:
        """(frames,): which only show the frame before them again."""
        change = np.array([cv2.norm(*pair, cv2.NORM_L1) for pair in zip(self.images, self.images[1:], strict=False)])
        repeats = np.r_[False, change < REPEAT * np.percentile(change, USUAL_CHANGE_PERCENTILE)]
        pauses = cv2.morphologyEx(np.pad(repeats, 4).view(np.uint8), cv2.MORPH_OPEN, np.ones(MOST_REPEATS + 2))
        return np.asarray(repeats & (pauses.ravel()[4:-4] == 0))


def pixel_grid(shape: tuple[int, ...]) -> np.ndarray:
    """(rows, columns, 2): each pixel's column and row."""
    rows, columns = np.indices(shape, np.float32)
    return np.dstack([columns, rows])


@dataclass(frozen=True)
class Motion:
    """One row for each step from a frame to the next."""

    flow: np.ndarray  # (steps, rows, columns, 2) on a grid of cells: cells across and down
    flow_residual: np.ndarray  # (steps,): the change that flow does not explain, which is mostly a valve's leaflets

    @classmethod
    def of(cls, view: View, progress: Progress) -> Motion:
        grid = pixel_grid(view.mask.shape)

        def measure(part: slice) -> list[tuple[np.ndarray, float]]:
            search = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
            search.setFinestScale(0)
            steps = []
            for before, after in zip(view.images[part], view.images[part.start + 1 :], strict=False):
                flow = search.calc(before, after, None)
                left = cv2.absdiff(cv2.remap(after, grid + flow, None, cv2.INTER_LINEAR), before)[view.mask]
                steps.append((flow[::CELL, ::CELL] / CELL, float(np.cbrt(np.mean(left.astype(np.float32) ** 3)))))
            return steps

        steps = [step for part in map_threads(measure, chunks(len(view.images) - 1, 16), progress) for step in part]
        return cls(np.array([flow for flow, _ in steps]), np.array([flow_residual for _, flow_residual in steps]))
