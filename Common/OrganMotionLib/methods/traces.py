"""An external breathing trace, matched to frames by time."""

from dataclasses import dataclass

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.methods.breaths import NoBreathing, find_turns, inhale_evidence
from OrganMotionLib.methods.timeline import Timeline

SEARCH_STEP_S = 0.05
FINE_STEPS = 51  # within a search step either way
LEAST_OVERLAP = 0.8  # of the shorter of the two, at an offset that is searched
LEAST_COVERAGE = 0.5  # of the frames
LEAST_CORRELATION = 0.5  # under this, the best offset is one of chance
NEAR_TIE = 0.005  # of correlation; regular breathing fits this well a whole breath on
RIVAL_VARIANCE_RATIO = 2  # residuals hold few independent samples, so a smaller ratio arises by chance
STEP_LOSS = 0.001  # of correlation, for a breath of 4 s that is half a search step out
OPPOSED_PENALTY = 0.01  # of correlation
LONGEST_TRACE_S = 86_400
ZERO_S = 1.0  # a clock that starts within this counts from zero
LEAST_VARIANCE = 1e-9  # of the greatest; less is the FFT's rounding


@dataclass(frozen=True)
class Fit:
    """A trace at the offset where it follows a signal best."""

    offset: float  # s, added to the trace's times
    is_opposed: bool  # it falls as the signal rises
    correlation: float  # Pearson's r, once it is the right way up
    correlogram: np.ndarray  # (shifts,): r at every offset that was searched

    @property
    def has_rival(self) -> bool:
        """Whether another offset fits about as well, as with regular breathing."""
        scores = np.abs(self.correlogram)
        return bool(np.sum(_fits_as_well(scores[_is_peak(scores)])) > 1)


@dataclass(frozen=True)
class Trace:
    """times: (samples,) rising. values: (samples,) in any unit.

    A file may leave its clock open, and `settle_clock` has to come first:
    units_s: the seconds that one unit of `times` may be.
    has_origin: False if time 0 is merely where the log happens to start.
    found_offset: s, to the frames' clock, if the images had to give it.
    """

    times: np.ndarray
    values: np.ndarray
    units_s: tuple[float, ...] = (1,)
    has_origin: bool = True
    found_offset: float | None = None

    def at(self, times: np.ndarray, offset: float) -> tuple[np.ndarray, np.ndarray]:
        """The values at `times` (frames,) once `offset` is added to the trace's clock, and which of them it covers."""
        own = Timeline.of(self.times)
        wanted = times - offset
        covered = np.zeros(len(times), bool)
        for clip in own.clips:
            first, last = own.times[clip][[0, -1]]
            covered |= (wanted >= first - own.interval) & (wanted <= last + own.interval)
        return np.interp(wanted, self.times, self.values), covered

    def clock_offset(self, times: np.ndarray) -> float:
        """0 on a shared clock. A trace from zero that misses most `times` (frames,) starts with the first."""
        assert self.units_s == (1,), "the clock is not settled"
        if self.found_offset is not None:
            return self.found_offset
        counts_from_zero = abs(self.times[0]) < ZERO_S
        shared = self.at(times, 0)[1].mean()
        restarted = self.at(times, times[0])[1].mean()
        return float(times[0]) if counts_from_zero and shared < LEAST_COVERAGE and restarted > shared else 0.0

    def inhale_evidence(self) -> float:
        """Positive if its shape says that it rises on inhaling."""
        timeline = Timeline.of(self.times)
        turns = find_turns(self.values, timeline)
        if objection := turns.objection():
            raise NoBreathing(_("in the trace, {objection}").format(objection=objection))
        return inhale_evidence(self.values, turns, timeline)

    def best_fit(self, times: np.ndarray, signal: np.ndarray, expected: float) -> Fit:
        """Either way up, though a trace that runs against `signal` has to fit clearly better.

        times, signal: (frames,). expected: s, the offset that wins a near tie.
        """
        offsets, scores = self._correlogram(times, signal)
        fits = []
        for sign in (1, -1):
            if (coarse := _best_offset(offsets, sign * scores, expected)) is not None:
                fine = coarse + np.linspace(-1, 1, FINE_STEPS) * SEARCH_STEP_S
                correlations = [self.correlation(times, sign * signal, offset) for offset in fine]
                best = max(range(FINE_STEPS), key=correlations.__getitem__)
                fits.append(Fit(float(fine[best]), sign < 0, correlations[best], scores))
        if not fits:
            raise InputError(_("The trace matches the images at no offset. Check that it belongs to this recording."))
        return max(fits, key=lambda fit: fit.correlation - OPPOSED_PENALTY * fit.is_opposed)

    def _correlogram(self, times: np.ndarray, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Offsets in s, and Pearson's r with `signal` at each: both (shifts,)."""
        if max(np.ptp(self.times), np.ptp(times)) > LONGEST_TRACE_S:
            raise InputError(_("The trace or the recording spans more than a day. Cut it, or type the offset."))
        grid = np.arange(times[0], times[-1], SEARCH_STEP_S)
        ours, seen = Trace(times, signal).at(grid, 0)
        theirs, known = self.at(np.arange(self.times[0], self.times[-1], SEARCH_STEP_S), 0)
        scores = _sliding_correlation(ours, seen, theirs, known)
        return times[0] - self.times[0] + (np.arange(len(scores)) - len(theirs) + 1) * SEARCH_STEP_S, scores

    def correlation(self, times: np.ndarray, signal: np.ndarray, offset: float) -> float:
        """Pearson's r over the frames that the trace covers. times, signal: (frames,)."""
        values, covered = self.at(times, offset)
        return float(np.corrcoef(values[covered], signal[covered])[0, 1])


def _best_offset(offsets: np.ndarray, scores: np.ndarray, expected: float) -> float | None:
    """Of a correlogram, (shifts,) each. Of near ties, the one closest to `expected`; None if all are of chance."""
    if scores.max() < LEAST_CORRELATION:
        return None
    tied = _is_peak(scores) & _fits_as_well(scores) & (scores > scores.max() - NEAR_TIE)
    return float(min(offsets[tied], key=lambda offset: abs(offset - expected)))


def _is_peak(scores: np.ndarray) -> np.ndarray:
    return (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1))


def _fits_as_well(scores: np.ndarray) -> np.ndarray:
    """As the best of these correlations. The residual variance is proportional to 1 - r."""
    return 1 - scores < RIVAL_VARIANCE_RATIO * (1 - scores.max()) + STEP_LOSS


def _sliding_correlation(a: np.ndarray, a_known: np.ndarray, b: np.ndarray, b_known: np.ndarray) -> np.ndarray:
    """Pearson's r at every shift, over the samples that both know; 0 where those are too few.

    a, a_known: (m,). b, b_known: (n,). Returns (m + n - 1,), from the shift at which b ends where a starts.
    """
    from scipy.signal import correlate  # slow to import, and most jobs have no trace

    a = (a - a.mean()) * a_known
    b = (b - b.mean()) * b_known

    def total(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return correlate(x.astype(float), y.astype(float), method="fft")

    count = np.maximum(total(a_known, b_known), 1)
    sum_a = total(a, b_known)
    sum_b = total(a_known, b)
    spread = (total(a * a, b_known) - sum_a**2 / count) * (total(a_known, b * b) - sum_b**2 / count)
    spread = np.maximum(spread, LEAST_VARIANCE * spread.max() + np.finfo(float).tiny)
    scores = (total(a, b) - sum_a * sum_b / count) / np.sqrt(spread)
    return np.where(count >= LEAST_OVERLAP * min(a_known.sum(), b_known.sum()), scores, 0)
