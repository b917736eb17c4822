"""From a clip of N beats to one cycle at N times the frame rate: the frames of all beats, sorted by phase.

The heart and the scanner keep no common time, so each beat is sampled at other phases (Gifani, Behnam and Alizadeh
Sani; docs/echo.md has the reference).
"""

from dataclasses import dataclass, replace

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.phase import REJECTED
from RespiratoryGatingLib.figures import EchoFigures
from RespiratoryGatingLib.methods.echo import beats
from RespiratoryGatingLib.methods.echo.clip import FEWEST_FRAMES_A_BEAT, AlignedClip, RWaves
from RespiratoryGatingLib.methods.echo.motion import View
from RespiratoryGatingLib.methods.echo.steadying import steady
from RespiratoryGatingLib.methods.echo.systoles import no_heartbeat
from RespiratoryGatingLib.methods.echo.trace import burned_in_r_waves
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.recording import Link, Recording
from RespiratoryGatingLib.options import EchoOptions

FEWEST_FRAMES = 8
MOST_FRAMES = 5000
FEWEST_BEATS = 1.7  # to merge: a two-beat loop whose beats differ a little
MOST_ECTOPIC = 0.5  # of the beats; with more, the rhythm has no usual beat
LEAST_GAIN = 1.15  # in frame rate, below which the cycle is one beat as it was recorded
LEAST_ODD = 0.4  # beats, of those that are ectopic, to call a short clip's rhythm irregular
AFTER_SYSTOLE = 0.05  # cycles that are still taken from every beat of an irregular rhythm
LEAST_STEP_S = 1e-5  # so that frames of one phase each keep a place in a sequence
LEAST_WEIGHT = 1e-9
SCREENED = 0.35  # of the progress
VIEW_DONE = 0.38
ECG_DONE = 0.4
ALIGNED = 0.75
BINS = 10


@dataclass(frozen=True)
class Cycle:
    merged: Recording  # times count from end-diastole
    signal: dict[str, np.ndarray]  # one row for each frame of the clip
    embedding: np.ndarray
    figures: EchoFigures


@dataclass(frozen=True)
class _Choice:
    """The frames that go into the cycle."""

    kept: np.ndarray  # (frames,)
    typical: list[beats.Beat]  # whose length and pace the cycle has
    is_irregular: bool


def merge_beats(recording: Recording, options: EchoOptions, progress: Progress = SILENT) -> Cycle:
    exam = Examination([recording])
    times = exam.timeline.times
    _refuse_unfit(exam, options)
    screening = exam.screen.search(progress.part(0, SCREENED, _("Looking for burned-in text")))
    suspect = screening.suspect
    with serial_blas():
        view = View.of(
            exam.frames, screening.sector, options.roi, progress.part(SCREENED, VIEW_DONE, _("Finding the beats"))
        )
        fresh = np.flatnonzero(~view.repeats() & ~exam.invalid)
        if len(fresh) < FEWEST_FRAMES or np.all(view.images == view.images[0]):
            raise no_heartbeat(_("the picture is frozen"))
        r_waves = _r_waves(exam, options, progress.part(VIEW_DONE, ECG_DONE))
        view = replace(view, images=view.images[fresh], is_transoesophageal=exam.hints.is_transoesophageal)
        clip = AlignedClip(
            view, times[fresh], r_waves, options, progress.part(ECG_DONE, ALIGNED, _("Aligning the beats"))
        )
        if clip.ecg == "disagrees" and r_waves.source == "stored":
            raise InputError(
                _("The pictures do not beat with the file's ECG. Check the frame rate, or turn the ECG off.")
            )
        choice = _choose(clip)
        mean_timing = beats.mean_timing(clip.cycles, clip.times, choice.typical)
        systole = float(mean_timing(np.array(clip.end_systole)))
        cycles = np.interp(times, clip.times, np.floor(clip.cycles) + mean_timing(clip.cycles % 1))
        given = {0.0: options.end_diastole_frames, systole: options.end_systole_frames}
        cycles = np.round(beats.moved(cycles, {place: [*map(int, each)] for place, each in given.items()}), 6)
        end_diastoles = beats.frames_at(cycles, 0)
        end_systoles = beats.frames_at(cycles, systole)
        if not clip.beats_per_minute and not any(given.values()):
            curve = np.interp(times, clip.times, clip.curve)
            end_diastoles, end_systoles = beats.turns_in_one_beat(curve, end_diastoles, end_systoles)
            if not (end_diastoles and end_systoles):
                raise no_heartbeat(_("the clip does not hold both end-diastole and end-systole"))
        phase = cycles % 1
        kept = np.flatnonzero(choice.kept & ~suspect[fresh])
        if len(kept) < FEWEST_FRAMES_A_BEAT:
            raise InputError(_("Most frames of the cycle may show burned-in text. Store the clip without annotations."))
        order = kept[np.argsort(phase[fresh[kept]], kind="stable")]
        merged_phases = phase[fresh[order]]
        shares = [beat.share + LEAST_WEIGHT for beat in choice.typical]
        period = float(np.average([beat.length for beat in choice.typical], weights=shares))
        interval = float(np.mean(np.diff(clip.times)))
        sector = screening.sector if exam.frames[0].ndim == 2 else screening.sector[..., None]
        frames = [np.nan_to_num(exam.frames[frame]) * sector for frame in fresh[order]]
        is_merged = choice.kept.sum() * interval / period > LEAST_GAIN
        blending = 0.0
        if options.correct_drift and is_merged:
            blending = steady(
                frames, screening.sector, clip, order, progress.part(ALIGNED, 1, _("Correcting drift between beats"))
            )

    number = np.full(len(times), REJECTED)
    number[fresh[kept]] = (np.floor(cycles) - np.floor(cycles[0]))[fresh[kept]]
    used = [beat for beat in clip.beats if choice.kept[beat.frames].any()]
    figures = EchoFigures(
        frames=len(times),
        duration_s=float(np.ptp(times)),
        fps=1 / exam.timeline.interval,
        beats_per_minute=clip.beats_per_minute,
        beats_merged=sum(beat.share for beat in used) if is_merged else 1.0,
        ectopic_beats=0 if choice.is_irregular else sum(beat.is_ectopic for beat in clip.beats),
        spoiled_beats=sum(beat.is_spoiled and (choice.is_irregular or not beat.is_ectopic) for beat in clip.beats),
        frames_with_text=int(np.sum(choice.kept & suspect[fresh])),
        cycle_frames=len(order),
        cycle_s=period,
        frame_rate_gain=len(order) * interval / period if is_merged else 1.0,
        largest_phase_gap=float(np.diff(merged_phases, append=merged_phases[0] + 1).max()),
        end_systole_phase=systole,
        end_diastole_frames=end_diastoles,
        end_systole_frames=end_systoles,
        blending=blending,
        irregular_rhythm=choice.is_irregular,
        systole_is_clear=clip.is_clear,
        ecg=clip.ecg,
        ecg_source=r_waves.source,
        r_wave_times_s=(r_waves.times - times[0]).tolist(),
        verification=clip.verification,
    )
    if options.even_spacing:
        frames, merged_phases = _evenly(frames, merged_phases)
    bins = np.where(number == REJECTED, REJECTED, np.floor(phase * BINS + 0.5).astype(int) % BINS)
    amplitude = np.interp(times, clip.times, clip.contraction)
    signal = {"time_s": times, "amplitude": amplitude, "phase": phase, "bin": bins, "beat": number}
    embedding = clip.embedding[np.maximum(np.searchsorted(fresh, np.arange(len(times)), "right") - 1, 0)]
    links = [Link.fixed("IJKToRAS", recording.placement(fresh[order[0]]))]
    return Cycle(Recording(frames, _apart(merged_phases * period), links), signal, embedding, figures)


