"""From evidence of ink to whole rectangles round the writing, so that no outline of a letter is left.

Depth marks, an M-mode cursor and a Doppler box are ink too, but name nobody. They stay, and so does the tissue by them.
"""

from dataclasses import dataclass

import cv2
import numpy as np

WINDOW = (15, 11)  # pixels across and down: two small letters
SHORTEST_LINE = 0.14  # of the picture's side, or 40 pixels: taller than any letter
STEEP = 0.6  # of that length, which a line must rise by not to be a row of letters
LINE_WIDTH = 7  # pixels, with a codec's ringing
FAINTEST_STROKE = 1.2  # of the level of ink
RINGING = 0.2  # of the strongest stroke
SHORTEST_LETTER = 7  # pixels, after smoothing; a depth mark is a dot
LONE = 1.2  # of the level, for a patch as small as one letter
MOVING = 0.6  # a lone letter's variance over that round it, at most, for each unit of its score
FEWEST_PIXELS = 14
LONGEST_LETTER = 34  # pixels; a longer stroke that runs one way is a curve
CURVE_COHERENCE = 0.72
TICK_COHERENCE = 0.82  # of a short line on its own
LIKELY = 0.56  # of the level of ink, which will do in a line that is certain
PLAIN_IN_WORD = 1.5  # of that level
SHORTEST_WORD = 18  # pixels
FEWEST_COLUMNS = 10  # with ink, in a word; a tick has fewer
SMALLEST_PATCH = 10  # pixels across, round ink that may be part of a word
LEAST_ENERGY = 1e-6
LINE_ENDS = 4  # its heights, to either side: the last letters may lie on the sector's rim, or on their own grey
WORD_GAP = 2  # heights of the line


@dataclass(frozen=True)
class Evidence:
    """Each array is (rows, columns). 1 is the level from which detail is ink."""

    score: np.ndarray  # pooled over the window
    strokes: np.ndarray  # of each pixel
    trust: np.ndarray  # 0 to 1: the share of `strokes` that still tissue does not explain
    inside: np.ndarray  # a mask of where the score was taken
    picture: np.ndarray  # bytes, in which the ink shows
    variance: np.ndarray  # over time, in grey levels²


def pooled(values: np.ndarray) -> np.ndarray:
    """The mean over the window of (rows, columns) values that are not negative."""
    return np.asarray(np.maximum(cv2.blur(values, WINDOW), 0))


def long_lines(ink: np.ndarray) -> np.ndarray:
    """A mask round the long, steep, straight lines in a (rows, columns) mask, by the probabilistic Hough transform."""
    shortest = max(40, SHORTEST_LINE * np.sqrt(ink.size))
    found = cv2.HoughLinesP(ink.view(np.uint8), 1, np.pi / 180, int(shortest / 2), None, shortest, 3)
    drawn = np.zeros(ink.shape, np.uint8)
    for left, top, right, bottom in [] if found is None else found.reshape(-1, 4).tolist():
        if abs(bottom - top) > STEEP * shortest:
            cv2.line(drawn, (left, top), (right, bottom), 1, LINE_WIDTH)
    return drawn.view(bool)


def boxes_round_writing(evidence: Evidence) -> np.ndarray:
    """A (rows, columns) mask: rectangles round each letter or line, and each faint word with plain ink in it."""
    return np.asarray(_boxes(evidence, 1, 1) | _boxes(evidence, LIKELY, PLAIN_IN_WORD))


