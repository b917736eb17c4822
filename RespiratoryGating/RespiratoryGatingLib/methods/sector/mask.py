"""The imaging sector, told from the text and graphics that scanners burn in.

Echoes fill areas and change, where graphics are thin or stand still: morphological openings part the two.
"""

from functools import reduce

import cv2
import numpy as np

from OrganMotionLib.methods.masks import convex_hull
from RespiratoryGatingLib.methods.frames import spread_out
from RespiratoryGatingLib.methods.sector import dither
from RespiratoryGatingLib.methods.sector.fan import near_field, scanned_shape
from RespiratoryGatingLib.methods.sector.strips import fine_lines

SAMPLES = 64
FEW = 8  # frames, in which an echo need not have taken a third value
THIN = 0.012  # of the picture's side: wider than a trace or its cursor
NOISE = 3  # grey levels of 255
BRIGHT = 64
TRACES_BELOW = 0.85  # of the rows, where an ECG lies
LEAST_CHANGE = 0.015  # of the stack's range
NEAR_EXTREME = 0.1  # of a pixel's own range
LIT = 0.25  # of the stack's range
OFTEN = 0.1  # of the frames
BLACK = 0.02  # of the widest range
WATER_BATH = 0.8  # of the sector is black in one
LEAST_BACKGROUND = 0.05  # of the dark pixels, which share the screen's grey
MOSTLY = 0.8  # of an area
LEAST_MAIN_AREA = 0.1  # of the largest
LEAST_AREA = 0.02  # of the largest area of echoes


def find_sector(stack: np.ndarray) -> np.ndarray:
    """A (rows, columns) mask of the echoes in a (frames, rows, columns) stack.

    Echoes fill an area and take many values over time. Text is thin, and graphics stand still or switch between two
    levels. The sector is the convex hull of the echoes, less the graphics drawn over it.
    """
    sample = stack[spread_out(len(stack), SAMPLES)]
    low = sample.min(0).astype(np.float32)
    high = sample.max(0).astype(np.float32)
    span = high - low
    changes = span > LEAST_CHANGE * np.ptp([low.min(), high.max()])
    # Compared in the frames' own type, which is several times as fast.
    rounding = 0 if sample.dtype.kind == "f" else 0.5
    near_low = (low + NEAR_EXTREME * span + rounding).astype(sample.dtype)
    near_high = (high - NEAR_EXTREME * span + rounding).astype(sample.dtype)
    is_high = sample >= near_high
    between = ((sample > near_low) & ~is_high).any(0) | (len(sample) < FEW)
    lit = low > low.min() + LIT * (high.max() - low.min())
    stroke = max(3, round(np.sqrt(low.size) / 40)) | 1
    # Frames without noise have no values in between, and a frozen clip has no changes.
    for evidence in (changes & between, changes, high > low.min()):
        areas = _morph(evidence, cv2.MORPH_OPEN, stroke)
        if areas.any():
            break
    else:
        return np.ones(low.shape, bool)
    often_high = is_high.sum(0, np.uint8) > OFTEN * len(sample)
    switches = changes & ~between & often_high & ~areas
    still_text = lit & ~changes & ~_morph(lit & ~changes, cv2.MORPH_OPEN, stroke)
    sector = convex_hull(_main_areas(areas, stroke))
    if np.mean(sample[::8, sector] <= low.min() + BLACK * span.max()) > WATER_BATH:  # every small echo counts
        sector = convex_hull(sector | (changes & ~often_high))
    # A valve in a dark cavity switches too; a graphic reaches in from outside.
    labels = cv2.connectedComponents(np.pad(switches | ~sector, 1, constant_values=True).astype(np.uint8))[1]
    switches &= labels[1:-1, 1:-1] == labels[0, 0]
    clear = sector & ~_morph(switches | still_text, cv2.MORPH_DILATE, 3)
    return clear if clear.any() else sector


