"""An external trace laid over a recording's frames, and the figures that every gated result gives."""

from dataclasses import dataclass, replace

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import BreathFigures, TraceFigures
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.methods.phase import REJECTED, Breathing
from OrganMotionLib.methods.traces import Trace

CLEAR_SHAPE = 0.25  # of `inhale_evidence`
LEAST_COVERED = 0.5  # of the frames


@dataclass(frozen=True)
class Match:
    """The trace at each frame, rising on inhaling. values, covered: (frame,). offset: s."""

    values: np.ndarray
    covered: np.ndarray
    offset: float
    inverted: bool
    sign_is_clear: bool = True  # from the trace's own shape

    def turned_over(self) -> "Match":
        return replace(self, values=-self.values, inverted=not self.inverted)

    def figures(self, compared_with: np.ndarray | None = None) -> TraceFigures:
        """compared_with: (frame,), the images' own signal."""
        correlation = None if compared_with is None else self.correlation(compared_with)
        return TraceFigures(trace_offset_s=self.offset, trace_inverted=self.inverted, trace_correlation=correlation)

    def correlation(self, signal: np.ndarray) -> float:
        """Pearson's r with a signal (frame,), where the trace has values."""
        return float(np.corrcoef(self.values[self.covered], signal[self.covered])[0, 1])

    def scaled_to(self, amplitude: np.ndarray) -> np.ndarray:
        """(frame,): the trace with the mean and the SD of `amplitude`; NaN where it has no value."""
        own = amplitude[self.covered]
        theirs = self.values[self.covered]
        standardised = (self.values - theirs.mean()) / theirs.std()
        return np.where(self.covered, standardised * own.std() + own.mean(), np.nan)


def match_trace(trace: Trace, times: np.ndarray, offset: float, estimate_from: np.ndarray | None = None) -> Match:
    """times: (frame,), s. With a signal (frame,) to `estimate_from`, `offset` only decides between near ties."""
    evidence = trace.inhale_evidence()
    inverted = evidence < -CLEAR_SHAPE  # most traces rise
    offset += trace.clock_offset(times - offset)
    if estimate_from is not None:
        # Half a breath on, a regular trace fits the other way up too, so its shape has the benefit of a near tie.
        fit = trace.best_fit(times, -estimate_from if inverted else estimate_from, offset)
        offset = fit.offset
        inverted ^= fit.is_opposed
    trace = Trace(trace.times, -trace.values if inverted else trace.values)
    values, covered = trace.at(times, offset)
    if covered.mean() < LEAST_COVERED:
        raise InputError(
            _(
                "The trace ({trace_start:.1f} to {trace_end:.1f} s) covers less than half of the frames ({start:.1f} to"
                " {end:.1f} s). Set its offset, or have it estimated."
            ).format(
                trace_start=trace.times[0] + offset, trace_end=trace.times[-1] + offset, start=times[0], end=times[-1]
            )
        )
    return Match(values, covered, offset, inverted, sign_is_clear=evidence * (-1) ** inverted > CLEAR_SHAPE)


def breath_figures(breathing: Breathing, bins: int) -> BreathFigures:
    return BreathFigures(
        breaths_per_minute=breathing.breaths_per_minute,
        breaths=len(breathing.end_inhale),
        irregular_breaths=breathing.irregular_breaths,
        rejected_frames=int(np.sum(breathing.bin == REJECTED)),
        frames_per_bin=np.bincount(breathing.bin + 1, minlength=bins + 1)[1:].tolist(),
        end_inhale_frames=breathing.end_inhale.tolist(),
        end_exhale_frames=breathing.end_exhale.tolist(),
    )