def _boxes(evidence: Evidence, level: float, least_peak: float) -> np.ndarray:
    """Round the patches whose score passes `level`, and somewhere `least_peak`. Under a level of 1, only words."""
    blank = np.zeros_like(evidence.inside)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats((evidence.score > level).view(np.uint8))
    for label in range(1, count):
        left, top, width, height = boxes[label, :4]
        patch = np.s_[top : top + height, left : left + width]
        highest = evidence.score[patch][labels[patch] == label].max()
        if highest < least_peak or (level < 1 and width < max(height, SHORTEST_WORD)):
            continue
        strokes = evidence.strokes[patch] * (evidence.inside[patch] & (labels[patch] == label))
        ink = strokes > max(FAINTEST_STROKE, RINGING * strokes.max())
        is_lone_letter = highest > LONE and not _moves(ink, evidence.variance[patch], MOVING * highest)
        is_sure = ink.any(0).sum() >= FEWEST_COLUMNS if level < 1 else width > 2 * WINDOW[0] or is_lone_letter
        is_mark = width < SMALLEST_PATCH  # so it is not followed along the row
        if is_sure and _is_writing(ink, evidence.picture[patch]):
            ink_left, ink_top, width, height = cv2.boundingRect(ink.view(np.uint8))
            blank[_whole_line(evidence, left + ink_left, top + ink_top, width, height, is_mark)] = True
    return blank


def _moves(ink: np.ndarray, variance: np.ndarray, most: float) -> bool:
    """Ink hides the tissue's change. A small, sharp vessel that rests between breaths persists too, but does not."""
    return bool(ink.any() and not ink.all() and np.median(variance[ink]) > most * np.median(variance[~ink]))


def _is_writing(ink: np.ndarray, picture: np.ndarray) -> bool:
    width, height = cv2.boundingRect(ink.view(np.uint8))[2:]
    if ink.sum() < FEWEST_PIXELS or height < SHORTEST_LETTER - 2 * (width > WINDOW[0]):
        return False
    if width <= LINE_WIDTH and height > 2 * width:
        return False
    is_thin = width <= LINE_WIDTH or height <= LINE_WIDTH + 1  # a tick, or the top of a Doppler box
    if is_thin and _coherence(picture, ink) > TICK_COHERENCE:
        return False
    return max(width, height) <= LONGEST_LETTER or _coherence(picture, ink) < CURVE_COHERENCE


def _coherence(picture: np.ndarray, ink: np.ndarray) -> float:
    """(λ₁ − λ₂) / (λ₁ + λ₂) of the structure tensor round the ink: near 1 on a curve, and low on letters."""
    values = picture.astype(np.float32)
    detail = cv2.GaussianBlur(values, (0, 0), 1) - cv2.GaussianBlur(values, (0, 0), 2)
    across = cv2.Scharr(detail, -1, 1, 0)
    down = cv2.Scharr(detail, -1, 0, 1)
    xx, xy, yy = (cv2.blur(product, WINDOW)[ink] for product in (across**2, across * down, down**2))
    return float(np.hypot(xx - yy, 2 * xy).sum() / (np.sum(xx + yy) + LEAST_ENERGY))


def _whole_line(evidence: Evidence, left: int, top: int, width: int, height: int, is_mark: bool) -> tuple[slice, slice]:
    """Ink that is certain, followed both ways through fainter ink, with room for bars, tails and ringing."""
    rows = slice(top, top + height)
    power = np.mean((evidence.strokes[rows] * evidence.trust[rows]) ** 2, 0, keepdims=True)
    gap = WORD_GAP * max(height, 8) | 1
    likely = (cv2.blur(np.minimum(power, 1), (gap, 1)) > LIKELY**2).view(np.uint8)
    likely[0, left : left + width] = 1
    words = cv2.connectedComponents(cv2.morphologyEx(likely, cv2.MORPH_CLOSE, np.ones((1, gap), np.uint8)))[1][0]
    columns = np.flatnonzero(words == words[left])
    if not is_mark and (np.ptp(columns) > 2 * gap or width > gap):
        left = columns[0]
        width = len(columns)
        sideways = 3 + LINE_ENDS * height
        upwards = 5 + min(height, LONGEST_LETTER) // 3
    else:
        sideways = 4 + height // 3
        upwards = 4 + height // 5
    return slice(max(0, top - upwards), top + height + upwards), slice(max(0, left - sideways), left + width + sideways)
