"""End-diastole and end-systole in the mean cycle, the bounds of the beats, and which beats are fit to merge.

The two turns are those of the ventricle's size: the middle of the time for which it is at its largest, and smallest.
`cycles` is always (frames,): the beats since some start, so that its fraction is the phase. Times are in seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import median_filter

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.methods.timeline import runs

SAMPLES = 200
FULL = 0.1  # of the stroke, within which the ventricle is all but at its largest
EMPTY = 0.05
EJECTING = 0.5  # of the stroke, where the curve is steepest
LONGEST_START = 0.18  # of a cycle, from end-diastole until that much is ejected
LONGEST_WAIT_S = 0.3  # of a ventricle that stays full for longer, only the end counts
PREMATURE = 0.89  # of the length of the beats around
OVERLONG = 1.15
BEATS_AROUND = 9
LEAST_SHARE = 0.7  # of a beat, from which its length can be told
RESTING = 0.5  # of the walls' top speed
LEAST_EJECTED = 0.1  # of the stroke
SPOILED_MISFIT = 3.0  # of the usual misfit
MISFIT_PERCENTILE = 80  # of a beat's frames
LEAST_SPOILED_MISFIT = 1.0  # changes between frames, on top of that
SHORTEST_SHARE = 1e-6
EPSILON = 1e-12
SPOILED_TRAVEL = 0.025  # of the picture's width within one beat, and twice what the other beats drift


def mean_cycle(curve: np.ndarray, times: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """(SAMPLES,), from 0 to 1: the curve's mean change at each phase, summed round the cycle. So drift drops out."""
    phases = np.arange(np.floor(cycles[0]), np.floor(cycles[-1]) + 1)[:, None] + np.arange(SAMPLES + 1) / SAMPLES
    changes = np.diff(CubicSpline(times, curve)(np.interp(phases, cycles, times, left=np.nan, right=np.nan)))
    change = np.nansum(changes, 0) / np.maximum(np.isfinite(changes).sum(0), 1)
    level = np.cumsum(np.r_[0, (change - change.mean())[:-1]])
    return np.asarray((level - level.min()) / (np.ptp(level) + EPSILON))


def end_systole(cycle: np.ndarray) -> float:
    """The phase at the circular mean of where a (SAMPLES,) `mean_cycle` is all but at its peak."""
    weights = np.maximum(cycle - (1 - EMPTY), 0)
    return float(np.angle(weights @ np.exp(2j * np.pi * np.arange(SAMPLES) / SAMPLES)) / (2 * np.pi) % 1)


def end_diastole(cycle: np.ndarray, period: float) -> float:
    """The phase at the middle of a (SAMPLES,) `mean_cycle`'s trough; but not long before ejection."""
    before_systole = (cycle.argmax() - np.arange(SAMPLES)) % SAMPLES
    room = np.maximum(FULL - cycle[before_systole], 0)
    last = int(np.argmax(room > 0))
    waiting = np.arange(last, min(last + 1 + int(SAMPLES * LONGEST_WAIT_S / period), SAMPLES))
    largest = np.average(waiting, weights=room[waiting] + EPSILON)
    ejecting = np.argmax(cycle[before_systole] < EJECTING)
    return float((cycle.argmax() - min(largest, ejecting + LONGEST_START * SAMPLES)) / SAMPLES % 1)


def frames_at(cycles: np.ndarray, phase: float) -> list[int]:
    """The frame nearest to each passing of `phase` by (frames,) `cycles`, even just outside the clip."""
    reach = np.median(np.diff(cycles))
    moments = np.arange(np.ceil(cycles[0] - phase - reach), cycles[-1] - phase + reach) + phase
    return [int(np.abs(cycles - moment).argmin()) for moment in moments]


def turns_in_one_beat(
    curve: np.ndarray, end_diastoles: list[int], end_systoles: list[int]
) -> tuple[list[int], list[int]]:
    """Those that the clip really shows. A clip of under a beat has extremes too, where it was cut.

    curve: (frames,), rising in systole. Ejection must follow an end-diastole, and the walls rest at either turn.
    """
    speed = np.abs(np.gradient(curve))
    is_cut = speed > RESTING * speed.max()
    is_cut[1:-1] = False
    ejected = (np.maximum.accumulate(curve[::-1])[::-1] - curve) / np.ptp(curve)
    return (
        [frame for frame in end_diastoles if not is_cut[frame] and ejected[frame] > LEAST_EJECTED],
        [frame for frame in end_systoles if not is_cut[frame]],
    )


