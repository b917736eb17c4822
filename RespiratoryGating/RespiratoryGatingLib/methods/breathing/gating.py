"""From an observation, and perhaps an external trace, to sorted frames."""

from dataclasses import dataclass, replace

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import Check, TraceFigures
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.breaths import NoBreathing
from OrganMotionLib.methods.matching import Match, match_trace
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.phase import REJECTED, Breathing, analyse, in_window
from OrganMotionLib.methods.timeline import Timeline
from OrganMotionLib.methods.trace_clock import settle_clock
from OrganMotionLib.methods.traces import Trace
from RespiratoryGatingLib.methods.breathing.baseline import detrended
from RespiratoryGatingLib.methods.breathing.signal import MIN_QUALITY, Extractor, Probe, Signal
from RespiratoryGatingLib.methods.observation import Observation
from RespiratoryGatingLib.options import BreathingOptions

# A belt leads or lags the organ by some tenths of a second, which still leaves over 0.8.
MIN_TRACE_CORRELATION = 0.7
MIN_APPEARANCE_CORRELATION = 0.4  # brightness is no measure of depth


@dataclass(frozen=True)
class Gating:
    breathing: Breathing
    signal: Signal
    is_live: np.ndarray  # (frames,): it has a live image and an amplitude
    in_cardiac_window: np.ndarray  # (frames,)
    match: Match | None  # the external trace
    cardiac_phase: np.ndarray | None
    beats_per_minute: float | None
    verification: dict[str, Check]

    @property
    def usable(self) -> np.ndarray:
        """(frames,)"""
        return self.is_live & self.in_cardiac_window

    @property
    def trace(self) -> np.ndarray | None:
        """(frames,): the compared trace on the scale of the amplitude; NaN where it has no value."""
        return self.match.scaled_to(self.breathing.amplitude) if self.match and self.signal.source != "trace" else None

    @property
    def trace_figures(self) -> TraceFigures | None:
        compared_with = None if self.signal.source == "trace" else self.breathing.amplitude
        return self.match.figures(compared_with=compared_with) if self.match else None


def sort_frames(
    depth: np.ndarray, is_live: np.ndarray, in_cardiac_window: np.ndarray, timeline: Timeline, options: BreathingOptions
) -> Breathing:
    """All arrays are (frames,); `depth` rises on inhaling, in any unit."""
    with serial_blas():
        breathing = analyse(depth, timeline, options, ~is_live)
    return replace(breathing, bin=np.where(in_cardiac_window, breathing.bin, REJECTED))


def gate(
    seen: Observation, options: BreathingOptions, trace: Trace | None, probe: Probe | None, progress: Progress
) -> Gating:
    extractor = Extractor(seen, probe, options.inhale_towards)
    replacing = options.trace_use == "replace"
    with serial_blas():
        try:
            own = extractor.extract(options, progress)
        except NoBreathing:
            if not replacing or options.estimate_trace_offset:
                raise
            own = None  # the trace is all there is, and the result says so
        if own and own.certainty == "contradictory":
            raise InputError(
                _(
                    "The images do not tell inhale from exhale: either the view is mirrored and the breathing pauses at"
                    " inhale, or the probe is angled towards the feet. Set inhale_towards to the side of the image on"
                    " which the feet are."
                )
            )
        checks = {} if own is None else own.checks
        match = None
        usable = ~seen.unusable
        signal = own
        if trace is not None:
            match, agreement = _tested(trace, own, seen, options)
            checks = checks | agreement
            if replacing:
                usable &= match.covered
                signal = _trace_signal(match, extractor.quality(match.values), own)
        assert signal is not None
        heart = seen.heartbeat if own else None
        cardiac_phase = heart.phase(seen.timeline) if heart else None
    in_beat = np.ones_like(usable)
    if options.cardiac_window:
        if cardiac_phase is None:
            raise InputError(_("No heartbeat shows in these frames. Clear the cardiac window, or include the heart."))
        in_beat = in_window(cardiac_phase, *options.cardiac_window)
    least = None if own is None or replacing or "steps" in checks else MIN_QUALITY
    repeats = Check(
        measure="Share of the images' change that repeats with the signal", value=signal.quality, least=least
    )
    checks = {"recurrence": repeats} | checks
    rate = heart.per_minute if heart else None
    breathing = sort_frames(-signal.values if options.flip else signal.values, usable, in_beat, seen.timeline, options)
    return Gating(breathing, signal, usable, in_beat, match, cardiac_phase, rate, checks)


def _trace_signal(match: Match, quality: float, own: Signal | None) -> Signal:
    """A trace that the images have turned is as sure of inhale as they are."""
    if own and own.rests_on_anatomy:
        return Signal(match.values, quality, "trace", own.certainty, {}, own.direction)
    return Signal(match.values, quality, "trace", "known" if match.sign_is_clear and not own else "guessed", {})


def _tested(
    trace: Trace, own: Signal | None, seen: Observation, options: BreathingOptions
) -> tuple[Match, dict[str, Check]]:
    """The trace, turned as the images say, and how well it agrees with them. One that gates has to agree."""
    trace = settle_clock(trace, seen.timeline.times, own.values if own else None, options)
    guide = own.values if own and options.estimate_trace_offset else None
    match = match_trace(trace, seen.timeline.times, options.trace_offset, guide)
    if own is None:
        return match, {}
    usable = match.covered & ~seen.unusable
    swings = [detrended(values, seen.timeline)[usable] for values in (own.values, match.values)]
    correlation = float(np.corrcoef(*swings)[0, 1])
    least = MIN_APPEARANCE_CORRELATION if own.source == "appearance" else MIN_TRACE_CORRELATION
    check = Check(measure="Correlation of the trace with the images' motion", value=abs(correlation), least=least)
    if options.trace_use == "replace":
        check.required(
            _(
                "The trace does not follow the breathing in the images (r = {correlation:.2f}). Check its column and"
                " the unit of its times, and set or estimate its offset."
            ).format(correlation=correlation)
        )
    if check.passed and correlation < 0 and (own.rests_on_anatomy or not match.sign_is_clear):
        match = match.turned_over()
    return match, {"trace": check}
