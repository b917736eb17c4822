"""Strips of the screen in which a scanner draws a running trace, such as the ECG."""

from collections.abc import Callable
from functools import reduce

import cv2
import numpy as np

from RespiratoryGatingLib.methods.frames import Box
from RespiratoryGatingLib.methods.sector.fan import eroded

INK = 40  # grey levels of 255, over what the trace is drawn on
NARROWEST = 0.08  # of the picture's width
TALLEST = 0.25  # of its height
LOWEST = 6  # pixels
TOUCHING = 4  # pixels
LINE = 5  # pixels; a scanner draws a finer line than this, and than any echo
LOWEST_PART = 0.6  # of the rows, below which scanners draw the ECG
R_WAVE = 0.1  # of the rows, by which a still trace may rise above its part outside the sector
LASTING = 0.5  # of the frames, in which a trace shows; what is briefer is text, whose outline must not be left
ALWAYS = 0.8  # of the frames, in which a trace crosses each of its columns


def strips(ink: np.ndarray) -> list[Box]:
    """Wide, low drawings that change, widest first. ink: (frames, rows, columns), a mask."""
    ever = np.asarray(ink.any(0))
    changes = ever & ~ink.all(0)
    return [box for box in _wide_and_low(ever) if changes[box.slices].any(0).sum() > len(ink) / 2]


def traces_over(
    sample: list[np.ndarray], picture: Callable[[int], np.ndarray], count: int, sector: np.ndarray, black: int
) -> np.ndarray:
    """A (rows, columns) mask of where a trace runs on into the sector.

    sample: grey frames in bytes. picture: any of the `count` frames likewise. black: the grey of the screen.
    """
    blank = np.zeros_like(sector)
    ink = np.array([(frame > black + INK) & ~sector for frame in sample])
    running = strips(ink)
    for box in _wide_and_low(np.asarray(ink.any(0))):
        rows = box.slices[0]
        ends = sector[rows, max(0, box.left - TOUCHING) : box.left + box.width + TOUCHING]
        if not (ends[:, :TOUCHING].any() or ends[:, -TOUCHING:].any()):
            continue
        is_lasting = ink[:, *box.slices].any((1, 2)).mean() > LASTING
        if box in running and is_lasting:
            crossed = np.mean([fine_lines(frame[rows]).any(0) for frame in sample], 0) > ALWAYS
            drawn = reduce(np.logical_or, (fine_lines(picture(index)[rows]) for index in range(count)))
        elif box.top > LOWEST_PART * len(sector):
            rows = slice(box.top - round(R_WAVE * len(sector)), rows.stop)
            drawn = _joined(fine_lines(reduce(cv2.min, sample)[rows]), box.height)
            crossed = drawn.any(0)
        else:
            continue
        drawn &= ~eroded(~crossed[None], 4 * TOUCHING)
        # All that lies under the line goes too, so that its shape is not left in black.
        under = np.logical_or.accumulate(drawn, 0).view(np.uint8)
        blank[rows] |= cv2.dilate(under, np.ones((LINE, 3 * LINE), np.uint8)).view(bool)
    return blank


def fine_lines(picture: np.ndarray) -> np.ndarray:
    """A mask of the bright, thin strokes in (rows, columns) bytes: a top-hat."""
    return np.asarray(cv2.morphologyEx(picture, cv2.MORPH_TOPHAT, np.ones((LINE, LINE), np.uint8)) > INK)


def _joined(drawn: np.ndarray, lowest_rows: int) -> np.ndarray:
    """The strokes of a (rows, columns) mask that reach into its lowest rows."""
    labels = cv2.connectedComponents(cv2.dilate(drawn.view(np.uint8), np.ones((LINE, LINE), np.uint8)))[1]
    return drawn & np.isin(labels, labels[-lowest_rows:])


def _wide_and_low(drawn: np.ndarray) -> list[Box]:
    joined = cv2.morphologyEx(drawn.view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, 9), np.uint8))
    boxes = [Box(*map(int, row[:4])) for row in cv2.connectedComponentsWithStats(joined)[2][1:]]
    rows, columns = drawn.shape
    found = [
        box
        for box in boxes
        if box.width > max(NARROWEST * columns, 2 * box.height) and LOWEST < box.height < TALLEST * rows
    ]
    return sorted(found, key=lambda box: -box.width)
