"""From the network's log-odds of text to rectangles that are blanked, and frames that are left out.

A line of text is a patch of likely cells, and its evidence is Σ (log-odds − LIKELY) over them: a cluster mass. Tissue
can look like a letter or two, but it comes and goes gradually, where text is switched on. So text that is too faint to
make a line still shows as a flash in the pooled log-odds P, at its first and its last frame t:

    P(t) + RISE_WEIGHT · (P(t) − min(P(t − 1), P(t + 1))) > FLASH

A line is blanked by a whole rectangle, so that no outline of a letter is left. Log-odds are (cells down, cells across);
frames come first.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import find_objects

from RespiratoryGatingLib.methods.frames import spread_out
from RespiratoryGatingLib.methods.sector.network import CELL

WORD = (3, 1)  # cells across and down, over which log-odds are pooled
LIKELY = -1.0  # log-odds, down to which a line is followed
LEAST_PEAK = 0.8  # log-odds
PLAIN = 120.0  # evidence, from which a line is blanked
SUSPECT = 60.0  # from which its frames are left out
FAINT = 20.0  # from which they are if it is switched on or off
SWITCH = 4.0  # log-odds, from one frame to the next
SWITCH_REACH = 9  # frames to either side
SQUARE = (3, 3)  # cells, over which a flash is pooled: it may run in any direction
RISE_WEIGHT = 0.5
FLASH = 1.5  # log-odds
UNRIVALLED = 2.5  # log-odds above its place at all other times; a valve flashes in every beat
WHOLE_LETTER = 5.5  # log-odds, from which what is as narrow as a letter is one: no vessel, and no part of a word
WORD_GAP = 7  # cells
SHORTEST_WORD = 2  # of its heights
LINE_ENDS = 4  # of its heights, to either side: the last letters may lie on their own grey
SLANTED = 5  # cells; what is so tall, and no wider than a word, may run in any direction
SLANTED_ENDS = 2  # of its heights, all round
HALO = 14  # pixels, by which a patch is taller than its letters, and longer at each end
SHORTEST_LETTER = 10  # pixels
TALLEST_LETTER = 48  # pixels; what is taller is several lines
ROOM = 2  # pixels round any line, for tails and a codec's ringing
MOSTLY = 0.75  # of its cells, in the sector
LABEL_INSIDE = 0.5  # of its cells, under which a line is a label on the rim
BEYOND = 5  # cells, through which a line is followed out of the sector
REACH = 64  # frames to either side, through which a line is followed
CLEAR_PERCENTILE = 20  # of those frames' log-odds: the place without text
STILL_SHOWN = 2.5  # log-odds above that, which a frame must keep to count as showing the line
USUAL_FRAMES = 48
MOST_LEFT_OUT = 1 / 3  # of the frames; text that shows in more is blanked instead, if that loses less


@dataclass(frozen=True)
class _Line:
    patch: tuple[slice, slice]  # cells
    cells: np.ndarray  # a mask of its own within that
    peak: float  # log-odds
    evidence: float
    inside: float  # the share of its cells that lie in the sector

    @classmethod
    def of(cls, patch: tuple[slice, slice], cells: np.ndarray, pooled: np.ndarray, share: np.ndarray) -> "_Line":
        """pooled: log-odds. share: how much of each cell the sector covers."""
        values = pooled[patch][cells]
        return cls(patch, cells, values.max(), np.sum(values - LIKELY), share[patch][cells].mean())

    @property
    def is_plain(self) -> bool:
        return self.evidence > PLAIN or self.peak > WHOLE_LETTER

    @property
    def is_label(self) -> bool:
        """On the rim, as a depth scale's figures and a maker's logo are."""
        return self.inside < LABEL_INSIDE

    def cover(self, blank: np.ndarray) -> None:
        """Sets its pixels in a (rows, columns) mask."""
        rows, columns = self.patch
        if self.is_label:  # a rectangle would cut a corner off the fan
            place = blank[CELL * rows.start : CELL * rows.stop, CELL * columns.start : CELL * columns.stop]
            place |= np.kron(self.cells, np.ones((CELL, CELL), bool))[: place.shape[0], : place.shape[1]]
            return
        height = int(np.clip(CELL * len(self.cells) - HALO, SHORTEST_LETTER, TALLEST_LETTER))
        width = CELL * self.cells.shape[1] - 2 * HALO
        is_word = width > SHORTEST_WORD * height
        is_fragment = self.peak < WHOLE_LETTER and self.inside > MOSTLY
        upwards = ROOM + (is_word or is_fragment) * height // 4
        sideways = upwards + (is_word or is_fragment) * LINE_ENDS * height
        if not is_word and len(self.cells) >= SLANTED and self.inside > MOSTLY:
            upwards = sideways = max(sideways, SLANTED_ENDS * height)
        top = max(0, CELL * rows.start - upwards)
        left = max(0, CELL * columns.start - sideways)
        blank[top : CELL * rows.stop + upwards, left : CELL * columns.stop + sideways] = True


def steady_text(log_odds: np.ndarray, sector: np.ndarray, lone_letters: bool = True) -> np.ndarray:
    """A mask to blank, (rows, columns) as the `sector` is, from one picture of the whole clip."""
    blank = np.zeros_like(sector)
    for line in _lines(cv2.blur(log_odds, WORD), _share_of_cells(sector)):
        is_suspect = line.evidence > SUSPECT and line.inside > MOSTLY  # and in too many frames to leave them out
        if (line.is_plain or is_suspect) if lone_letters else line.evidence > PLAIN:
            line.cover(blank)
    return blank


def passing_text(log_odds: np.ndarray, sector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask to blank, (rows, columns) as the `sector` is; and a (frames,) one of those to leave out."""
    blank = steady_text(_usual(log_odds), sector)
    suspect = np.zeros(len(log_odds), bool)
    doubtful = np.zeros_like(blank)
    for frame, line in _passing_lines(log_odds, sector):
        if line.is_plain or line.evidence > SUSPECT or _is_switched(log_odds, frame, line):
            line.cover(blank if line.is_plain else doubtful)
            suspect[_frames_shown(log_odds, frame, line)] = True  # even if blanked: it may go on unseen
    for frame, line in _flashes(log_odds, sector & ~blank):
        line.cover(doubtful)
        suspect[_frames_shown(log_odds, frame, line)] = True
    if suspect.mean() > MOST_LEFT_OUT and doubtful[sector].mean() <= suspect.mean():
        return blank | doubtful, np.zeros_like(suspect)
    return blank, suspect


