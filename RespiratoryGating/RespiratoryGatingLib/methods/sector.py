"""The imaging sector, told from the text and graphics that scanners burn in around it."""

import math

import cv2
import numpy as np

from RespiratoryGatingLib.methods.frames import Box, Frames, shrink, spread_out

SAMPLES = 64
FEW = 8  # frames, in which an echo need not have taken a third value
FINE_PIXELS = 160_000


def find_sector(stack: np.ndarray) -> np.ndarray:
    """A mask of the echoes in a stack of grey frames.

    Echoes fill an area and take many values over time. Text is thin, and graphics stand still or switch between two
    levels. The sector is the convex hull of the echoes, less the graphics drawn over it.
    """
    sample = stack[spread_out(len(stack), SAMPLES)]
    low, high = sample.min(0).astype(np.float32), sample.max(0).astype(np.float32)
    span = high - low
    changes = span > 0.015 * np.ptp([low.min(), high.max()])
    # Compared in the frames' own type, which is several times as fast.
    rounding = 0 if sample.dtype.kind == "f" else 0.5
    near_low, near_high = ((level + rounding).astype(sample.dtype) for level in (low + 0.1 * span, high - 0.1 * span))
    is_high = sample >= near_high
    between = ((sample > near_low) & ~is_high).any(0) | (len(sample) < FEW)
    lit = low > low.min() + 0.25 * (high.max() - low.min())
    stroke = max(3, round(np.sqrt(low.size) / 40)) | 1
    # Frames without noise have no values in between, and a frozen clip has no changes.
    for evidence in (changes & between, changes, high > low.min()):
        areas = _morph(evidence, cv2.MORPH_OPEN, stroke)
        if areas.any():
            break
    else:
        return np.ones(low.shape, bool)
    often_high = is_high.sum(0, np.uint8) > 0.1 * len(sample)
    switches = changes & ~between & often_high & ~areas
    still_text = lit & ~changes & ~_morph(lit & ~changes, cv2.MORPH_OPEN, stroke)
    sector = _hull(_main_areas(areas, stroke))
    if np.mean(sample[::8, sector] <= low.min() + 0.02 * span.max()) > 0.8:  # a water bath: every small echo counts
        sector = _hull(sector | (changes & ~often_high))
    # A valve in a dark cavity switches too; a graphic reaches in from outside.
    labels = cv2.connectedComponents(np.pad(switches | ~sector, 1, constant_values=True).astype(np.uint8))[1]
    switches &= labels[1:-1, 1:-1] == labels[0, 0]
    clear = sector & ~_morph(switches | still_text, cv2.MORPH_DILATE, 3)
    return clear if clear.any() else sector


def full_size_sector(frames: Frames, box: Box, modality: str = "") -> np.ndarray:
    """The sector within `box`, as a mask of the whole frame. MR has none."""
    if modality == "MR":
        return np.ones(frames[0].shape[:2], bool)
    sample = [frames[index] for index in spread_out(len(frames), SAMPLES)]
    factor = 2 ** max(0, math.ceil(math.log(box.width * box.height / FINE_PIXELS, 4)))  # halving is fastest
    sector = find_sector(shrink(sample, box, (max(1, box.width // factor), max(1, box.height // factor)))).astype(
        np.uint8
    )
    mask = np.zeros(frames[0].shape[:2], bool)
    mask[box.slices] = cv2.resize(sector, (box.width, box.height), interpolation=cv2.INTER_NEAREST_EXACT)
    return mask


def _morph(mask: np.ndarray, operation: int, size: int) -> np.ndarray:
    return cv2.morphologyEx(mask.astype(np.uint8), operation, np.ones((size, size), np.uint8)).astype(bool)


def _main_areas(areas: np.ndarray, stroke: int) -> np.ndarray:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(_morph(areas, cv2.MORPH_CLOSE, stroke).astype(np.uint8))
    sizes = stats[1:, cv2.CC_STAT_AREA]
    return np.isin(labels, 1 + np.flatnonzero(sizes >= 0.1 * sizes.max()))


def _hull(mask: np.ndarray) -> np.ndarray:
    hull = np.zeros(mask.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))), 1)
    return hull.astype(bool)
