"""Text that shows for only part of a clip, down to one frame, and the frames in which it does.

Blanking a place in every frame costs tissue, so only plain text is blanked. Leaving a frame out of an export costs
none, so that is done to any frame that may hold a name, however faint. Over time, the sharpness of text is a boxcar,
where a valve's rises, falls and comes again. So a place is suspect by

    score + ABRUPT_WEIGHT · (sharpness while it shows − just before and after) − RECURRING_WEIGHT · most at other times
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from scipy.ndimage import find_objects

from RespiratoryGatingLib.methods.sector.sharpness import CELL_HEIGHT, CELL_WIDTH, Sharpness, Window

# Each window, with the score that counts as 1: about one real frame in a hundred reaches it.
WINDOWS = {
    Window(width=3, height=3, beside=4): 0.9,  # a letter
    Window(width=7, height=3, beside=4): 0.55,  # a word
    Window(width=11, height=2, beside=4): 0.46,  # a line of small type
    Window(width=13, height=5, beside=7): 0.35,  # large type
}
CANDIDATE = 0.8  # the score from which a place is followed over time
OUTLINE = 0.7  # of the score, down to which it reaches
PLAIN = 2.0  # the score from which it is text for certain. Tissue and valves reached 1.5
SUSPECT = 1.38
ABRUPT_WEIGHT = 1.5
RECURRING_WEIGHT = 0.7
LEAST_ABRUPT = 0.7  # of its sharpness, which it must gain and lose between two frames
SWITCHED = 0.6  # of its peak, likewise, at one end. A wire in a water bath is as sharp as ink, but fades in
MOVING = 0.85  # of the switching at its ends, which a leaflet keeps up for as long as it shows
AS_SHARP = 0.8  # of its sharpness: what is not plain, and comes again so, is a valve
USUAL_PERCENTILE = 35  # over time, of each frame's highest score
MOST_USUAL = 0.8  # in a clip so noisy that this is passed, the scores are scaled down to it
NOISIEST = 1.5  # and by no more than this, or a label that is dragged about in every frame would pass for noise
FEWEST_FRAMES = 8  # to tell faint text from what is usual
STILL_SHOWN = 0.45  # of the text's sharpness, which the frames before and after must keep to count as showing it
STILL_SHOWN_RANGE = (0.08, 0.2)  # of that sharpness: above noise, and below what faint text has
REACH = 64  # frames to either side, through which text is followed from each frame that it is found in
LONGEST_BRIEF = 12  # frames
SAME_RUN = 0.7  # the overlap from which two runs of frames are examined as one
MOST_LEFT_OUT = 1 / 3  # of the frames; text that shows in more is blanked instead, from side to side
WORD_GAP = 7  # cells
ROOM = 2  # cells round the text, for its tails and a codec's ringing


@dataclass(frozen=True)
class _Sighting:
    frame: int
    frames: range  # round that, in which it shows
    rows: slice  # pixels
    columns: slice
    is_plain: bool
    is_switched: bool  # on or off between two frames


def passing_text(
    sharpness: Sharpness, text_in: Callable[[range], np.ndarray], shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of rectangles to blank, of this (rows, columns) `shape`; and a (frames,) one of those to leave out.

    text_in: a mask of the text that lasts through some frames, by its shape and persistence. What fades in, stays
    for long or comes with a cut may be a new scene: a probe put back, or another depth. So it must pass that test too.
    """
    text_in = cache(text_in)
    cuts = sharpness.cuts()
    blank = np.zeros(shape, bool)
    for frame in cuts:
        blank |= text_in(range(frame, frame + 1))
    brief = []
    lasting: list[range] = []
    for each in _sightings(sharpness):
        if len(each.frames) <= LONGEST_BRIEF and each.is_switched:
            is_new_scene = each.frames[0] in cuts or each.frames[-1] in cuts
            brief.append(replace(each, is_plain=False) if is_new_scene else each)
            continue
        if each.is_plain:  # it may be on the move
            blank[each.rows] |= text_in(range(each.frame, each.frame + 1))[each.rows]
        if len(each.frames) <= LONGEST_BRIEF:
            continue
        frames = next((run for run in lasting if _overlap(run, each.frames) > SAME_RUN), each.frames)
        lasting += [frames] * (frames not in lasting)
        blank[each.rows] |= text_in(frames)[each.rows]

    is_crowded = len({frame for each in brief for frame in each.frames}) > MOST_LEFT_OUT * sharpness.count
    suspect = np.zeros(sharpness.count, bool)
    for each in brief:
        if each.is_plain and is_crowded:
            blank[each.rows] = True
        else:
            blank[each.rows, each.columns] |= each.is_plain
            suspect[each.frames] = True  # even so: the line may go on where it is of the tissue's very grey
    return blank, suspect