def hints_of_text(log_odds: np.ndarray, sector: np.ndarray) -> np.ndarray:
    """(frames,): a mask of those in which a line that is not always there shows, however faintly."""
    found = [*_passing_lines(log_odds, sector), *_flashes(log_odds, sector)]
    return np.isin(np.arange(len(log_odds)), [frame for frame, _line in found])


def _usual(log_odds: np.ndarray) -> np.ndarray:
    return np.asarray(np.median(log_odds[spread_out(len(log_odds), USUAL_FRAMES)], 0))


def _passing_lines(log_odds: np.ndarray, sector: np.ndarray) -> Iterator[tuple[int, _Line]]:
    """With their frames."""
    usual = _usual(log_odds)
    share = _share_of_cells(sector)
    is_blanked = _share_of_cells(steady_text(usual, sector)) > 0
    is_steady = is_blanked & (cv2.dilate(usual, np.ones((3, 3), np.uint8)) > LIKELY)
    for frame, each in enumerate(log_odds):
        pooled = cv2.blur(each, WORD)
        pooled[is_steady] = LIKELY
        for line in _lines(pooled, share):
            if line.is_label and not line.is_plain and usual[line.patch][line.cells].max() > LIKELY:
                continue  # the scanner's own, which flickers round the limits
            yield frame, line


def _flashes(log_odds: np.ndarray, sector: np.ndarray) -> Iterator[tuple[int, _Line]]:
    """With their frames. What is always there, such as a logo, is no part of one."""
    share = _share_of_cells(sector)
    is_free = (share > 0) & (cv2.blur(_usual(log_odds), SQUARE) < LIKELY)
    pooled = np.array([cv2.blur(each, SQUARE) for each in log_odds])
    for frame, each in enumerate(pooled):
        rise = each - pooled[max(0, frame - 1) : frame + 2].min(0)
        score = each + RISE_WEIGHT * rise
        flashing = is_free & (score > FLASH)
        if not flashing.any():
            continue
        labels = cv2.connectedComponents(cv2.dilate(flashing.view(np.uint8), np.ones(SQUARE, np.uint8)))[1]
        for label, patch in enumerate(find_objects(labels), 1):
            cells = labels[patch] == label
            course = pooled[:, *patch][:, cells].max(1)
            elsewhen = np.abs(np.arange(len(course)) - frame) > SWITCH_REACH
            if course[frame] - course[elsewhen].max(initial=-np.inf) > UNRIVALLED:
                yield frame, _Line.of(patch, cells, each, share)


def _share_of_cells(mask: np.ndarray) -> np.ndarray:
    """(cells down, cells across): how much of each a (rows, columns) mask covers."""
    rows, columns = mask.shape
    whole_cells = np.pad(mask, ((0, -rows % CELL), (0, -columns % CELL)), "edge").astype(np.float32)
    return cv2.resize(whole_cells, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)


def _lines(pooled: np.ndarray, share: np.ndarray) -> Iterator[_Line]:
    """Those that touch the sector, of which each cell holds that `share`."""
    near = cv2.dilate(share, np.ones((1, 2 * BEYOND + 1), np.uint8)) > 0
    if pooled[near].max(initial=LIKELY) <= LEAST_PEAK:
        return
    likely = near & (pooled > LIKELY)
    labels = cv2.connectedComponents(cv2.dilate(likely.view(np.uint8), np.ones((1, WORD_GAP), np.uint8)))[1] * likely
    for label, patch in enumerate(find_objects(labels), 1):
        line = _Line.of(patch, labels[patch] == label, pooled, share)
        if line.peak > LEAST_PEAK and line.evidence > FAINT and line.inside > 0:
            yield line


def _is_switched(log_odds: np.ndarray, frame: int, line: _Line) -> bool:
    patches = log_odds[max(0, frame - SWITCH_REACH) : frame + SWITCH_REACH + 1, *line.patch]
    return bool(np.abs(np.diff(patches[:, line.cells].mean(1))).max(initial=0) > SWITCH)


def _frames_shown(log_odds: np.ndarray, frame: int, line: _Line) -> slice:
    """Those round `frame` in which the line's log-odds stay up, and one more: change points, by cumulative sums."""
    first = max(0, frame - REACH)
    patches = log_odds[first : frame + REACH + 1, *line.patch]
    peak = frame - first
    course = patches[:, line.cells].mean(1)
    clear = np.percentile(course, CLEAR_PERCENTILE)
    excess = np.minimum(course - clear - STILL_SHOWN, STILL_SHOWN)
    earlier = int(np.cumsum(np.r_[0, excess[:peak][::-1]]).argmax())
    later = int(np.cumsum(np.r_[0, excess[peak + 1 :]]).argmax())
    return slice(max(0, frame - earlier - 1), frame + later + 2)
