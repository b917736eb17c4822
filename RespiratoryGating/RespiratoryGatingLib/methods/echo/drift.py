"""How far the heart has shifted and turned in each frame, against the reference beat at the same phase."""

import contextlib
from functools import partial

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from OrganMotionLib.job import Progress
from OrganMotionLib.methods.parallel import chunks, map_threads
from RespiratoryGatingLib.methods.echo.alignment import Reference
from RespiratoryGatingLib.methods.echo.motion import pixel_grid

UNREST_WIDTH = 0.03  # of the picture's width
GAINS = (0.7, 1.4)
PASSES, KNOTS = 3, 300
NOISE_PIXELS = 0.2
SLOW_FRAMES = 1.0  # beats differ by breathing and the hand, which are slower than this
LEAST_FIT = 0.5
IDENTITY = np.eye(2, 3, dtype=np.float32)
CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-4)


def measure_drift(
    images: np.ndarray, mask: np.ndarray, cycles: np.ndarray, reference: Reference, progress: Progress
) -> np.ndarray:
    """(frames, 2, 3): from where the heart should be to where it is, by the enhanced correlation coefficient.

    cycles: NaN for a frame whose place is not known yet; its drift is interpolated.
    """
    inner = cv2.erode(mask.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=0)
    own = images[reference.frames]
    blend = reference.curve(np.eye(len(own)))
    drift = np.tile(IDENTITY, (len(images), 1, 1))
    known = np.flatnonzero(np.isfinite(cycles))
    later = known[known > reference.frames[-1]]
    earlier = known[known < reference.frames[0]][::-1]
    for outwards, part in zip((later, earlier), progress.parts(2), strict=True):
        latest = IDENTITY
        for done, frame in enumerate(outwards):
            expected = np.tensordot(blend(cycles[frame] % 1).astype(np.float32), own, 1)
            with contextlib.suppress(cv2.error):  # no likeness: the beat will be left out
                fit, found = cv2.findTransformECC(
                    expected, images[frame], latest.copy(), cv2.MOTION_EUCLIDEAN, CRITERIA, inner, 1
                )
                latest = found if fit > LEAST_FIT else latest
            drift[frame] = latest
            part(done / len(outwards))
    # The reference drifts too while it lasts: by as much as the frames next to it are off.
    if len(later) or len(earlier):
        onward = np.median(drift[(later if len(later) else earlier)[: len(own) // 3 + 1]], 0) - IDENTITY
        within = np.nan_to_num(cycles % 1)
        within[reference.frames] = reference.places
        drift += (1 if len(later) else -1) * onward * within[:, None, None]
    known = np.union1d(known, reference.frames)
    drift = np.apply_along_axis(lambda entry: np.interp(np.arange(len(images)), known, entry), 0, drift[known])
    steady = median_filter(drift, (5, 1, 1), mode="nearest")
    return np.asarray(gaussian_filter1d(steady, len(own) / 16, axis=0, mode="nearest"), np.float32)


def measure_unrest(images: np.ndarray, cycles: np.ndarray, width: float, progress: Progress) -> np.ndarray:
    """How each frame differs from those within `width` of its phase: a flow field and a gain, as three channels.

    What all beats share at a phase is true motion, and is kept.
    """
    near = np.exp(-0.5 * (((np.arange(KNOTS)[:, None] / KNOTS - cycles + 0.5) % 1 - 0.5) / width) ** 2) + 1e-30
    near, knot = (near / near.sum(1, keepdims=True)).astype(np.float32), np.rint(cycles * KNOTS).astype(int) % KNOTS
    images = (images - images.min()) * np.float32(255 / max(np.ptp(images), 1e-30))
    sigma, grid = UNREST_WIDTH * images.shape[2], pixel_grid(images.shape[1:])
    unrest, steady = np.zeros((*images.shape, 3), np.float32), images.copy()
    unrest[..., 2] = 1

    def even_out(usual: np.ndarray, part: slice) -> None:
        flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        flow.setFinestScale(0)
        for frame in range(part.start, part.stop):
            field, gain, expected = unrest[frame, ..., :2], unrest[frame, ..., 2], usual[knot[frame]]
            found = flow.calc(cv2.convertScaleAbs(expected), cv2.convertScaleAbs(steady[frame]), None)
            field += cv2.GaussianBlur(found, (0, 0), sigma)
            moved = cv2.remap(images[frame], field + grid, None, cv2.INTER_LINEAR)
            wanted, actual = (cv2.GaussianBlur(image, (0, 0), sigma) + 5 for image in (expected, moved))
            gain[...] = np.clip(wanted / actual, *GAINS)
            steady[frame] = moved * gain

    for part in progress.parts(PASSES):
        map_threads(partial(even_out, np.tensordot(near, steady, 1)), chunks(len(images), 16), part)
    in_time = np.argsort(cycles)
    unrest -= np.tensordot(near, unrest, 1)[knot]
    unrest[in_time] = gaussian_filter1d(unrest[in_time], SLOW_FRAMES, axis=0, mode="nearest")
    # Where beats are alike, what was found is noise: it is kept in proportion to its size.
    size = np.mean(unrest[..., :2] ** 2)
    unrest *= size / (size + NOISE_PIXELS**2)
    unrest[..., 2] += 1
    return unrest


def undo_drift(image: np.ndarray, drift: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(image, drift, image.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
