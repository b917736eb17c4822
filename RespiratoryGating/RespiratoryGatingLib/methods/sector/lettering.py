"""Text that stands out in one picture, told by its shape: upright stems that stand close together in a level row.

Tissue has no such rows, since the beam's width draws it out sideways. So this needs no motion, and also finds text over
still tissue and across the sector's edge.
"""

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components

from RespiratoryGatingLib.methods.sector.fan import eroded
from RespiratoryGatingLib.methods.sector.strokes import LINE_ENDS

SHORTEST_STEM = 4  # pixels
TALLEST_STEM = 0.14  # of the picture's side, or 20 pixels; what is taller is a Doppler box or anatomy
STEEP_STEP = 50.0  # grey levels of 255 between a pixel's two neighbours, which tissue does not keep up along a stem
TISSUE_STEPS = 3.0  # how much steeper than nearly all of the picture's own tissue a stem is
RIM = 0.008  # of the picture's side; text that only touches the sector costs it no more than this
MOST_SIDES = 4000  # a screen full of text; bounds the memory that a picture of noise takes
FEWEST_SIDES = 5  # of stems: more than one letter has
SHARED_ROWS = 0.6  # of the shorter of two stems in one line
STEM_GAP = 0.7  # of the letters' height, at the median
LINE_REACH = 2.0  # of their height: the gap between words, and a letter with no stem
WEAKER = 0.45  # of a step, which will do beside stems that are certain


def lettering(
    picture: np.ndarray, sector: np.ndarray, least_step: float = STEEP_STEP, times_tissue: float = TISSUE_STEPS
) -> np.ndarray:
    """A mask of whole rectangles, one to a line of text, so that no outline of a letter is left.

    picture: (rows, columns), in grey levels of 255. sector: a mask of that shape, not empty.
    """
    step = cv2.Sobel(picture, cv2.CV_32F, 1, 0, ksize=1)
    upright = cv2.erode(np.abs(step), np.ones((SHORTEST_STEM, 1), np.uint8))
    in_tissue = float(np.percentile(upright[sector][::3], 97))
    evidence = step / np.float32(max(least_step, times_tissue * in_tissue))

    rim = max(2, round(RIM * np.sqrt(sector.size)))
    inner = eroded(sector, rim)
    across = np.ones((1, 2 * rim + 1), np.uint8)
    outline = cv2.morphologyEx(sector.view(np.uint8), cv2.MORPH_GRADIENT, across).view(bool)  # its sides are steps too
    certain = _stem_sides(evidence, 1)
    lines = [line for line in _lines(certain[~_at_middles(outline, certain)]) if _reads_as_text(line)]
    likely = _stem_sides(evidence, WEAKER) if lines else certain
    blank = np.zeros_like(sector)
    for line in lines:
        is_word = np.ptp(line[:, 0:3:2]) > LINE_REACH * np.ptp(line[:, 1:4:2])  # and not the probe's logo
        if _at_middles(inner, line).sum() > 1 or (is_word and _at_ends(inner, line).sum() >= FEWEST_SIDES):
            blank[_box_round(line, likely, LINE_ENDS)] = True
        elif is_word:
            box = _box_round(line, likely, 1)
            blank[box] |= ~inner[box]
    return blank


def _at_middles(mask: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return np.asarray(mask[(sides[:, 1] + sides[:, 3]) // 2, (sides[:, 0] + sides[:, 2]) // 2])


def _at_ends(mask: np.ndarray, sides: np.ndarray) -> np.ndarray:
    columns = (sides[:, 0] + sides[:, 2]) // 2
    return np.asarray(mask[sides[:, 1], columns] | mask[sides[:, 3] - 1, columns])


def _reads_as_text(line: np.ndarray) -> bool:
    """Strokes have two sides, and the sides of letters stand close together in a level row."""
    if len(line) < FEWEST_SIDES:
        return False
    left, top, right, bottom, sign = line.T
    height = np.percentile(bottom - top, 80)
    gap = np.median(np.diff(np.sort(left + right))) / 2
    is_level = right.max() - left.min() > bottom.max() - top.min()
    has_both_sides = min(np.sum(sign > 0), np.sum(sign < 0)) >= 2
    return bool(is_level and has_both_sides and gap < STEM_GAP * height)


def _stem_sides(evidence: np.ndarray, level: float) -> np.ndarray:
    """(n, 5): left, top, right, bottom, and 1 where the picture brightens to the right or −1 where it darkens."""
    found = []
    tallest = max(TALLEST_STEM * np.sqrt(evidence.size), 20)
    for sign in (1, -1):
        edge = (sign * evidence > level).view(np.uint8)
        upright = cv2.morphologyEx(edge, cv2.MORPH_OPEN, np.ones((SHORTEST_STEM - 1, 1), np.uint8))
        left, top, width, height = cv2.connectedComponentsWithStats(upright)[2][1:, :4].T
        is_stem = (height >= SHORTEST_STEM) & (height <= tallest) & (width <= height + 1)
        found.append(np.column_stack([left, top, left + width, top + height, np.full(len(left), sign)])[is_stem])
    sides = np.concatenate(found)
    return sides[np.argsort(sides[:, 1] - sides[:, 3], kind="stable")[:MOST_SIDES]]


def _in_line(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m): whether two boxes share their rows, and stand near enough to be of one line."""
    left, top, right, bottom = first.T[:4, :, None]
    other_left, other_top, other_right, other_bottom = second.T[:4, None]
    shorter = np.minimum(bottom - top, other_bottom - other_top)
    taller = np.maximum(bottom - top, other_bottom - other_top)
    shared = np.minimum(bottom, other_bottom) - np.maximum(top, other_top)
    gap = np.maximum(left, other_left) - np.minimum(right, other_right)
    return np.asarray((shared > SHARED_ROWS * shorter) & (gap <= LINE_REACH * taller))


def _lines(sides: np.ndarray) -> list[np.ndarray]:
    count, labels = connected_components(_in_line(sides, sides), directed=False)
    return [sides[labels == label] for label in range(count)]


def _box_round(line: np.ndarray, likely: np.ndarray, ends: int) -> tuple[slice, slice]:
    """The line, followed to both ends through fainter stems, with room for bars, tails and a codec's ringing.

    ends: the room to either side of a word, in its heights.
    """
    box = np.r_[line[:, :2].min(0), line[:, 2:4].max(0)]
    while True:
        more = likely[_in_line(box[None], likely)[0]]
        reach = more[:, 0].min(initial=box[0]), more[:, 2].max(initial=box[2])
        if reach == (box[0], box[2]):
            break
        box[[0, 2]] = reach
    left, top, right, bottom = box
    sideways = 3 + (bottom - top) * (ends if right - left > LINE_REACH * (bottom - top) else 1)
    upwards = 4 + (bottom - top) // 2
    return slice(max(0, top - upwards), bottom + upwards), slice(max(0, left - sideways), right + sideways)