def _overlap(first: range, second: range) -> float:
    """The Jaccard index."""
    return len(set(first) & set(second)) / len({*first, *second})


def _sightings(sharpness: Sharpness) -> Iterator[_Sighting]:
    scorers = [(sharpness.scorer(window), level) for window, level in WINDOWS.items()]

    def score_of(frame: int) -> np.ndarray:
        return np.asarray(np.max([score(frame) / level for score, level in scorers], 0))

    highest = np.array([score_of(frame).max() for frame in range(sharpness.count)])
    noise = np.clip(np.percentile(highest, USUAL_PERCENTILE, method="lower") / MOST_USUAL, 1, NOISIEST)
    for frame in np.flatnonzero(highest > CANDIDATE * noise).tolist():
        score = score_of(frame) / noise
        for patch in _lines(score > OUTLINE):
            peak = score[patch].max()
            if peak < (CANDIDATE if sharpness.count >= FEWEST_FRAMES else PLAIN):
                continue
            around = range(max(0, frame - REACH), min(sharpness.count, frame + REACH + 1))
            course, switching = sharpness.course(around, patch, score[patch] > OUTLINE * peak)
            shown = _boxcar(course, frame - around.start)
            is_faint_text = peak + _like_text(course, shown) > SUSPECT and not _moves(course, switching, shown)
            if peak > PLAIN or is_faint_text:
                steps = np.diff(course[max(0, shown.start - 1) : shown.stop + 1])
                is_switched = np.abs(steps).max() > SWITCHED * course[shown].max()
                yield _Sighting(frame, around[shown], *_with_room(patch), bool(peak > PLAIN), bool(is_switched))


def _lines(cells: np.ndarray) -> list[tuple[slice, slice]]:
    """The patch round each line of text in a (cells down, cells across) mask."""
    joined = cv2.morphologyEx(cells.view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, WORD_GAP), np.uint8))
    return list(find_objects(cv2.connectedComponents(joined)[1]))


def _with_room(patch: tuple[slice, slice]) -> tuple[slice, slice]:
    """Rows and columns of pixels, round a patch of cells."""
    rows, columns = (
        slice(size * max(0, cells.start - ROOM), size * (cells.stop + ROOM))
        for cells, size in zip(patch, (CELL_HEIGHT, CELL_WIDTH), strict=True)
    )
    return rows, columns


def _boxcar(course: np.ndarray, peak: int) -> slice:
    """The frames round `peak` in which a (frames,) sharpness stays up: change points, by cumulative sums."""
    excess = course - np.clip(STILL_SHOWN * course[peak], *STILL_SHOWN_RANGE)
    earlier = int(np.cumsum(np.r_[0, excess[:peak][::-1]]).argmax())
    later = int(np.cumsum(np.r_[0, excess[peak + 1 :]]).argmax())
    return slice(peak - earlier, peak + later + 1)


def _like_text(course: np.ndarray, shown: slice) -> float:
    """What a (frames,) sharpness adds to the score by coming and going at once, and only once."""
    adjacent = [course[frame] for frame in (shown.start - 1, shown.stop) if 0 <= frame < len(course)]
    height = course[shown].mean()
    abruptness = height - np.mean(adjacent or [0])
    recurring = np.r_[course[: max(0, shown.start - 1)], course[shown.stop + 1 :], 0].max()
    if recurring > AS_SHARP * height or abruptness < LEAST_ABRUPT * height:
        return -np.inf
    return float(ABRUPT_WEIGHT * abruptness - RECURRING_WEIGHT * recurring)


def _moves(course: np.ndarray, switching: np.ndarray, shown: slice) -> bool:
    """Whether it changes from each of its frames to the next as much as it does in coming and going."""
    heights = np.sort(course[shown])
    ends = [switching[step] for step in (shown.start - 1, shown.stop - 1) if 0 <= step < len(switching)]
    if len(heights) < 2 or heights[-2] < heights[-1] / 2 or not ends:  # it shows in one frame, or in all
        return False
    return bool(switching[shown.start : shown.stop - 1].min() > MOVING * np.mean(ends))
