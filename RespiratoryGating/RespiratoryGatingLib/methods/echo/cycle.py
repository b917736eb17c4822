"""From a clip of several beats to one cycle."""

from dataclasses import dataclass

import cv2
import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.parallel import map_threads, serial_blas
from OrganMotionLib.methods.phase import REJECTED
from RespiratoryGatingLib.figures import EchoFigures
from RespiratoryGatingLib.methods.echo import alignment, beats
from RespiratoryGatingLib.methods.echo.drift import measure_drift, measure_unrest, pixel_grid, undo_drift
from RespiratoryGatingLib.methods.embedding import locally_linear
from RespiratoryGatingLib.methods.frames import Box, grey, shrink
from RespiratoryGatingLib.methods.observation import FEWEST_FRAMES, Examination
from RespiratoryGatingLib.methods.recording import Link, Recording
from RespiratoryGatingLib.methods.sector import find_sector
from RespiratoryGatingLib.methods.texture import blur, unit_rows
from RespiratoryGatingLib.options import EchoOptions

PIXELS = 96 * 96
MOST_FRAMES = 5000
FEWEST_BEATS = 1.8
BINS = 10


@dataclass(frozen=True)
class Cycle:
    merged: Recording  # times count from end-diastole
    signal: dict[str, np.ndarray]  # one row for each frame of the clip
    embedding: np.ndarray
    figures: EchoFigures


def merge_beats(recording: Recording, options: EchoOptions, progress: Progress = SILENT) -> Cycle:
    exam = Examination([recording])
    times = exam.timeline.times
    if len(times) < FEWEST_FRAMES:
        raise alignment.too_few_beats(f"there are only {len(times)} frames")
    if len(times) > MOST_FRAMES or len(exam.timeline.clips) > 1:
        raise InputError(f"The clip has pauses, or over {MOST_FRAMES:,} frames. Cut out one stretch of it.")
    with serial_blas():
        clip = _AlignedClip(exam, options, progress.part(0, 0.6, "Aligning the beats"))
        good = [beat for beat in clip.beats if not beat.fault]
        if sum(beat.share for beat in good) < FEWEST_BEATS:
            raise alignment.too_few_beats("too many are ectopic, spoiled by the probe's motion or cut off")
        number = np.full(len(times), REJECTED)
        for index, beat in enumerate(clip.beats):
            number[beat.frames] = REJECTED if beat.fault else index
        number[exam.invalid] = REJECTED
        usual_pace = beats.usual_pace(clip.cycles, times, good)
        cycles = np.round(np.floor(clip.cycles) + usual_pace(clip.cycles % 1), 6)
        phase, kept = cycles % 1, np.flatnonzero(number != REJECTED)
        order = kept[np.argsort(phase[kept], kind="stable")]
        period = float(np.average([beat.length for beat in good], weights=[beat.share + 1e-9 for beat in good]))
        frames, places = [grey(exam.frames[frame]) * exam.sector for frame in order], phase[order]
        if options.correct_drift:
            width = 0.7 * exam.timeline.interval / period
            clip.steady(frames, order, width, progress.part(0.6, 1, "Steadying the cycle"))

    figures = EchoFigures(
        frames=len(times),
        duration_s=float(np.ptp(times)),
        fps=1 / exam.timeline.interval,
        beats_per_minute=60 / period,
        beats_merged=sum(beat.share for beat in good),
        ectopic_beats=sum(beat.fault == "ectopic" for beat in clip.beats),
        spoiled_beats=sum(beat.fault == "spoiled" for beat in clip.beats),
        cycle_frames=len(order),
        frame_rate_gain=len(order) * exam.timeline.interval / period,
        largest_phase_gap=float(np.diff(places, append=places[0] + 1).max()),
        end_systole_phase=(systole := float(usual_pace(np.array(clip.end_systole)))),
        end_diastole_frames=_frames_at(cycles, 0),
        end_systole_frames=_frames_at(cycles, systole),
    )
    if options.even_spacing:
        frames, places = _evenly(frames, places)
    bins = np.where(number == REJECTED, REJECTED, np.floor(phase * BINS + 0.5).astype(int) % BINS)
    signal = {"time_s": times, "amplitude": clip.contraction, "phase": phase, "bin": bins, "beat": number}
    links = [Link.fixed("IJKToRAS", recording.placement(order[0]))]
    return Cycle(Recording(frames, _apart(places * period), links), signal, clip.embedding, figures)


