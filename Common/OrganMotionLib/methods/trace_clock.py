"""A trace's clock, where its file leaves the unit or the origin open: settled by the images, or asked for.

The images confirm a clock if the trace, at its best offset and with both baselines removed, correlates with their
breathing signal. The size of a step only rules units out: it never decides for one.
"""

from dataclasses import replace

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.methods.timeline import PAUSE_S, Timeline
from OrganMotionLib.methods.traces import LEAST_COVERAGE, LONGEST_TRACE_S, ZERO_S, Fit, Trace
from OrganMotionLib.options import TraceOptions

BASELINE_S = 5.0  # a Gaussian's sigma that keeps breaths and removes drift, which would correlate in any unit
SAME_DURATION = 0.1  # relative; as of a trace that was started and stopped with the images
CONFIRMING_CORRELATION = 0.7  # what a trace has to reach to gate
SURE_CORRELATION = 0.9  # an offset that nobody asked for has to fit far better than a typed one
SHORTEST_SURE_S = 15.0  # of images; two or three noisy breaths can fit a wrong place best by chance

UNIT_UNCLEAR = _(
    "The trace does not state the unit of its times, and the images do not confirm one. Give it a column named time_s"
    " or time_ms."
)
ORIGIN_UNCLEAR = _(
    "The log has no clock, and the images do not show for certain where it starts. Set its offset, or have it"
    " estimated."
)
SEVERAL_OFFSETS = _(
    "The trace is on another clock, and could fit the images at several offsets. Set its offset to within half a"
    " breath, and have it estimated from there."
)


def settle_clock(trace: Trace, times: np.ndarray, signal: np.ndarray | None, options: TraceOptions) -> Trace:
    """The trace in seconds, and with an offset to the frames' clock where the two clocks have nothing in common.

    times: (frames,) s.
    signal: (frames,) the breathing found in the images, or None if they show none.
    """
    has_origin = trace.has_origin
    trace = _in_seconds(trace, times, signal)
    if options.trace_offset or options.estimate_trace_offset:
        return trace
    if has_origin and not _is_on_another_clock(trace, times):
        return trace
    fit = _fit(trace, times, signal)
    if fit and fit.correlation >= SURE_CORRELATION:
        if fit.has_rival or np.ptp(times) < SHORTEST_SURE_S:
            raise InputError(SEVERAL_OFFSETS)
        return replace(trace, found_offset=fit.offset)
    if not has_origin:
        raise InputError(ORIGIN_UNCLEAR)
    return trace  # which misses the frames, and is refused with both spans


def _in_seconds(trace: Trace, times: np.ndarray, signal: np.ndarray | None) -> Trace:
    """In the unit in which it follows the images best; failing that, the one in which it lasts as long as they do."""
    candidates = [Trace(trace.times * unit, trace.values) for unit in trace.units_s]
    if len(candidates) == 1:
        return candidates[0]
    duration = float(np.ptp(times))
    candidates = [each for each in candidates if _could_show_breathing(each, duration)]
    fits = [(fit.correlation, each) for each in candidates if (fit := _fit(each, times, signal))]
    correlation, best = max(fits, key=lambda pair: pair[0], default=(0, trace))
    if correlation >= CONFIRMING_CORRELATION:
        return best
    as_long = [each for each in candidates if np.isclose(np.ptp(each.times), duration, rtol=SAME_DURATION)]
    if len(as_long) != 1:
        raise InputError(UNIT_UNCLEAR)
    return as_long[0]


def _could_show_breathing(trace: Trace, duration: float) -> bool:
    is_long_enough = LEAST_COVERAGE * duration <= np.ptp(trace.times) <= LONGEST_TRACE_S
    return bool(is_long_enough and np.median(np.diff(trace.times)) < PAUSE_S)


def _is_on_another_clock(trace: Trace, times: np.ndarray) -> bool:
    """The frames count from zero, and the trace from midnight or from a device's start.

    If the frames have a clock too, a trace that misses them is another recording's.
    """
    covered = trace.at(times, trace.clock_offset(times))[1]
    return bool(abs(times[0]) < ZERO_S and covered.mean() < LEAST_COVERAGE)


def _fit(trace: Trace, times: np.ndarray, signal: np.ndarray | None) -> Fit | None:
    """None if the trace follows the signal at no offset. Of near ties, the one at which both start together."""
    if signal is None:
        return None
    trace = Trace(trace.times, _without_baseline(trace.values, trace.times))
    signal = _without_baseline(signal, times)
    try:
        return trace.best_fit(times, signal, expected=times[0] - trace.times[0])
    except InputError:
        return None


def _without_baseline(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    return values - Timeline.of(times).smooth(values, BASELINE_S)