def moved(cycles: np.ndarray, frames_by_phase: dict[float, list[int]]) -> np.ndarray:
    """(frames,) `cycles`, bent so that each given frame is exactly at its phase, in the beat where that is nearest."""
    shifts: dict[float, float] = {}
    for phase in frames_by_phase:
        shifts |= dict.fromkeys(np.arange(np.floor(cycles[0]) - 1, cycles[-1] + 2) + phase, 0.0)
    for phase, frames in frames_by_phase.items():
        beats = np.round(cycles[frames] - phase)
        if len(set(beats)) < len(beats):
            raise InputError(_("Two of the given frames are in one beat. If beats were missed, give the heart rate."))
        shifts |= dict(zip(beats + phase, cycles[frames] - beats - phase, strict=True))
    wanted = np.array(sorted(shifts))
    found = wanted + [shifts[each] for each in wanted]
    if np.any(np.diff(found) <= 0):
        raise InputError(_("The given frames put a beat's end-systole before its end-diastole. Try swapping the two."))
    return np.asarray(np.interp(cycles, found, wanted))


@dataclass(frozen=True)
class Beat:
    frames: slice
    length: float  # seconds; for a beat that the clip cuts off, as if it had gone on at its pace
    share: float  # of a cycle that is in the clip
    is_ectopic: bool  # early, late, or after an early one
    is_spoiled: bool


def find_beats(
    cycles: np.ndarray, times: np.ndarray, misfit: np.ndarray, path: np.ndarray, end_systole: float
) -> list[Beat]:
    """cycles: from an end-diastole. misfit: (frames,). path: (frames, 2), the heart's drift in picture widths.

    end_systole: its phase.
    """
    parts = runs(np.floor(cycles))
    edges = np.clip([np.floor(cycles[part.start]) + np.array([0, 1]) for part in parts], cycles[0], cycles[-1])
    shares = np.ptp(edges, axis=1)
    lengths = np.ptp(np.interp(edges, cycles, times), axis=1) / np.maximum(shares, SHORTEST_SHARE)
    judged = shares >= min(LEAST_SHARE, shares.max())
    lengths[~judged] = np.median(lengths[judged])
    pace = lengths / median_filter(lengths, BEATS_AROUND, mode="reflect")
    is_ectopic = (pace < PREMATURE) | (pace > OVERLONG) | np.r_[False, pace[:-1] < PREMATURE]

    # A beat that is cut short shuts its valves half filled, as the reference never does. Only its systole can fit.
    is_short = lengths < PREMATURE * np.median(lengths[judged])
    comparable = ~np.repeat(is_short, [part.stop - part.start for part in parts]) | (cycles % 1 <= end_systole)
    misfits = np.array([_high(misfit[part][comparable[part]]) for part in parts])
    travels = np.array([np.linalg.norm(np.ptp(path[part], axis=0)) for part in parts])
    travels *= np.minimum(np.median(lengths[judged]) / lengths, 1)  # a long beat has more time to drift
    # The reference fits itself, so it says nothing of what is usual.
    usual_misfit = np.median(np.sort(misfits[judged])[min(1, judged.sum() - 1) :])
    usual_travel = np.median(np.sort(travels[judged])[min(1, judged.sum() - 1) :])
    is_spoiled = travels > max(SPOILED_TRAVEL, 2 * usual_travel)
    is_spoiled |= misfits > SPOILED_MISFIT * usual_misfit + LEAST_SPOILED_MISFIT
    is_spoiled &= judged.sum() > 2  # of two, neither is the odd one
    return [
        Beat(part, float(lengths[n]), float(shares[n]), bool(is_ectopic[n]), bool(is_spoiled[n]))
        for n, part in enumerate(parts)
    ]


def _high(misfit: np.ndarray) -> float:
    return float(np.percentile(misfit, MISFIT_PERCENTILE)) if len(misfit) else 0.0


def mean_timing(cycles: np.ndarray, times: np.ndarray, good: list[Beat]) -> Callable[[np.ndarray], np.ndarray]:
    """From a phase of the reference to the share of an average good beat that has passed. Arrays are (frames,)."""
    phases = np.linspace(0, 1, 21)
    edges = np.array([np.floor(cycles[beat.frames.start]) + phases for beat in good])
    spent = np.diff(np.interp(edges, cycles, times, left=np.nan, right=np.nan))
    seen = np.isfinite(spent)
    mean = np.where(seen.any(0), np.nansum(spent, 0) / np.maximum(seen.sum(0), 1), np.nanmean(spent))
    return lambda phase: np.interp(phase, phases, np.r_[0, np.cumsum(mean)] / mean.sum())