def scanned(sample: list[np.ndarray], is_dithered: bool) -> np.ndarray:
    """The fan or rectangle round the echoes. They fill areas in each frame, where text and traces are thin."""
    side = np.sqrt(sample[0].size)
    line = max(3, round(THIN * side)) | 1
    highest = reduce(cv2.max, sample)
    black = background(sample)
    changes = highest - reduce(cv2.min, sample) > NOISE
    if is_dithered:
        graphics = _morph(fine_lines(cv2.convertScaleAbs(np.mean(sample, 0))), cv2.MORPH_DILATE, line + dither.CELL)
        graphics[round(TRACES_BELOW * len(graphics)) :] = True
        # Dim echoes are scattered dots until they are smoothed. That would join up still text too, and widens lines.
        sample = [np.where(changes, cv2.blur(frame, (dither.CELL, 1)), frame) for frame in sample]
        line += dither.CELL
    filled = reduce(cv2.max, (cv2.erode(frame, np.ones((line, line), np.uint8)) for frame in sample))
    areas = _morph(filled > black + NOISE, cv2.MORPH_DILATE, line)
    if is_dithered:  # a logo or a trace still fills out, but with less than an echo's width
        areas &= _morph(areas, cv2.MORPH_OPEN, 3 * line) | ~graphics
    if not areas.any():
        return np.ones(areas.shape, bool)
    usually_black = sum((frame <= black + BRIGHT // 4).view(np.uint8) for frame in sample) > len(sample) / 2
    flashes = usually_black & (highest > black + BRIGHT)
    echoes = _live_areas(areas, changes, flashes, line)
    if np.mean([np.mean(frame[echoes] <= black + NOISE) for frame in sample[::8]]) > WATER_BATH:
        # A water bath: every small echo counts. Unlike a graphic, it comes and goes.
        echoes |= changes & usually_black
    shape = scanned_shape(echoes)
    # Where the shape reaches past the echoes, whatever is bright is a graphic.
    beyond = ~_morph(convex_hull(echoes), cv2.MORPH_DILATE, line)
    return shape & ~(beyond & _morph(beyond & (highest > black + BRIGHT), cv2.MORPH_DILATE, 4 * line + 1))


def background(sample: list[np.ndarray]) -> int:
    """The grey of the screen around the sector, which need not be black. sample: (rows, columns) bytes."""
    highest = reduce(cv2.max, sample)
    counts = np.bincount(highest[::2, ::2].ravel(), minlength=256)[:BRIGHT]
    return (
        int(counts.argmax())
        if counts.max() > LEAST_BACKGROUND * counts.sum() and counts.max() > highest.size / 80
        else 0
    )


def _live_areas(areas: np.ndarray, changes: np.ndarray, flashes: np.ndarray, line: int) -> np.ndarray:
    """The areas that hold much of the change. Banners and colour bars hold none, and a cursor's track only flashes."""
    live = _morph(changes, cv2.MORPH_OPEN, line) & areas
    count, labels = cv2.connectedComponents(areas.view(np.uint8))
    weights = np.bincount(labels[live if live.any() else areas], minlength=count)
    sizes = np.bincount(labels.ravel())
    is_track = np.bincount(labels[flashes], minlength=count) > 0.5 * sizes
    chosen = (weights >= LEAST_AREA * weights.max()) & ~is_track
    chosen[weights.argmax()] = True
    if not chosen[1:].all():  # the skin stands still, and a dark layer may part it from the rest
        chosen[1:] |= (np.bincount(labels[near_field(chosen[labels])], minlength=count) > MOSTLY * sizes)[1:]
    return chosen[labels]


def _morph(mask: np.ndarray, operation: int, size: int) -> np.ndarray:
    return cv2.morphologyEx(mask.astype(np.uint8), operation, np.ones((size, size), np.uint8)).astype(bool)


def _main_areas(areas: np.ndarray, stroke: int) -> np.ndarray:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(_morph(areas, cv2.MORPH_CLOSE, stroke).astype(np.uint8))
    sizes = stats[1:, cv2.CC_STAT_AREA]
    return np.isin(labels, 1 + np.flatnonzero(sizes >= LEAST_MAIN_AREA * sizes.max()))
