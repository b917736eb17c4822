"""What an export may show of a clip: the sector, less the text over it, in the frames that show no other text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np
from scipy.ndimage import binary_dilation

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.parallel import chunks, map_threads
from RespiratoryGatingLib.methods.colour import b_mode
from RespiratoryGatingLib.methods.frames import Box, Frames, grey, reduced, spread_out
from RespiratoryGatingLib.methods.sector import dither
from RespiratoryGatingLib.methods.sector.mask import background, scanned
from RespiratoryGatingLib.methods.sector.network import text_log_odds
from RespiratoryGatingLib.methods.sector.strips import traces_over
from RespiratoryGatingLib.methods.sector.text import hints_of_text, passing_text, steady_text

SAMPLES = 32
LEAST_RANGE = 1e-30
FAINT_COLOUR = 20  # grey levels, from a pixel's grey down to its weakest channel
CONTEXT = 32  # pixels round the sector, where the rest of a name can be seen
AT_ONCE = 8  # pictures
MEANS_DONE = 0.8  # of the progress

Channel = Callable[[np.ndarray], np.ndarray]  # from a frame to (rows, columns) of it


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


class Screen:
    """The `box` of some frames, from 0 to 255 whatever their type and gain. MR has no sector, and no text."""

    def __init__(self, frames: Frames, box: Box, modality: str = "") -> None:
        self._frames = frames
        self._box = box
        self._is_mr = modality == "MR"
        self._sampled = [frames[index][box.slices] for index in spread_out(len(frames), SAMPLES)]
        sample = list(map(grey, self._sampled))
        self._low = min(float(frame.min()) for frame in sample)
        self._gain = 255 / max(max(float(frame.max()) for frame in sample) - self._low, LEAST_RANGE)
        self._is_dithered = dither.is_dithered(sample[len(sample) // 2])

    @cached_property
    def sector(self) -> np.ndarray:
        """(rows, columns): the echoes, less the words that last. Before an export, `search` for the rest.

        Lone letters stay, since a target that is to be followed can look like one.
        """
        if self._is_mr:
            return np.ones(self._frames[0].shape[:2], bool)
        return self._without(steady_text(self._mean_log_odds, self._shrunk_echoes(1), lone_letters=False))

    def search(
        self, progress: Progress = SILENT, among: np.ndarray | None = None, reduction: float = 1, run: int = 1
    ) -> Screening:
        """For text that comes and goes.

        among: (n,), rising, the only frames to be exported. The others count as suspect.
        reduction: the frames are searched in pixels so many times as large.
        run: and first in means of so many, for speed. Still tissue can look like text there, so single frames decide.
        """
        among = np.arange(len(self._frames)) if among is None else among
        suspect = np.ones(len(self._frames), bool)
        if self._is_mr:
            return Screening(self.sector, ~suspect)
        echoes = self._shrunk_echoes(reduction)
        # Between frames that a video only repeats, all motion would look as if it were switched on.
        is_new = np.array(
            [True, *(not np.array_equal(self._frames[a], self._frames[b]) for a, b in pairwise(among.tolist()))]
        )
        new = among[is_new]
        log_odds = self._log_odds(new, reduction, run, progress if run == 1 else progress.part(0, MEANS_DONE))
        if run > 1:
            run_of = np.arange(len(new)) // run
            again = binary_dilation(hints_of_text(log_odds, echoes))[run_of]
            log_odds = log_odds[run_of]
            if again.any():
                log_odds[again] = self._log_odds(new[again], reduction, 1, progress.part(MEANS_DONE, 1))
        blank, left_out = passing_text(log_odds, echoes)
        suspect[among] = left_out[np.cumsum(is_new) - 1]
        return Screening(self._without(blank, steady_text(self._mean_log_odds, self._shrunk_echoes(1))), suspect)

    @cached_property
    def _echoes(self) -> np.ndarray:
        """A mask within the box: the fan or rectangle, less any ECG."""
        sample = [self._in_bytes(grey(frame)) for frame in self._sampled]
        shape = scanned(sample, self._is_dithered)

        def picture(index: int) -> np.ndarray:
            return self._in_bytes(grey(self._frames[index][self._box.slices]))

        return np.asarray(shape & ~traces_over(sample, picture, len(self._frames), shape, background(sample)))

    @cached_property
    def _round_echoes(self) -> tuple[slice, slice]:
        left, top, width, height = cv2.boundingRect(self._echoes.view(np.uint8))
        return np.s_[max(0, top - CONTEXT) : top + height + CONTEXT, max(0, left - CONTEXT) : left + width + CONTEXT]

    @cached_property
    def _mean_log_odds(self) -> np.ndarray:
        """(cells down, cells across), of text round the echoes in the mean of the clip."""
        crops = [frame[self._round_echoes] for frame in self._sampled]
        return np.asarray(np.max([text_log_odds([self._mean(crops, each)] * 3) for each in self._channels(crops)], 0))

    def _log_odds(self, among: np.ndarray, reduction: float, run: int, progress: Progress) -> np.ndarray:
        """(runs, cells down, cells across), of text round the echoes."""
        crops = [self._frames[index][self._box.slices][self._round_echoes] for index in among.tolist()]
        runs = [crops[part] for part in chunks(len(crops), run)]

        def log_odds_of(part: slice) -> np.ndarray:
            with_neighbours = [runs[index] for index in np.clip(range(part.start - 1, part.stop + 1), 0, len(runs) - 1)]
            found = []
            for channel in self._channels([frame for each in runs[part] for frame in each]):
                pictures = [_shrunk(self._mean(each, channel), reduction) for each in with_neighbours]
                found.append([text_log_odds(pictures[first : first + 3]) for first in range(len(pictures) - 2)])
            return np.asarray(np.max(found, 0))

        return np.concatenate(map_threads(log_odds_of, chunks(len(runs), AT_ONCE), progress))

    def _channels(self, frames: Frames) -> list[Channel]:
        """Coloured text may be as light as the tissue under it. Its weakest channel is darker then."""
        if frames[0].ndim == 2:
            return [grey]
        chroma = max(cv2.absdiff(grey(frame), b_mode(frame)).max() for frame in frames)
        return [grey, b_mode] if self._gain * chroma > FAINT_COLOUR else [grey]

    def _mean(self, frames: Frames, channel: Channel) -> np.ndarray:
        """(rows, columns) bytes. The gain comes last, or it would clip bright text that only one frame has."""
        pictures = list(map(channel, frames))
        return self._in_bytes(pictures[0] if len(pictures) == 1 else np.asarray(np.mean(pictures, 0, np.float32)))

    def _in_bytes(self, picture: np.ndarray) -> np.ndarray:
        if picture.dtype != np.uint8 or self._gain != 1:
            picture = cv2.convertScaleAbs(picture, alpha=self._gain, beta=-self._low * self._gain)
        return dither.without_dither(picture) if self._is_dithered else picture

    def _shrunk_echoes(self, reduction: float) -> np.ndarray:
        return np.asarray(_shrunk(self._echoes[self._round_echoes].view(np.uint8), reduction) > 0)

    def _without(self, *blanks: np.ndarray) -> np.ndarray:
        """(rows, columns): the echoes, less masks that are shaped as `_shrunk_echoes` are."""
        left = np.zeros(self._frames[0].shape[:2], bool)
        left[self._box.slices] = self._echoes
        part = left[self._box.slices][self._round_echoes]
        for blank in blanks:
            part &= cv2.resize(blank.view(np.uint8), part.shape[::-1], interpolation=cv2.INTER_NEAREST) == 0
        if not left.any():
            raise InputError(_("The frames show text, but no echoes. Choose a clip of B-mode images."))
        return left


def _shrunk(picture: np.ndarray, reduction: float) -> np.ndarray:
    rows, columns = np.ceil(np.divide(picture.shape, reduction)).astype(int).tolist()
    return reduced(picture, (columns, rows))
