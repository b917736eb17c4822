"""A clip's frames placed in the heart cycle, and that placing put to the test.

Optical flow gives a curve of contraction, and that the systoles. Rigid registration and dynamic time warping then
alternate. The result is refused unless the motion repeats and the walls close in.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import Check
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Progress
from RespiratoryGatingLib.methods.echo import alignment, beats, checks
from RespiratoryGatingLib.methods.echo.contraction import wall_motion
from RespiratoryGatingLib.methods.echo.drift import measure_drift, undo_drift
from RespiratoryGatingLib.methods.echo.motion import Motion, View
from RespiratoryGatingLib.methods.echo.systoles import LONGEST_BEAT_S, Systoles, find_systoles, no_heartbeat
from RespiratoryGatingLib.methods.echo.ventricle import find_ventricle, given_ventricle
from RespiratoryGatingLib.methods.embedding import locally_linear
from RespiratoryGatingLib.methods.texture import blur, unit_rows
from RespiratoryGatingLib.options import EchoOptions

FEWEST_FRAMES_A_BEAT = 5
SMOOTHING = 1.3  # pixels
SURE_SIGMA = 0.06  # cycles
FEWEST_TIMED_CYCLES = 1.3
LEAST_REPETITION = 0.25
MOST_UNREPEATED_CYCLES = 1.6  # up to which repetition alone is too weak a test
ECG_REACH_S = 0.05  # outside the clip, within which an R wave still counts
LEAST_WEIGHT = 1e-3
FLOW_DONE = 0.35  # of the progress
DRIFT_DONE = 0.8
LEAST_CONTINUITY = 0.0  # noise has a negative one: a frame that is off is so in two steps, in opposite ways
LEAST_EXCURSION = 0.4  # percent of the sector, about 0.5 mm
OVERRULING_VOTE = -0.6  # of the valves and the timing together, against the walls
DOUBTING_VOTE = -0.4
SURE_VOTE = 0.5  # with which an ECG that was read off the screen cannot swap the two: its T waves may be the taller
# A systole that is shorter than both is a jerk of the septum, or a mixture of two chambers.
SHORTEST_SYSTOLE = 0.33  # of the cycle
SHORTEST_SYSTOLE_S = 0.19
MOST_RATE_ERROR = 0.25  # of a given heart rate
MOST_ECG_OFFSET_S = 0.12  # the mitral valve shuts about this near to the R wave

Ecg = Literal["none", "agrees", "corrected", "disagrees"]


@dataclass(frozen=True)
class RWaves:
    times: np.ndarray  # on the frames' clock
    source: Literal["", "stored", "burned in"]


class AlignedClip:
    """`cycles` count from an end-diastole, at the reference beat's pace. `end_systole` is a phase in that beat."""

    reference: alignment.Reference
    cycles: np.ndarray  # (frames,)
    contraction: np.ndarray  # (frames,), from 0 to 1
    curve: np.ndarray  # (frames,), the contraction as it was measured, in no unit
    drift: np.ndarray  # (frames, 2, 3)
    images: np.ndarray  # the view's, smoothed and with the drift undone
    embedding: np.ndarray  # (frames, 2)

    def __init__(
        self, view: View, times: np.ndarray, r_waves: RWaves, options: EchoOptions, progress: Progress
    ) -> None:
        """times: (frames,), in seconds."""
        self.times = times
        self.verification: dict[str, Check] = {}
        self.ecg: Ecg = "none"
        motion = Motion.of(view, progress.part(0, FLOW_DONE))
        ventricle = given_ventricle(view, motion, times) if options.roi else find_ventricle(view, motion, times)
        self.view = ventricle.view
        self.is_clear = ventricle.is_clear  # which of the two is systole
        curve, systoles = self._find_systoles(motion, ventricle.curve, r_waves, options)
        self.curve = curve
        self.r_waves = r_waves
        flow = wall_motion(self.view, motion)
        is_counted = options.heart_rate or self.ecg in ("agrees", "corrected")
        if not (is_counted or ventricle.is_clear or ventricle.counts_like(systoles, times)):
            if checks.continuity(flow) < LEAST_CONTINUITY:
                raise no_heartbeat(_("the picture changes only by noise"))
            raise InputError(
                _(
                    "Parts of the picture beat at different rates, so the beats cannot be counted. Give the heart rate,"
                    " or centre an ROI on the ventricle."
                )
            )
        misfit = self._align(systoles, flow, options, progress.part(FLOW_DONE, 1))
        cycle = beats.mean_cycle(curve, times, self.cycles)
        self.contraction = np.interp(self.cycles, np.arange(len(cycle)) / len(cycle), cycle, period=1)
        self._verify(flow, options)
        is_marked = options.end_diastole_frames and options.end_systole_frames
        if ventricle.is_contested and not (self.is_clear or is_marked):
            raise InputError(
                _(
                    "The near and the far part of the heart turn at different moments, so end-diastole and end-systole"
                    " cannot be placed. Centre an ROI on the ventricle."
                )
            )

        start = beats.end_diastole(cycle, self.reference.period)
        if self.ecg != "none":
            start = self._held_to_ecg(start, r_waves.times)
        self.cycles = np.round(self.cycles - start, 6)
        self.end_systole = (beats.end_systole(cycle) - start) % 1
        if self.end_systole < min(SHORTEST_SYSTOLE, SHORTEST_SYSTOLE_S / self.reference.period):
            self.is_clear = options.swap_phases or self.ecg in ("agrees", "corrected")
        rows, columns = view.mask.shape
        path = self.drift @ (columns / 2, rows / 2, 1) / columns
        self.beats = beats.find_beats(self.cycles, times, misfit, path, self.end_systole)

    def _find_systoles(
        self, motion: Motion, curve: np.ndarray, r_waves: RWaves, options: EchoOptions
    ) -> tuple[np.ndarray, Systoles]:
        """The walls say which way is systole. The valves and the timing can overrule them, and the ECG both."""
        times = self.times
        readings = [(sign * curve, find_systoles(sign * curve, times, options.heart_rate)) for sign in (1, -1)]
        vote = checks.valve_vote(curve, motion.flow_residual, times) + checks.timing_vote(
            readings[0][1], readings[1][1], times
        )
        self.is_clear &= vote > DOUBTING_VOTE
        if vote < OVERRULING_VOTE:
            readings.reverse()
        chosen = 0
        if len(r_waves.times):
            if r_waves.source == "stored":
                readings += [(each, find_systoles(each, times, None, r_waves.times)) for each, _ in readings]
            allowed = readings[:1] if r_waves.source != "stored" and vote > SURE_VOTE else readings
            fitting = [n for n, (_, each) in enumerate(allowed) if checks.follows_ecg(each, r_waves.times, times)]
            chosen = fitting[0] if fitting else 0
            self.ecg = "disagrees" if not fitting else "corrected" if chosen else "agrees"
            self.is_clear |= bool(fitting)
        if options.swap_phases:
            self.is_clear = True
            self.ecg = "none"
            return readings[1 - chosen % 2]
        return readings[chosen]

    def _align(self, systoles: Systoles, flow: np.ndarray, options: EchoOptions, progress: Progress) -> np.ndarray:
        """Undoes the drift and aligns; twice, if the systoles alone cannot place diastole. Returns the misfits."""
        if not len(systoles.rises):
            raise no_heartbeat(_("no systole is followed by filling"))
        times = self.times
        mask = self.view.mask
        self.images = blur(self.view.images.astype(np.float32), SMOOTHING)
        self.images *= mask / (blur(mask.astype(np.float32), SMOOTHING) + LEAST_WEIGHT)
        features = _features(self.images, mask)
        self.reference = reference = alignment.find_reference(features, flow, times, systoles)
        if not FEWEST_FRAMES_A_BEAT * np.median(np.diff(times)) <= reference.period <= LONGEST_BEAT_S:
            raise no_heartbeat(
                _("nothing beats at 30–250 a minute, with {fewest_frames_a_beat} frames to a beat").format(
                    fewest_frames_a_beat=FEWEST_FRAMES_A_BEAT
                )
            )
        self.drift = np.tile(np.eye(2, 3, dtype=np.float32), (len(times), 1, 1))
        self.cycles = (times - reference.start) / reference.period
        misfit = np.zeros(len(times))
        if len(systoles.lengths) and len(reference.frames) < len(times):
            prior = alignment.phase_prior(times, systoles, reference)
            recorded = self.images
            self.cycles = np.where(prior.sigma < prior.sigma.min() + SURE_SIGMA, prior.cycles, np.nan)
            for part in progress.parts(2 if np.isnan(self.cycles).any() else 1):
                self.drift = measure_drift(recorded, mask, self.cycles, reference, part.part(0, DRIFT_DONE))
                self.images = np.array([undo_drift(*pair) for pair in zip(recorded, self.drift, strict=True)])
                features = _features(self.images, mask)
                self.cycles, misfit = alignment.align(features, times, reference, prior, part.part(DRIFT_DONE, 1))
        self.embedding = locally_linear(features, min(options.neighbours, len(features) - 2))
        if options.method == "lle":
            self.cycles = np.maximum.accumulate(alignment.phase_from_embedding(self.embedding, reference))
        return misfit

    @property
    def is_repeated(self) -> bool:
        """Whether enough of a second beat is there to time the first by."""
        return bool(np.ptp(self.cycles) > FEWEST_TIMED_CYCLES)

    @property
    def beats_per_minute(self) -> float | None:
        """Over the whole clip, as a pulse is counted. One beat gives no rate, unless the ECG has two R waves."""
        if self.is_repeated:
            return float(60 * np.ptp(self.cycles) / np.ptp(self.times))
        if self.ecg in ("agrees", "corrected") and len(self.r_waves.times) > 1:
            return float(60 / np.median(np.diff(self.r_waves.times)))
        return None

    def _verify(self, flow: np.ndarray, options: EchoOptions) -> None:
        if self.is_repeated:
            self.verification["repetition"] = Check(
                measure="Correlation of the motion with that a beat later",
                value=checks.repetition(flow, self.cycles),
                least=LEAST_REPETITION,
            ).required(no_heartbeat(_("the motion does not repeat")))
        if np.ptp(self.cycles) < MOST_UNREPEATED_CYCLES:
            self.verification["continuity"] = Check(
                measure="Correlation of the motion with that a frame later",
                value=checks.continuity(flow),
                least=LEAST_CONTINUITY,
            ).required(no_heartbeat(_("the picture changes only by noise")))
        self.verification["excursion"] = Check(
            measure="Motion of the walls in a beat, in percent of the sector's width",
            value=100 * checks.excursion(flow, self.contraction),
            least=LEAST_EXCURSION,
        ).required(no_heartbeat(_("no ventricular wall motion is seen")))
        if options.heart_rate and self.beats_per_minute:
            self.verification["heart_rate"] = Check(
                measure="Share by which the rate differs from the given one",
                value=abs(self.beats_per_minute / options.heart_rate - 1),
                most=MOST_RATE_ERROR,
            ).required(
                _(
                    "The pictures beat {beats_per_minute:.0f} times a minute, not {heart_rate:g}. Check the heart rate"
                    " and the frame rate (fps)."
                ).format(beats_per_minute=self.beats_per_minute, heart_rate=options.heart_rate)
            )

    def _held_to_ecg(self, start: float, r_waves: np.ndarray) -> float:
        """The phase of end-diastole: as the walls show it, unless the R waves are too far from that."""
        recorded = r_waves[(r_waves > self.times[0] - ECG_REACH_S) & (r_waves < self.times[-1] + ECG_REACH_S)]
        if self.ecg == "disagrees" or not len(recorded):
            return start
        offsets = (np.interp(recorded, self.times, self.cycles) - start + 0.5) % 1 - 0.5
        shift = np.median(offsets)
        if abs(shift) * self.reference.period > MOST_ECG_OFFSET_S:
            self.ecg = "corrected"
            start += shift
            offsets -= shift
        self.verification["ecg"] = Check(
            measure="Seconds from end-diastole to the R wave, at the median",
            value=float(np.median(np.abs(offsets)) * self.reference.period),
        )
        return float(start)


def _features(images: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(frames, pixels), of zero mean and unit length, so that their products are correlations."""
    values = images[:, mask]
    return unit_rows(values - values.mean(1, keepdims=True))
