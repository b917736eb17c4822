"""The imaging sector, told from the text and graphics that scanners burn in.

Echoes fill areas and change, where graphics are thin or stand still: morphological openings part the two. Text over
the echoes is then found by its shape (`lettering`), its persistence, or its sudden coming (`passing`).
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.methods.masks import convex_hull
from RespiratoryGatingLib.methods.colour import VIVID, b_mode
from RespiratoryGatingLib.methods.frames import Box, Frames, grey, spread_out
from RespiratoryGatingLib.methods.sector import dither, sharpness
from RespiratoryGatingLib.methods.sector.fan import eroded, near_field, scanned_shape
from RespiratoryGatingLib.methods.sector.lettering import lettering
from RespiratoryGatingLib.methods.sector.passing import passing_text
from RespiratoryGatingLib.methods.sector.persistence import interior, moments, persistent_ink
from RespiratoryGatingLib.methods.sector.strips import fine_lines, traces_over
from RespiratoryGatingLib.methods.sector.strokes import boxes_round_writing

SAMPLES = 64
FEW = 8  # frames, in which an echo need not have taken a third value
FULL_SAMPLES = 32
THIN = 0.012  # of the picture's side: wider than a trace or its cursor
NOISE = 3  # grey levels of 255
BRIGHT = 64
FAINT_COLOUR = 20  # grey levels, from a pixel's grey down to its weakest channel
TRACES_BELOW = 0.85  # of the rows, where an ECG lies
WHITE_INK = 160  # grey levels of 255
COLOUR_EDGE = 9  # pixels across, round each coloured one: codecs keep colour at half size
LEAST_CHANGE = 0.015  # of the stack's range
NEAR_EXTREME = 0.1  # of a pixel's own range
LIT = 0.25  # of the stack's range
OFTEN = 0.1  # of the frames
BLACK = 0.02  # of the widest range
WATER_BATH = 0.8  # of the sector is black in one
LEAST_BACKGROUND = 0.05  # of the dark pixels, which share the screen's grey
MOSTLY = 0.8  # of an area
LEAST_MAIN_AREA = 0.1  # of the largest
LEAST_RANGE = 1e-30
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


@dataclass(frozen=True)
class Screening:
    """What may be shown of a clip."""

    sector: np.ndarray  # (rows, columns): a mask of the echoes, less any text over them
    suspect: np.ndarray  # (frames,): a mask of those that may show text even so, and that no export takes

    def stand_in(self, frame: int) -> int:
        """The nearest frame that is not suspect."""
        if not self.suspect[frame]:
            return frame
        clean = np.flatnonzero(~self.suspect)
        return int(clean[np.abs(clean - frame).argmin()])


def full_size_sector(frames: Frames, box: Box, modality: str = "") -> np.ndarray:
    """The (rows, columns) sector of `screen`, for work that exports no frame."""
    return screen(frames, box, modality).sector


def screen(frames: Frames, box: Box, modality: str = "", shown: int | None = None) -> Screening:
    """The sector within `box`, and the text over it. MR has neither.

    If only the frame `shown` is to be exported whole, brief text is sought only round it, and the rest are suspect.
    """
    mask = np.zeros(frames[0].shape[:2], bool)
    if modality == "MR":
        return Screening(~mask, np.zeros(len(frames), bool))
    searched = _round_about(shown, len(frames))
    pictures = _Pictures(frames, box, searched)
    sector = _scanned(pictures.sample, pictures.is_dithered)
    steady = _steady_text(pictures, sector)
    sector &= ~_traces(pictures, sector)
    suspect = np.ones(len(frames), bool)
    # Brief text can show in part as steady text. So it is sought there too, where the rest of it can be seen whole.
    brief, suspect[searched] = _brief_text(pictures, sector)
    mask[box.slices] = sector & ~steady & ~brief
    if not mask.any() or suspect.all():
        raise InputError(_("The frames show text, but no echoes. Choose a clip of B-mode images."))
    return Screening(mask, suspect)


class _Pictures:
    """The `box` of the frames, from 0 to 255 whatever their type and gain. An index counts the `searched` ones."""

    def __init__(self, frames: Frames, box: Box, searched: range) -> None:
        self.searched = [frames[index] for index in searched]
        self.box = box
        self.sampled = [frames[index] for index in spread_out(len(frames), FULL_SAMPLES)]
        sample = [grey(frame[box.slices]) for frame in self.sampled]
        self.low = min(float(frame.min()) for frame in sample)
        self.gain = 255 / max(max(float(frame.max()) for frame in sample) - self.low, LEAST_RANGE)
        self.is_dithered = dither.is_dithered(sample[len(sample) // 2])
        self.sample = list(map(self._in_bytes, sample))
        self.has_colour = frames[0].ndim == 3 and frames[0].shape[2] >= 3

    def _in_bytes(self, picture: np.ndarray) -> np.ndarray:
        if picture.dtype != np.uint8 or self.gain != 1:
            picture = cv2.convertScaleAbs(picture, alpha=self.gain, beta=-self.low * self.gain)
        return dither.without_dither(picture) if self.is_dithered else picture

    def grey(self, index: int) -> np.ndarray:
        return self._in_bytes(grey(self.searched[index][self.box.slices]))

    def white(self, index: int) -> np.ndarray:
        return self._in_bytes(b_mode(self.searched[index][self.box.slices]))

    @cached_property
    def colour_box(self) -> np.ndarray:
        """A mask round the colour that shows in most frames: the outline of a Doppler box."""
        times = sum((self.chroma(frame) > VIVID / 2).view(np.uint8) for frame in self.sampled)
        return _morph(np.asarray(times > len(self.sampled) / 2), cv2.MORPH_DILATE, 3)

    def vivid(self, index: int) -> np.ndarray:
        """A mask of the colour in a frame, and of the edges that it makes."""
        return _morph(self.chroma(self.searched[index]) > VIVID / 2, cv2.MORPH_DILATE, COLOUR_EDGE)

    def chroma(self, frame: np.ndarray) -> np.ndarray:
        picture = frame[self.box.slices]
        return cv2.subtract(self._in_bytes(grey(picture)), self._in_bytes(b_mode(picture)))


def _round_about(shown: int | None, count: int) -> range:
    """The frames that are searched for brief text."""
    if shown is None or count <= FULL_SAMPLES:
        return range(count)
    first = min(max(shown - FULL_SAMPLES // 2, 0), count - FULL_SAMPLES)
    return range(first, first + FULL_SAMPLES)


def _steady_text(pictures: _Pictures, sector: np.ndarray) -> np.ndarray:
    """A mask of the text that lasts through the clip."""
    drawn = _lasting_text(pictures.sample, sector, pictures.is_dithered)
    if pictures.has_colour:  # coloured text may be as light as the tissue under it
        drawn |= lettering(reduce(cv2.min, map(pictures.chroma, pictures.sampled)), sector, FAINT_COLOUR)
    return drawn


def _traces(pictures: _Pictures, sector: np.ndarray) -> np.ndarray:
    black = _background(reduce(cv2.max, pictures.sample))
    return traces_over(pictures.sample, pictures.grey, len(pictures.searched), sector, black)


def _lasting_text(sample: list[np.ndarray], sector: np.ndarray, is_dithered: bool) -> np.ndarray:
    """A mask of the text in all of some grey frames. Each test finds what the other cannot."""
    drawn = lettering(moments(sample)[0], sector)
    if len(sample) > 1 and (inside := interior(sample, sector)).any():
        drawn |= boxes_round_writing(persistent_ink(sample, inside, dither.LEFT_OVER * is_dithered))
    return drawn


def _brief_text(pictures: _Pictures, sector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the text that comes and goes, and a (searched frames,) one of those that may show more of it."""
    count = len(pictures.searched)
    inside = eroded(sector, 1)
    if count < 2 or min(inside.shape) < 2 * sharpness.CELL_WIDTH or not inside.any():
        return np.zeros_like(sector), np.zeros(count, bool)
    noise = dither.NOISE if pictures.is_dithered else sharpness.NOISE
    ignored = pictures.vivid if pictures.has_colour else None  # colour Doppler comes and goes as sharply as ink
    evidence = sharpness.Sharpness(pictures.white, count, inside, noise, ignored)

    def text_in(frames: range) -> np.ndarray:
        indices = [frames[index] for index in spread_out(len(frames), FULL_SAMPLES)]
        sample = [pictures.white(index) * (~ignored(index) if ignored else True) for index in indices]
        return _lasting_text(sample, sector, pictures.is_dithered)

    blank, suspect = passing_text(evidence, text_in, sector.shape)
    if pictures.has_colour:
        for index in range(count):
            blank |= _lettering_in_colour(pictures, index, sector)
    return blank, suspect


