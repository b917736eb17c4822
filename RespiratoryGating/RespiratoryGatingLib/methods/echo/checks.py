"""Tests of the beats that were found: against the valves, the ECG and each other.

A vote is about −1 to 1. The valves' is −corr(r, dc/dt) − corr(r, c), with c the curve of contraction and r the residual
of the optical flow, which is mostly the leaflets.
"""

import numpy as np

from OrganMotionLib.errors import InputError
from RespiratoryGatingLib.methods.echo.contraction import without_baseline
from RespiratoryGatingLib.methods.echo.systoles import Systoles, find_systoles

RISE_AFTER_R_S = (0.0, 0.32)  # half-way through ejection; late with a bundle branch block
SPAN_S = 0.3  # by which a slow heart's diastole outlasts its systole
SAME_RATE = 1.2  # a ratio; one beat invented or missed in five passes it
TIMING_WEIGHT = 0.4  # against the valves' vote
TIMING_PERIODS_S = (0.55, 0.85)  # from a beat that is half systole, to one in which diastole is clearly longer
WALL_PERCENTILE = 95  # of the flow's values: the walls that move most
EPSILON = 1e-12
STEPS = 8  # to a cycle


def valve_vote(curve: np.ndarray, flow_residual: np.ndarray, times: np.ndarray) -> float:
    """Positive if the valves agree with `curve`: they fly open as it falls, shut at its foot, and rest at its peak.

    curve, times: (frames,). flow_residual: (frames − 1,).
    """
    level = without_baseline(curve, times)
    leaflets = without_baseline(flow_residual, times[1:])
    return -_correlation(leaflets, np.diff(level)) - _correlation(leaflets, level[1:] + level[:-1])


def timing_vote(systoles: Systoles, swapped: Systoles, times: np.ndarray) -> float:
    """Positive if the systoles are the shorter of the two readings. 0 in a fast heart, where they need not be.

    times: (frames,), in seconds.
    """
    ours, theirs = (each.falls - each.rises for each in (systoles, swapped))
    if not (np.isfinite(ours).any() and np.isfinite(theirs).any()):
        return 0.0
    lengths = np.r_[systoles.lengths, swapped.lengths]
    period = np.median(lengths) if len(lengths) else np.ptp(times)
    weight = np.interp(period, TIMING_PERIODS_S, (0, 1))
    return float(weight * np.clip((np.nanmedian(theirs) - np.nanmedian(ours)) / SPAN_S, -1, 1))


def likeness(first: np.ndarray, second: np.ndarray, times: np.ndarray) -> float:
    """The correlation of two (frames,) curves of contraction, without their drift."""
    return _correlation(without_baseline(first, times), without_baseline(second, times))


def ventricle_vote(curve: np.ndarray, flow_residual: np.ndarray, times: np.ndarray) -> float:
    """Positive if the valves, and in a slow heart the timing, make the (frames,) curve a ventricle's contraction."""
    by_valves = valve_vote(curve, flow_residual, times)
    try:
        systoles = find_systoles(curve, times)
        swapped = find_systoles(-curve, times)
    except InputError:
        return by_valves
    return by_valves + TIMING_WEIGHT * timing_vote(systoles, swapped, times)


def counts_alike(systoles: Systoles, witness: np.ndarray, times: np.ndarray) -> bool:
    """Whether the (frames,) curve of another part of the heart beats as often, whichever way up it is."""
    try:
        others = [find_systoles(sign * witness, times).lengths for sign in (1, -1)]
    except InputError:
        return False
    if not len(systoles.lengths):
        return not all(map(len, others))
    ratios = [each.mean() / systoles.lengths.mean() for each in others if len(each)]
    return not ratios or bool(np.abs(np.log(ratios)).min() < np.log(SAME_RATE))


def follows_ecg(systoles: Systoles, r_waves: np.ndarray, times: np.ndarray) -> bool:
    """Whether there is one systole to each R wave, and no other, for as long as both were recorded.

    r_waves: (beats,), and times: (frames,), in seconds.
    """
    delays = systoles.rises[:, None] - r_waves
    paired = (delays > RISE_AFTER_R_S[0]) & (delays < RISE_AFTER_R_S[1])
    seen_waves = (r_waves > times[0]) & (r_waves + RISE_AFTER_R_S[1] < times[-1])
    seen_rises = (systoles.rises > r_waves[0]) & (systoles.rises < r_waves[-1])
    return bool(paired.any() and paired.any(0)[seen_waves].all() and paired.any(1)[seen_rises].all())


def repetition(flow: np.ndarray, cycles: np.ndarray) -> float:
    """The correlation of the motion in each eighth of a cycle with that one cycle later. flow: (steps, values)."""
    path = np.concatenate([0 * flow[:1], np.cumsum(flow - flow.mean(0), 0)])
    phases = np.linspace(cycles[0], cycles[-1] - 1, max(2, round(STEPS * (np.ptp(cycles) - 1)) + 1))

    def moves(at: np.ndarray) -> np.ndarray:
        frames = np.interp(at, cycles, np.arange(len(cycles)))
        before = np.minimum(frames.astype(int), len(flow) - 1)
        steps = np.diff(path[before] + (frames - before)[:, None] * (path[before + 1] - path[before]), axis=0)
        return np.asarray(steps - steps.mean(0))  # less the drift

    return _correlation(moves(phases).ravel(), moves(phases + 1).ravel())


def continuity(flow: np.ndarray) -> float:
    """The correlation of each step's (steps, values) flow with the next's, which tissue has and noise has not."""
    centred = flow - flow.mean(0)
    return _correlation(centred[1:].ravel(), centred[:-1].ravel())


def excursion(flow: np.ndarray, contraction: np.ndarray) -> float:
    """The walls' travel in one stroke, by regressing (steps, values) flow on the change in (frames,) contraction."""
    pace = np.diff(contraction) - np.diff(contraction).mean()
    return float(np.percentile(np.abs(pace @ flow), WALL_PERCENTILE) / (pace @ pace + EPSILON))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.mean((first - first.mean()) * (second - second.mean())) / (first.std() * second.std() + EPSILON))
