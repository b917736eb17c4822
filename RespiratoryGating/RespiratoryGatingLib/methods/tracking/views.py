"""A small part of a frame in two bands: its speckle, contrast-normalised, and its coarser anatomy."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from RespiratoryGatingLib.methods.frames import TINY, grey

# In samples.
SPECKLE_SIGMA = 0.7
ANATOMY_SIGMA = 1.6
SPECKLE_BOX = 7
ANATOMY_BOX = 21  # what is smoother than this is gain or shadow

CONTRAST_FLOOR = 0.2  # of the mean energy, so that quiet areas stay quiet
FILL_FALLBACK = 1e-3  # the weight of the view's mean, which so counts only far outside the sector


@dataclass(frozen=True)
class View:
    """Images of samples, each `zoom` pixels wide. `origin` is the frame's column and row at sample (0, 0)."""

    speckle: np.ndarray
    fine: np.ndarray  # the image without its noise
    visible: np.ndarray  # 1 inside the mask; speckle and anatomy are 0 elsewhere
    origin: np.ndarray
    zoom: int

    @classmethod
    def of(cls, frame: np.ndarray, mask: np.ndarray, centre: np.ndarray, samples: np.ndarray, zoom: int) -> "View":
        """frame, mask: (rows, columns). centre: (2,), column and row. samples: (2,), width and height."""
        low = (np.rint(centre / zoom).astype(int) - samples // 2) * zoom
        image, visible = (_crop(each, low, samples * zoom) for each in (frame, mask.view(np.uint8)))
        image = cv2.resize(grey(image), samples.tolist(), interpolation=cv2.INTER_AREA).astype(np.float32)
        visible = visible[zoom // 2 :: zoom, zoom // 2 :: zoom].astype(np.float32)
        if visible.min() == 0:  # the sector's edge stands still, and must leave no trace
            visible = cv2.erode(visible, np.ones((3, 3), np.uint8))
            share = box_mean(visible, SPECKLE_BOX)
            level = cv2.mean(image, visible.astype(np.uint8))[0]
            around = (box_mean(image * visible, SPECKLE_BOX) + FILL_FALLBACK * level) / (share + FILL_FALLBACK)
            image = around + (image - around) * visible
        fine = cv2.GaussianBlur(image, (5, 5), SPECKLE_SIGMA)
        speckle = fine - box_mean(fine, SPECKLE_BOX)
        energy = box_mean(speckle * speckle, 2 * SPECKLE_BOX + 1)
        speckle /= np.sqrt(np.abs(energy) + (CONTRAST_FLOOR * abs(cv2.mean(energy)[0]) + TINY))
        return cls(speckle * visible, fine, visible, low + (zoom - 1) / 2, zoom)

    @cached_property
    def anatomy(self) -> np.ndarray:
        """(rows, columns): band-passed, so that vessels remain and speckle does not."""
        return (cv2.GaussianBlur(self.fine, (7, 7), ANATOMY_SIGMA) - box_mean(self.fine, ANATOMY_BOX)) * self.visible

    def cut(self, image: np.ndarray, place: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """(height, width): `size` samples of one of its images, centred on a column and row of the frame."""
        return cv2.getRectSubPix(image, size, ((place - self.origin) / self.zoom).tolist())

    def peak(self, scores: np.ndarray, size: tuple[int, int], expected: np.ndarray, penalty: float) -> np.ndarray:
        """(2,): where a template of `size` scored best, less `penalty` for each sample from `expected`, (2,)."""
        first = (np.array(size) - 1) / 2 * self.zoom + self.origin
        column, row = (expected - first) / self.zoom
        apart = np.hypot(np.arange(scores.shape[1]) - column, np.arange(len(scores))[:, None] - row)
        return first + self.zoom * peak(scores - penalty * apart)


def peak(scores: np.ndarray) -> np.ndarray:
    """(2,): the column and row of the highest of the (rows, columns) scores, between samples."""
    column, row = cv2.minMaxLoc(scores)[3]
    return np.array([column + vertex(scores[row], column), row + vertex(scores[:, column], row)])


def vertex(scores: np.ndarray, top: int) -> float:
    """Of the parabola through three of the (n,) scores, in samples from the middle one, `top`."""
    if not 0 < top < len(scores) - 1:
        return 0.0
    before, middle, after = scores[top - 1 : top + 2]
    return float(np.clip((after - before) / max(4 * middle - 2 * (before + after), 1e-9), -0.5, 0.5))


def _crop(image: np.ndarray, low: np.ndarray, size: np.ndarray) -> np.ndarray:
    """With zeros beyond the image's edges."""
    left, top = low.tolist()
    right, bottom = (low + size).tolist()
    inside = image[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if inside.shape[:2] == (size[1], size[0]):
        return inside
    padded = np.zeros((size[1], size[0], *image.shape[2:]), image.dtype)
    padded[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return padded


def box_mean(image: np.ndarray, side: int) -> np.ndarray:
    """(rows, columns), as the image is."""
    return cv2.blur(image, (side, side))


def gradient(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Central differences across and down, (rows, columns) each."""
    return cv2.Sobel(image, -1, 1, 0, ksize=1, scale=0.5), cv2.Sobel(image, -1, 0, 1, ksize=1, scale=0.5)


def correlation_of(a: np.ndarray, b: np.ndarray, weight: np.ndarray) -> float:
    """The weighted normalised cross-correlation of two (rows, columns) images, whose means are 0."""
    weighted = weight * a
    return float(np.vdot(weighted, b)) / (float(np.vdot(weighted, a)) * float(np.vdot(weight * b, b)) + 1e-60) ** 0.5