def _lettering_in_colour(pictures: _Pictures, index: int, sector: np.ndarray) -> np.ndarray:
    """A mask of the rows of letters in one frame that are coloured, or white over Doppler's colours."""
    chroma = pictures.chroma(pictures.searched[index]) * (sector & ~pictures.colour_box)
    jets = _morph(_morph(chroma > VIVID / 2, cv2.MORPH_OPEN, COLOUR_EDGE), cv2.MORPH_DILATE, 2 * COLOUR_EDGE + 1)
    white_over_jets = jets & (chroma < VIVID / 2) & (pictures.white(index) > WHITE_INK)
    return lettering(np.where(jets, np.uint8(255) * white_over_jets, chroma), sector)


def _scanned(sample: list[np.ndarray], is_dithered: bool) -> np.ndarray:
    """The fan or rectangle round the echoes. They fill areas in each frame, where text and traces are thin."""
    side = np.sqrt(sample[0].size)
    line = max(3, round(THIN * side)) | 1
    highest = reduce(cv2.max, sample)
    black = _background(highest)
    changes = highest - reduce(cv2.min, sample) > NOISE
    if is_dithered:
        graphics = _morph(fine_lines(cv2.convertScaleAbs(moments(sample)[0])), cv2.MORPH_DILATE, line + dither.CELL)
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


def _background(highest: np.ndarray) -> int:
    """The grey of the screen around the sector, which need not be black."""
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