def _refuse_unfit(exam: Examination, options: EchoOptions) -> None:
    count = len(exam.frames)
    if count < FEWEST_FRAMES:
        raise no_heartbeat(_("there are only {count} frames").format(count=count))
    if count > MOST_FRAMES or len(exam.timeline.clips) > 1:
        raise InputError(
            _("The clip has pauses, or over {most_frames:,} frames. Cut out one stretch of it.").format(
                most_frames=MOST_FRAMES
            )
        )
    if any(frame % 1 or frame >= count for frame in (*options.end_diastole_frames, *options.end_systole_frames)):
        raise InputError(
            _("The frames of end-diastole and end-systole must be whole numbers from 0 to {last}.").format(
                last=count - 1
            )
        )


def _r_waves(exam: Examination, options: EchoOptions, progress: Progress) -> RWaves:
    if not options.use_ecg:
        return RWaves(np.zeros(0), "")
    if exam.hints.r_waves:
        return RWaves(np.array(exam.hints.r_waves), "stored")
    drawn = burned_in_r_waves(exam.frames, exam.timeline.times, exam.sector, progress)
    return RWaves(drawn, "burned in" if len(drawn) else "")


def _choose(clip: AlignedClip) -> _Choice:
    """Usual beats whole. In an irregular rhythm, systole from all beats, and diastole from those of one length."""
    sound = [beat for beat in clip.beats if not beat.is_spoiled] or clip.beats
    usual = [beat for beat in sound if not beat.is_ectopic]
    total = sum(beat.share for beat in sound)
    odd = total - sum(beat.share for beat in usual)
    is_irregular = odd > MOST_ECTOPIC * total or (odd > LEAST_ODD and total - odd < FEWEST_BEATS)
    kept = np.zeros(len(clip.times), bool)
    if is_irregular:
        middle = min(sound, key=lambda beat: abs(beat.length / clip.reference.period - 1) + 1 - beat.share)
        usual = [beat for beat in sound if beats.PREMATURE < beat.length / middle.length < 1 / beats.PREMATURE]
        for beat in sound:
            kept[beat.frames] = clip.cycles[beat.frames] % 1 <= clip.end_systole + AFTER_SYSTOLE
    for beat in usual:
        kept[beat.frames] = True
    if total + np.median(np.diff(clip.cycles)) < FEWEST_BEATS:
        kept = np.isin(np.arange(len(kept)), clip.reference.frames)
        usual = clip.beats
    return _Choice(kept, usual, is_irregular)


def _apart(times: np.ndarray) -> np.ndarray:
    """(frames,) seconds, made strictly increasing."""
    steps = LEAST_STEP_S * np.arange(len(times))
    return np.maximum.accumulate(times - steps) + steps


def _evenly(frames: list[np.ndarray], merged_phases: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    even = np.arange(len(frames)) / len(frames)
    between = np.interp(
        even, np.r_[merged_phases[-1] - 1, merged_phases, merged_phases[0] + 1], np.arange(-1, len(frames) + 1)
    )
    rounding = 0.5 * (frames[0].dtype.kind != "f")
    blends = []
    for index, share in zip(*np.divmod(between, 1), strict=True):
        before = frames[int(index)] * np.float32(1 - share)
        after = frames[(int(index) + 1) % len(frames)] * np.float32(share)
        blends.append((before + after + rounding).astype(frames[0].dtype))
    return blends, even
