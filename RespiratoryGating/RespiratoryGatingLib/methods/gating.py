"""From an observation, and perhaps an external trace, to sorted frames."""

from dataclasses import dataclass

import numpy as np

from OrganMotionLib.figures import TraceFigures
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.matching import match_trace
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.phase import Breathing, analyse
from OrganMotionLib.methods.traces import Trace
from RespiratoryGatingLib.methods.observation import Observation
from RespiratoryGatingLib.methods.signal import Extractor, Probe, Signal
from RespiratoryGatingLib.options import BreathingOptions


@dataclass(frozen=True)
class Gating:
    breathing: Breathing
    trace: np.ndarray | None  # the compared trace on the scale of the amplitude; NaN where it has no value
    signal: Signal
    trace_figures: TraceFigures | None


def gate(
    seen: Observation, options: BreathingOptions, trace: Trace | None, probe: Probe | None, progress: Progress
) -> Gating:
    extractor, times = Extractor(seen, probe), seen.timeline.times
    replacing = options.trace_use == "replace"
    sign = -1 if options.flip else 1
    with serial_blas():
        if not replacing or options.estimate_trace_offset:
            signal = extractor.extract(options, progress)
            values, unusable = sign * signal.values, seen.unusable
        match = trace_figures = None
        if trace is not None:
            guide = (signal.values if replacing else values) if options.estimate_trace_offset else None
            match = match_trace(trace, times, options.trace_offset, guide)
            if replacing:
                values, unusable = sign * match.values, seen.unusable | ~match.covered
                signal = Signal(values, extractor.quality(values), "trace", inhale_is_clear=True)
            trace_figures = match.figures(compared_with=None if replacing else values)
        breathing = analyse(values, seen.timeline, options, unusable)
    compared = match.scaled_to(breathing.amplitude) if match and not replacing else None
    return Gating(breathing, compared, signal, trace_figures)
