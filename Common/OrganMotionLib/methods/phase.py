"""From a signal that rises on inhaling to amplitude, phase and bins.

amplitude = (signal − median trough) / (median peak − median trough). Phase is linear in time between end-exhales.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from OrganMotionLib.methods.breaths import NoBreathing, Turns, find_turns, unheld_lengths
from OrganMotionLib.methods.timeline import Timeline
from OrganMotionLib.options import BinningOptions

REJECTED = -1

# A regular breath, in multiples of the usual one.
REGULAR_LENGTH = (0.55, 1.8)
REGULAR_DEPTH = (0.45, 1.6)
REGULAR_END_EXHALE = 0.25
COUGH_SPEED = 2.5

SPEED_SMOOTHING_PERIODS = 0.02  # SD of a Gaussian, short enough to leave a cough
INHALE_SHARE = (0.3, 0.6)  # of a period: the limits of the time that inhaling takes
MOST_EXTRAPOLATED = 0.75  # of a period beyond a clip's outermost turn; further, the phase is unknown


@dataclass(frozen=True)
class Breathing:
    """One value per frame, and the frames at which breaths turn."""

    times: np.ndarray
    amplitude: np.ndarray
    phase: np.ndarray
    bin: np.ndarray
    end_inhale: np.ndarray
    end_exhale: np.ndarray
    breaths_per_minute: float
    irregular_breaths: int
    holds: list[slice] = field(default_factory=list)  # the frames of each held breath or apnoea


def analyse(
    signal: np.ndarray, timeline: Timeline, options: BinningOptions, unusable: np.ndarray | None = None
) -> Breathing:
    """signal: (frame,), in any unit. Frames marked in `unusable`, (frame,), are always rejected."""
    turns = find_turns(signal, timeline)
    if objection := turns.objection():
        raise NoBreathing(objection)
    rate = _mean_rate(turns, timeline)
    turns = _around_apnoeas(turns, timeline)
    low = np.median(signal[turns.troughs])
    high = np.median(signal[turns.peaks])
    amplitude = (signal - low) / (high - low)
    from_inhale = options.phase_zero == "end-inhale"
    zeros = turns.peaks if from_inhale else turns.troughs
    halfway = turns.troughs if from_inhale else turns.peaks
    phase, rejected = _phase(zeros, halfway, turns.period, timeline)
    irregular = _irregular_breaths(amplitude, turns, timeline)
    if options.reject_irregular:
        for breath in irregular:
            rejected[breath] = True
    if unusable is not None:
        rejected |= unusable
    bins = np.where(rejected, REJECTED, equal_width_bins(amplitude, phase, options))
    return Breathing(
        timeline.times, amplitude, phase, bins, turns.peaks, turns.troughs, rate, len(irregular), turns.holds
    )


def _within(frames: np.ndarray, clip: slice) -> np.ndarray:
    return frames[(frames >= clip.start) & (frames < clip.stop)]


def _mean_rate(turns: Turns, timeline: Timeline) -> float:
    """Of the breaths that hold no hold, if there are any."""
    breaths = [
        slice(start, end)
        for clip in timeline.clips
        for frames in (turns.peaks, turns.troughs)
        for start, end in pairwise(_within(frames, clip))
    ]
    return float(60 / unheld_lengths(breaths, turns.holds, timeline).mean())


def _around_apnoeas(turns: Turns, timeline: Timeline) -> Turns:
    """An apnoea gets an end-exhale at either end, so that it is rejected without the breaths beside it."""
    troughs = turns.troughs
    times = timeline.times
    rise = np.clip(_usual_halfway_phase(troughs, turns.peaks, timeline), *INHALE_SHARE) * turns.period
    rest = np.median(turns.smooth[troughs])
    near_rest = rest + REGULAR_END_EXHALE * (np.median(turns.smooth[turns.peaks]) - rest)
    for clip in timeline.clips:
        for before, after in pairwise(_within(turns.peaks, clip)):
            ends = np.searchsorted(times, [times[before] + turns.period - rise, times[after] - rise])
            if times[after] - times[before] > REGULAR_LENGTH[1] * turns.period and max(turns.smooth[ends]) < near_rest:
                troughs = np.union1d(troughs[(troughs < before) | (troughs > after)], ends)
    return replace(turns, troughs=troughs)


def _phase(zeros: np.ndarray, halfway: np.ndarray, period: float, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """Phase, linear in time from one zero to the next, and the frames too far from any turn to have one."""
    times = timeline.times
    cycles = np.zeros(len(times))
    unknown = np.ones(len(times), bool)
    between = _usual_halfway_phase(zeros, halfway, timeline)
    for clip in timeline.clips:
        own = _within(zeros, clip)
        others = _within(halfway, clip)
        if not len(own) and not len(others):
            continue
        knots = dict(zip(own, map(float, range(len(own))), strict=True))
        # The breaths that a clip cuts off are pinned by their other turn, where it shows.
        if len(others) and (not len(own) or others[0] < own[0]):
            knots[others[0]] = between - 1
        if len(others) and len(own) and others[-1] > own[-1]:
            knots[others[-1]] = len(own) - 1 + between
        frames = sorted(knots)
        beyond = (times[clip] - np.clip(times[clip], times[frames[0]], times[frames[-1]])) / period
        cycles[clip] = np.interp(times[clip], times[frames], [knots[frame] for frame in frames]) + beyond
        unknown[clip] = np.abs(beyond) > MOST_EXTRAPOLATED
    # Rounded first, so that no phase just under 1 is written out as 1.
    return np.round(cycles, 6) % 1, unknown


def _usual_halfway_phase(zeros: np.ndarray, halfway: np.ndarray, timeline: Timeline) -> float:
    times = timeline.times
    shares = [
        (times[middle] - times[start]) / (times[end] - times[start])
        for clip in timeline.clips
        for start, end in pairwise(_within(zeros, clip))
        for middle in _within(halfway, slice(start, end))
    ]
    return float(np.median(shares)) if shares else 0.5


def _irregular_breaths(amplitude: np.ndarray, turns: Turns, timeline: Timeline) -> list[slice]:
    """Breaths, from end-exhale to end-exhale, that are too long, short, deep, shallow, sudden or badly ended."""
    speed = np.abs(np.gradient(timeline.smooth(amplitude, SPEED_SMOOTHING_PERIODS * turns.period), timeline.times))
    breaths = []
    for clip in timeline.clips:
        edges = [clip.start, *_within(turns.troughs, clip), clip.stop]
        breaths += [(slice(start, end), start > clip.start, end < clip.stop) for start, end in pairwise(edges)]
    with_peaks = [breath for breath, *_ in breaths if len(_within(turns.peaks, breath))]
    usual_speed = np.median([speed[breath][1:-1].max(initial=0) for breath in with_peaks])

    def is_regular(breath: slice, starts: bool, ends: bool) -> bool:
        values = amplitude[breath]
        length = np.ptp(timeline.times[breath]) / turns.period + timeline.interval / turns.period
        end_exhales = values[[0, -1]][[starts, ends]]
        return bool(
            length <= REGULAR_LENGTH[1]
            and values.max() <= REGULAR_DEPTH[1]
            and (not (starts and ends) or (length >= REGULAR_LENGTH[0] and values.max() >= REGULAR_DEPTH[0]))
            and np.all(np.abs(end_exhales) <= REGULAR_END_EXHALE)
            and speed[breath][1:-1].max(initial=0) <= COUGH_SPEED * usual_speed
        )

    return [breath for breath, starts, ends in breaths if not is_regular(breath, starts, ends)]


def in_window(phase: np.ndarray | float, start: float, end: float) -> np.ndarray:
    """Whether each phase, in an array of any shape, lies in a window, which may wrap through 0."""
    return np.asarray((phase - start) % 1 < ((end - start) % 1 or 1))


def equal_width_bins(amplitude: np.ndarray, phase: np.ndarray, options: BinningOptions) -> np.ndarray:
    """(frame,): each frame's bin, from its amplitude and its phase. Bin 0 is centred on phase 0."""
    if options.sort_by == "phase":
        return np.floor(phase * options.bins + 0.5).astype(int) % options.bins
    depth = amplitude if options.phase_zero == "end-exhale" else 1 - amplitude
    return np.clip(np.floor(depth * (options.bins - 1) + 0.5), 0, options.bins - 1).astype(int)


def with_equal_counts(breathing: Breathing, options: BinningOptions) -> Breathing:
    """The same frames in the same order, with the bins' edges moved until their counts differ by one at most."""
    if options.sort_by == "phase":
        place = (breathing.phase + 0.5 / options.bins) % 1
    else:
        place = breathing.amplitude if options.phase_zero == "end-exhale" else -breathing.amplitude
    kept = np.flatnonzero(breathing.bin != REJECTED)
    bins = breathing.bin.copy()
    bins[kept[np.argsort(place[kept], kind="stable")]] = np.arange(len(kept)) * options.bins // max(len(kept), 1)
    return replace(breathing, bin=bins)
