"""From the flow, or a signal from elsewhere, to sorted projections."""

from dataclasses import dataclass

import numpy as np

from CBCTSortingLib.figures import PhaseShift, SignalFigures
from CBCTSortingLib.methods.flow import Flow
from CBCTSortingLib.methods.signal import extract
from CBCTSortingLib.options import CBCTOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import TraceFigures
from OrganMotionLib.methods.breaths import NoBreathing, find_turns, inhale_evidence
from OrganMotionLib.methods.matching import Match, match_trace
from OrganMotionLib.methods.phase import Breathing, analyse, equal_width_bins, with_equal_counts
from OrganMotionLib.methods.timeline import Timeline
from OrganMotionLib.methods.traces import Trace

External = Trace | np.ndarray  # values at times of their own, or one for each projection


@dataclass(frozen=True)
class Sorting:
    breathing: Breathing
    trace: np.ndarray | None  # the reference on the scale of the amplitude; NaN where it has no value
    signal: SignalFigures
    trace_figures: TraceFigures | None
    shift: PhaseShift | None


def are_phases(values: External | None) -> bool:
    """As in RTK's files: within [0, 1], and only ever advancing."""
    if not isinstance(values, np.ndarray) or not (0 <= values.min() < values.max() <= 1):
        return False
    return bool(np.mean(np.diff(values) % 1 < 0.5) > 0.9 and np.any(np.diff(values) < -0.5))


def sort(
    flow: Flow,
    timeline: Timeline,
    head_first: bool,
    options: CBCTOptions,
    given: External | None,
    reference: External | None,
) -> Sorting:
    """A `given` signal replaces the projections' own; a `reference` is only compared."""
    trace_figures = shift = None
    sign = -1 if options.flip else 1
    if isinstance(given, np.ndarray) and are_phases(given):
        breathing = _from_phases(_one_each(given, timeline), timeline, options)
        figures = SignalFigures(source="phase file")
    elif given is not None:
        own = extract(flow, timeline, head_first).values if options.estimate_trace_offset else None
        match = _match(given, timeline, options, own)
        breathing = analyse(sign * match.values, timeline, options, ~match.covered)
        figures, trace_figures = SignalFigures(source="signal file"), match.figures()
    else:
        signal = extract(flow, timeline, head_first)
        values = sign * signal.values
        breathing = analyse(values, timeline, options)
        evidence = inhale_evidence(values, find_turns(values, timeline), timeline)
        figures = SignalFigures(source="optical flow", quality=signal.quality, looks_inverted=evidence < -0.25)
    if options.equal_counts:
        breathing = with_equal_counts(breathing, options)

    compared = None
    if reference is not None:
        match = _match(reference, timeline, options, breathing.amplitude if options.estimate_trace_offset else None)
        compared = match.scaled_to(breathing.amplitude)
        trace_figures = match.figures(compared_with=breathing.amplitude)
        shift = _phase_shift(breathing.amplitude, match, timeline)
    return Sorting(breathing, compared, figures, trace_figures, shift)


def _one_each(values: np.ndarray, timeline: Timeline) -> np.ndarray:
    if len(values) != len(timeline):
        raise InputError(
            f"The signal file has {len(values):,} values, but there are {len(timeline):,} projections. "
            "Give one for each, or add a column of times."
        )
    return values


def _match(external: External, timeline: Timeline, options: CBCTOptions, own: np.ndarray | None) -> Match:
    if isinstance(external, Trace):
        return match_trace(external, timeline.times, options.trace_offset, own)
    values = _one_each(external, timeline)
    if are_phases(values):
        return Match(_depth(values, options), np.ones(len(values), bool), 0, False)
    return match_trace(Trace(timeline.times, values), timeline.times, 0)


def _depth(phase: np.ndarray, options: CBCTOptions) -> np.ndarray:
    """A stand-in for the amplitude, which phases do not hold."""
    return (1 - np.cos(2 * np.pi * phase) * (1 if options.phase_zero == "end-exhale" else -1)) / 2


def _from_phases(values: np.ndarray, timeline: Timeline, options: CBCTOptions) -> Breathing:
    if options.sort_by == "amplitude":
        raise InputError("A phase file holds no amplitudes. Sort by phase, or give a breathing trace.")
    phase = (values + 0.5 * options.flip) % 1
    amplitude, cycles = _depth(phase, options), np.unwrap(phase, period=1)
    zeros, halves = (np.flatnonzero(np.diff(np.floor(cycles + shift)) > 0) + 1 for shift in (0, 0.5))
    inhales, exhales = (halves, zeros) if options.phase_zero == "end-exhale" else (zeros, halves)
    rate = float(60 * np.ptp(cycles) / np.ptp(timeline.times))
    bins = equal_width_bins(amplitude, phase, options)
    return Breathing(timeline.times, amplitude, phase, bins, inhales, exhales, rate, 0)


def _phase_shift(amplitude: np.ndarray, match: Match, timeline: Timeline) -> PhaseShift:
    """The paper's measure: projections from each of the reference's end-inhales to the nearest of ours."""
    ours, theirs = (find_turns(values, timeline).peaks for values in (amplitude, match.values))
    theirs = theirs[match.covered[theirs]]
    if not len(ours) or not len(theirs):
        raise NoBreathing("the trace has no end-inhale during the scan. Check its offset")
    shifts = np.abs(theirs[:, None] - ours).min(1)
    return PhaseShift(phase_shift=float(shifts.mean()), phase_shift_sd=float(shifts.std()))
