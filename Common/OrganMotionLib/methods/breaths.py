"""The breaths in a signal: where they turn, how fast they come, and which way is inhale.

Turns are the extrema of the smoothed signal whose prominence is a set share of its range.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.methods.peaks import find_peaks
from OrganMotionLib.methods.timeline import Timeline, runs

SLOWEST_PER_MINUTE = 3
FASTEST_PER_MINUTE = 90
SMALLEST_BREATH = 0.2  # the least prominence, of the range between the signal's 5th and 95th percentile
CUT_OFF_PROMINENCE = 0.25  # of that, on the side of a turn that the clip cuts off
APNOEA_PERIODS = 3  # times the lower quartile of the periods

# The SD of the Gaussian: first against noise, then against the heartbeat.
FIRST_SMOOTHING_S = 0.06
SMOOTHING_PERIODS = 0.05
MOST_SMOOTHING_S = 0.3

# Noise can split breaths, which the autocorrelation shows by repeating at a longer lag than the turns do.
SPLIT_RATIO = 1.1  # of that lag to the mean time between peaks
LEAST_AUTOCORRELATION = 0.3
FIRST_PEAK_SHARE = 0.7  # of the highest peak: a later one may be a little higher by chance
FEWEST_REPEATS = 4  # of a lag, within the clip

LONGEST_LONE_BREATH_S = 12.0
LONE_RETURN = 0.35  # of the range, within which a lone breath ends where it began

# A rest stays within a narrow band of depth. It is a hold if it lasts longer than a usual breath.
SHORTEST_HOLD_S = 4.0
SHORTEST_HOLD_BREATHS = 1.0
HOLD_BAND = 0.12  # of a usual breath's depth

# Beside the skewness counts the log ratio of the curvatures at the turns. It rests on few frames, so it is held down.
SHARPNESS_WEIGHT = 0.25
MOST_SHARPNESS = 1.5
LEAST_CURVATURE = 1e-12


class NoBreathing(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(_("No breathing found: {cause}.").format(cause=cause))
        self.cause = cause


@dataclass(frozen=True)
class Turns:
    """Frames at which a signal turns. Within a clip, peaks and troughs alternate."""

    peaks: np.ndarray
    troughs: np.ndarray
    smooth: np.ndarray
    period: float  # the median of the breaths without a hold, in seconds; NaN without a whole breath
    holds: list[slice] = field(default_factory=list)  # the frames of each held breath or apnoea, at any depth

    @property
    def in_order(self) -> np.ndarray:
        """(turn,): the frames of both kinds."""
        return np.sort(np.r_[self.peaks, self.troughs])

    def objection(self) -> str:
        """Why these turns are not breathing, or nothing if they may be."""
        if np.isnan(self.period):
            return _("there is not one whole breath. Record for at least two breaths")
        rate = 60 / self.period
        if not SLOWEST_PER_MINUTE <= rate <= FASTEST_PER_MINUTE:
            return _(
                "what changes does so {rate:.0f} times a minute, outside {slowest_per_minute}–{fastest_per_minute}."
                " Check the frame rate, and that the view shows an organ that moves with breathing"
            ).format(rate=rate, slowest_per_minute=SLOWEST_PER_MINUTE, fastest_per_minute=FASTEST_PER_MINUTE)
        return ""


def find_turns(signal: np.ndarray, timeline: Timeline) -> Turns:
    """signal: (frame,). A second pass smooths by the period, which removes the heartbeat and steadies pauses."""
    rough = _turns(timeline.smooth(signal, FIRST_SMOOTHING_S), timeline)
    if np.isnan(rough.period):
        return rough
    turns = _turns(timeline.smooth(signal, min(SMOOTHING_PERIODS * rough.period, MOST_SMOOTHING_S)), timeline)
    lag = _autocorrelation_period(rough.smooth, timeline)
    periods = np.diff(timeline.running[turns.peaks])
    # One part of a split breath is at most half of it. Without one, the lag is only that of the deepest breaths.
    if len(periods) and lag > SPLIT_RATIO * periods.mean() and lag > 2 * periods.min():
        return _turns(timeline.smooth(signal, min(2 * SMOOTHING_PERIODS * lag, MOST_SMOOTHING_S)), timeline)
    return turns


def _autocorrelation_period(signal: np.ndarray, timeline: Timeline) -> float:
    """Seconds to the first high peak of the autocorrelation in the longest clip; NaN if there is none."""
    values = max((signal[clip] for clip in timeline.clips), key=len)
    length = fft.next_fast_len(2 * len(values), real=True)
    autocovariance = fft.irfft(np.abs(fft.rfft(values - values.mean(), length)) ** 2, length)
    longest_lag = min(len(values) // FEWEST_REPEATS, round(60 / SLOWEST_PER_MINUTE / timeline.interval))
    least = LEAST_AUTOCORRELATION * autocovariance[0]
    lags = find_peaks(autocovariance[:longest_lag], prominence=least)[0]
    lags = lags[autocovariance[lags] > least]
    if not len(lags):
        return np.nan
    is_high = autocovariance[lags] > FIRST_PEAK_SHARE * autocovariance[lags].max()
    return float(lags[is_high][0] * timeline.interval)


def _turns(smooth: np.ndarray, timeline: Timeline) -> Turns:
    depth = np.ptp(np.percentile(smooth, [5, 95]))
    rests = _rests(smooth, HOLD_BAND * depth, timeline)
    peaks, troughs = (list[np.ndarray]() for _ in range(2))
    for clip in timeline.clips:
        tops, bottoms = (clip.start + frames for frames in _clip_turns(smooth[clip], SMALLEST_BREATH * depth))
        own_rests = [rest for rest in rests if clip.start <= rest.start < clip.stop]
        for frame, rise in _turns_into_rests(smooth, np.r_[tops, bottoms], own_rests):
            if rise > SMALLEST_BREATH * depth:
                tops = np.union1d(tops, frame)
            elif rise < -SMALLEST_BREATH * depth:
                bottoms = np.union1d(bottoms, frame)
        peaks.append(tops)
        troughs.append(bottoms)
    breaths = [slice(start, end) for frames in (*peaks, *troughs) for start, end in pairwise(frames)]
    if not breaths and len(timeline.clips) == 1 and (lone := _lone_breath(smooth, peaks[0], troughs[0], timeline)):
        return lone
    if not breaths:
        return Turns(np.concatenate(peaks), np.concatenate(troughs), smooth, np.nan)
    holds = _holds(rests, breaths, timeline)
    lengths = unheld_lengths(breaths, holds, timeline)
    # An apnoea that drifts is no hold. But it is no breath either, and in a short clip it would be the median one.
    period = np.median(lengths[lengths < APNOEA_PERIODS * np.percentile(lengths, 25, method="lower")])
    return Turns(np.concatenate(peaks), np.concatenate(troughs), smooth, float(period), holds)


def _lone_breath(smooth: np.ndarray, peaks: np.ndarray, troughs: np.ndarray, timeline: Timeline) -> Turns | None:
    """A clip that holds one breath may begin and end at its turns, where they cannot stand out."""
    for sign, middles in ((1, peaks), (-1, troughs)):
        for middle in middles[(middles > 1) & (middles < len(smooth) - 2)]:
            values = sign * smooth
            ends = np.array([1 + values[1:middle].argmin(), middle + values[middle:-1].argmin()])
            period = float(np.ptp(timeline.times[ends]))
            if (
                min(values[middle] - values[ends]) > (1 - LONE_RETURN) * np.ptp(values)
                and period < LONGEST_LONE_BREATH_S
            ):
                lone = np.array([middle])
                return Turns(lone, ends, smooth, period) if sign > 0 else Turns(ends, lone, smooth, period)
    return None


def _clip_turns(values: np.ndarray, smallest: float) -> tuple[np.ndarray, np.ndarray]:
    def tops(curve: np.ndarray) -> np.ndarray:
        # A turn near either end is cut short, so it has to stand out in full on its inner side only.
        floor = [curve.min() - smallest]
        frames = find_peaks(np.r_[floor, curve, floor], prominence=smallest)[0] - 1
        falls_to_ends = np.minimum(
            curve[frames] - np.minimum.accumulate(curve)[frames],
            curve[frames] - np.minimum.accumulate(curve[::-1])[::-1][frames],
        )
        return frames[falls_to_ends > CUT_OFF_PROMINENCE * smallest]

    if not smallest > 0 or np.ptp(values) < smallest:
        return np.zeros(0, int), np.zeros(0, int)
    return tops(values), tops(-values)


def _turns_into_rests(smooth: np.ndarray, turns: np.ndarray, rests: list[slice]) -> Iterator[tuple[int, float]]:
    """A clip may end, or begin, in a rest with no breath beyond it. The breath then turns where it comes to a stop.

    turns: (turn,), the clip's others. Yields such a frame, and its height above the turn next to it.
    """
    if not len(turns):
        return
    before = [(np.r_[rest][::-1], turns.min()) for rest in rests if rest.stop <= turns.min()]
    after = [(np.r_[rest], turns.max()) for rest in rests if rest.start > turns.max()]
    for frames, neighbour in before[-1:] + after[:1]:
        speeds = np.abs(np.diff(smooth[frames]))
        stop = int(frames[np.argmax(speeds <= speeds.mean())])
        stroke = np.arange(min(neighbour, stop), max(neighbour, stop) + 1)
        rises = smooth[stroke] - smooth[neighbour]
        furthest = np.abs(rises).argmax()
        yield stroke[furthest], rises[furthest]


def _rests(smooth: np.ndarray, band: float, timeline: Timeline) -> list[slice]:
    """The stretches in which a signal, (frame,), stays within `band` for as long as the shortest hold."""
    width = 2 * round(SHORTEST_HOLD_S / timeline.interval / 2) + 1
    smooth = timeline.smooth(smooth, MOST_SMOOTHING_S)
    rests = []
    for clip in timeline.clips:
        spread = maximum_filter1d(smooth[clip], width) - minimum_filter1d(smooth[clip], width)
        spread[: width // 2] = spread[len(spread) - width // 2 :] = np.inf
        is_still = maximum_filter1d(spread < band, width)
        rests += [slice(clip.start + run.start, clip.start + run.stop) for run in runs(is_still) if is_still[run.start]]
    return rests


def _holds(rests: list[slice], breaths: list[slice], timeline: Timeline) -> list[slice]:
    """The rests that outlast a usual breath. That is one without a rest, or else what a breath has beside its rest."""
    lengths, resting = _lengths(breaths, rests, timeline)
    usual = np.median(lengths[resting == 0] if 0 in resting else lengths - resting)
    return [rest for rest in rests if np.ptp(timeline.times[rest]) >= SHORTEST_HOLD_BREATHS * usual]


def unheld_lengths(breaths: list[slice], holds: list[slice], timeline: Timeline) -> np.ndarray:
    """Seconds from turn to turn, of the breaths that have no part in a hold, or of all if each has."""
    lengths, held = _lengths(breaths, holds, timeline)
    return lengths[held == 0] if 0 in held else lengths


def _lengths(breaths: list[slice], rests: list[slice], timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """(breath,) each, in seconds: its length, and how much of that lies in the rests."""
    is_still = np.zeros(len(timeline), bool)
    for rest in rests:
        is_still[rest] = True
    lengths = [timeline.times[breath.stop] - timeline.times[breath.start] for breath in breaths]
    return np.array(lengths), timeline.interval * np.array([is_still[breath].sum() for breath in breaths])


def inhale_evidence(signal: np.ndarray, turns: Turns, timeline: Timeline) -> float:
    """Positive if the signal rises on inhaling: breathing rests at end-exhale and turns sharply at end-inhale.

    signal: (frame,). Real traces give 0.3 to 1.5; a sine gives 0.
    """
    swing = signal - timeline.smooth(signal, turns.period)
    swing -= swing.mean()
    skewness = np.mean(swing**3) / swing.std() ** 3
    curvature = np.abs(np.gradient(np.gradient(turns.smooth))) + LEAST_CURVATURE
    sharpness = np.log(np.median(curvature[turns.peaks]) / np.median(curvature[turns.troughs]))
    return float(skewness + SHARPNESS_WEIGHT * np.clip(sharpness, -MOST_SHARPNESS, MOST_SHARPNESS))