class _AlignedClip:
    """Small frames with their drift undone, and `cycles` from an end-diastole at the reference beat's pace."""

    def __init__(self, exam: Examination, options: EchoOptions, progress: Progress) -> None:
        times, self._sector = exam.timeline.times, exam.sector
        self._box = Box.within(exam.frames[0], exam.hints.rectangle, options.roi)
        stack = shrink(exam.frames, self._box, self._box.scaled_to(PIXELS), progress.part(0, 0.1))
        mask = find_sector(stack)
        images = blur(stack * mask.astype(np.float32), 1.0) / (blur(mask.astype(np.float32), 1.0) + 1e-6)
        looks = _looks(images, mask)
        reference = alignment.find_reference(looks, times)
        cycles = alignment.align(looks, times, reference, progress.part(0.1, 0.25))[0]
        self._drift = measure_drift(images, mask, cycles, reference, progress.part(0.25, 0.8))
        self._images = np.array([undo_drift(*pair) for pair in zip(images, self._drift, strict=True)])
        looks = _looks(self._images, mask)
        cycles, misfit = alignment.align(looks, times, reference, progress.part(0.8, 0.95))
        self.embedding = locally_linear(looks, min(options.neighbours, len(looks) - 2))
        if options.method == "lle":
            cycles = alignment.round_the_loop(self.embedding, reference)
        curve = beats.contraction(self._images, mask, cycles)
        start = beats.end_diastole(curve)
        self.contraction = np.interp(cycles, np.arange(len(curve)) / len(curve), curve, period=1)
        self.cycles, self.end_systole = np.round(cycles - start, 6), (curve.argmax() / len(curve) - start) % 1
        path = self._drift @ (mask.shape[1] / 2, mask.shape[0] / 2, 1) / mask.shape[1]
        self.beats = beats.find_beats(self.cycles, times, misfit, path)

    def steady(self, frames: list[np.ndarray], numbers: np.ndarray, width: float, progress: Progress) -> None:
        """Warps `frames`, which are those of the clip with these `numbers`, in place."""
        unrest = measure_unrest(self._images[numbers], self.cycles[numbers], width, progress.part(0, 0.7))
        box, shape = self._box, self._images.shape[1:]
        small, large = pixel_grid(shape), pixel_grid((box.height, box.width))
        zoom = np.divide((box.width, box.height), shape[::-1], dtype=np.float32)

        def warp(index: int) -> None:
            moved = (cv2.transform(small + unrest[index, ..., :2], self._drift[numbers[index]]) - small) * zoom
            places, gain = (cv2.resize(part, (box.width, box.height)) for part in (moved, unrest[index, ..., 2]))
            image = frames[index][box.slices]
            values = cv2.remap(image, places + large, None, cv2.INTER_LINEAR) * gain * self._sector[box.slices]
            image[...] = np.minimum(values, image.max())

        map_threads(warp, range(len(frames)), progress.part(0.7, 1))


def _looks(images: np.ndarray, mask: np.ndarray) -> np.ndarray:
    values = images[:, mask]
    return unit_rows(values - values.mean(1, keepdims=True))


def _apart(times: np.ndarray) -> np.ndarray:
    """At least 10 µs apart, so that frames of one phase each keep a place in a sequence."""
    steps = 1e-5 * np.arange(len(times))
    return np.maximum.accumulate(times - steps) + steps


def _frames_at(cycles: np.ndarray, phase: float) -> list[int]:
    reach = np.median(np.diff(cycles))
    moments = np.arange(np.ceil(cycles[0] - phase - reach), cycles[-1] - phase + reach) + phase
    return [int(np.abs(cycles - moment).argmin()) for moment in moments]


def _evenly(frames: list[np.ndarray], places: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    even = np.arange(len(frames)) / len(frames)
    between = np.interp(even, np.r_[places[-1] - 1, places, places[0] + 1], np.arange(-1, len(frames) + 1))
    rounding = 0.5 * (frames[0].dtype.kind != "f")
    blends = [
        (
            frames[int(index)] * np.float32(1 - share)
            + frames[(int(index) + 1) % len(frames)] * np.float32(share)
            + rounding
        ).astype(frames[0].dtype)
        for index, share in zip(*np.divmod(between, 1), strict=True)
    ]
    return blends, even
