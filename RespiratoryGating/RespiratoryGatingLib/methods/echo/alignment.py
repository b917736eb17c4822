"""Each frame's phase, by dynamic time warping onto one reference beat.

The path φ through the reference's phases minimises, over the frames t,

    Σ (1 − correlation of frame t with the reference at φₜ) / scale
      + ((φₜ − priorₜ) / σₜ)²
      + min(SLOPE_PENALTY · (slope outside its allowed range)², SKIP_PENALTY)

The prior comes from the systoles, so the path can neither add a beat nor lose one. Between them, diastole may take any
time. `phase_from_embedding` is the alternative of Gifani, Behnam and Alizadeh Sani, who order the frames by a locally
linear embedding; docs/echo.md has the reference.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Progress
from RespiratoryGatingLib.methods.echo.systoles import LONGEST_BEAT_S, Systoles, no_heartbeat
from RespiratoryGatingLib.methods.texture import unit_rows

PHASES = 600  # phases of the reference that a frame can take
SLOPE_PENALTY = 5.0  # the cost of one frame's time gained or lost in a step, in changes between frames
SKIP_PENALTY = 6.0  # the cost of leaping ahead, as a premature beat does
LEAD_IN = 0.45  # of the time from a rise to its fall: how long before the rise a beat keeps its pace
LANDMARK_S = 0.08  # how far a frame may stray from its systole's timing, at the cost of one change between frames
SINUS_VARIATION = 0.08  # of a cycle, by which beats differ and still keep their pace
DIASTASIS_STRETCH = 4.0  # diastasis is about a quarter of diastole, and takes all of its extra time
OVERLAP = 3  # steps
SAME_MOTION = 0.4  # correlation
ATYPICAL_WEIGHT = 20.0  # a beat 5% off the usual length is as bad a reference as one twice as unlike its neighbours
LAST_GAP = 0.4  # frames, at least, from the reference's last frame round to its first
SHORTEST_LAG = 0.6  # of a single beat's clip, after which the beat may start again
RISE_PHASE = 0.25  # near which the reference's own systole is looked for
USUAL_SYSTOLE = 0.4  # of a cycle, from a rise to its fall, if the clip shows none whole
SHORTEST_PAUSE = 0.1  # cycles
FRAME_CHANGE_SHARE = 0.5  # in the scale of the dissimilarity: of the change between frames,
BEAT_CHANGE_WEIGHT = 5.0  # and of that between beats
STEEPEST_SLOPE = 3  # times the reference's; beyond it, only every fourth phase is tried
ANGLE_SIGMA = 1.0  # frames: ranking would turn the angle's noise in diastasis into whole steps of phase
LEAST_FORWARD = 0.75  # of the steps round an embedding that is a loop
MILLISECOND = 1e-3
MICROSECOND = 1e-6  # keeps landmarks strictly in order
LEAST_CHANGE = 1e-9
EPSILON = 1e-12
RETURN = 0.75  # of the largest difference, within which a single beat's picture must come back


@dataclass(frozen=True)
class Reference:
    """A stretch of one typical beat, starting anywhere in the cycle."""

    frames: np.ndarray
    phases: np.ndarray  # of those frames, in [0, 1)
    period: float
    start: float  # the time of phase 0

    def curve(self, values: np.ndarray) -> CubicSpline:
        """A periodic spline over phase, through `values`: (its frames, …)."""
        return CubicSpline(np.r_[self.phases, 1], np.concatenate([values, values[:1]]), bc_type="periodic")


@dataclass(frozen=True)
class PhasePrior:
    """What the systoles alone say of each frame, in cycles of the reference."""

    cycles: np.ndarray  # (frames,)
    sigma: np.ndarray  # (frames,), how far off that may be
    slowest: np.ndarray  # (frames − 1,), the slope of each step, as a share of the reference's
    fastest: np.ndarray


def find_reference(features: np.ndarray, flow: np.ndarray, times: np.ndarray, systoles: Systoles) -> Reference:
    """Of the stretches from one beat's landmark to the next's, that of usual length and most like its neighbours.

    features: (frames, pixels), of unit length. flow: (frames − 1, values). times: (frames,), in seconds.
    """
    if not len(systoles.lengths):
        return _only_beat(features, flow, times)
    starts = np.r_[systoles.rises[:-1], systoles.falls[:-1]]
    lengths = np.r_[np.diff(systoles.rises), np.diff(systoles.falls)]
    stretches = [_stretch(times, *each) for each in zip(starts, lengths, strict=True) if np.isfinite(each[1])]
    unlike = np.array([_unlike_neighbours(features, each.frames) for each in stretches])
    atypical = np.abs(systoles.lengths / np.median(systoles.lengths) - 1)
    return stretches[int(np.argmin(unlike / (np.median(unlike) + LEAST_CHANGE) + ATYPICAL_WEIGHT * atypical))]


def _stretch(times: np.ndarray, start: float, period: float) -> Reference:
    first = int(np.searchsorted(times, start, "right")) - 1
    phases = (times[first:] - times[first]) / period
    phases = phases[phases < 1 - LAST_GAP * np.median(np.diff(times)) / period]
    if len(phases) < 3:
        raise no_heartbeat(_("there are too few frames to a beat"))
    return Reference(first + np.arange(len(phases)), phases, period, float(times[first]))


def _unlike_neighbours(features: np.ndarray, frames: np.ndarray) -> float:
    around = np.arange(max(0, frames[0] - len(frames)), min(len(features), frames[-1] + len(frames) + 1))
    others = np.setdiff1d(around, frames)
    return float(np.mean(1 - (features[frames] @ features[others].T).max(1, initial=0)))


def _only_beat(features: np.ndarray, flow: np.ndarray, times: np.ndarray) -> Reference:
    """With no second systole, a beat lasts until picture and motion come back. A stored loop ends just before that."""
    if np.ptp(times) > 2 * LONGEST_BEAT_S:
        raise no_heartbeat(_("nothing beats at 30–250 a minute"))
    apart = 1 - features @ features.T
    moves = unit_rows(flow - flow.mean(0))
    alike = moves @ moves.T
    lags = np.arange(int(SHORTEST_LAG * len(features)), len(features) - OVERLAP)
    returns = np.array([np.diagonal(apart, lag).mean() for lag in lags])
    same_way = np.array([np.diagonal(alike, lag).mean() > SAME_MOTION for lag in lags], bool)
    returns[~same_way] = np.inf
    if returns.min(initial=np.inf) < apart[0, -1]:
        return _stretch(times, times[0], times[lags[returns.argmin()]] - times[0])
    if not apart[0, -OVERLAP:].min() < RETURN * apart.max():
        raise no_heartbeat(_("the clip ends before the heart is back where it began"))
    return _stretch(times, times[0], np.ptp(times) + np.median(np.diff(times)))


def phase_prior(times: np.ndarray, systoles: Systoles, reference: Reference) -> PhasePrior:
    """Three knots a beat, between which time runs evenly: the onset, the rise and the fall.

    times: (frames,), in seconds.
    """
    period = reference.period
    knots = _knots(systoles, period)
    own = int(np.abs(knots[:, 1] - reference.start - RISE_PHASE * period).argmin())
    phases = (knots[own] - reference.start) / period + np.arange(len(knots))[:, None] - own
    pause = 1 - np.ptp(phases[own])  # from a fall to the next onset

    # Before the first systole and after the last, the clip cannot reach as far as another.
    before = max(knots[0, 0] - times[0], 0) + MILLISECOND
    after = max(times[-1] - knots[-1, 2], 0) + MILLISECOND
    moments = np.r_[knots[0, 0] - before, knots.ravel(), knots[-1, 2] + after]
    first = phases[0, 0] - min(before / period, pause + SHORTEST_PAUSE)
    last = phases[-1, 2] + min(after / period, pause + SHORTEST_PAUSE)
    cycles = np.interp(times, moments, np.r_[first, phases.ravel(), last])

    slope = np.diff(cycles) / np.diff(times) * period
    piece = np.clip(np.searchsorted(moments, times, "right") - 1, 0, len(moments) - 2)
    in_pause = piece % 3 == 0
    extra = np.diff(moments)[::3] / period - pause  # of each pause, in cycles
    usual_extra = np.abs(extra[1:-1]).max(initial=0)
    extra[[0, -1]] = np.maximum(extra[[0, -1]], usual_extra)
    sigma = LANDMARK_S / period + in_pause * 2 * np.abs(extra[piece // 3])
    sigma += np.abs(times - np.clip(times, knots[0, 0], knots[-1, 2])) / period  # extrapolated
    unusual = extra - np.clip(extra, -SINUS_VARIATION, SINUS_VARIATION)
    change = in_pause[1:] * DIASTASIS_STRETCH * unusual[piece[1:] // 3] / max(pause, SHORTEST_PAUSE)
    is_cut_off = np.isin(piece[1:], (0, len(moments) - 2))  # so it may be long or short
    either_way = is_cut_off * DIASTASIS_STRETCH * change
    slowest = np.minimum(slope, np.clip(1 - change, 0, 1))
    fastest = np.maximum(slope, 1 + np.maximum(-change, either_way))
    return PhasePrior(cycles, sigma, slowest, fastest)


def _knots(systoles: Systoles, period: float) -> np.ndarray:
    """(beats, 3): rising times. A landmark that the clip cuts off is put where it usually is."""
    spans = systoles.falls - systoles.rises
    usual = np.nanmedian(spans) if np.isfinite(spans).any() else USUAL_SYSTOLE * period
    rises = np.where(np.isfinite(systoles.rises), systoles.rises, systoles.falls - usual)
    falls = np.where(np.isfinite(systoles.falls), systoles.falls, systoles.rises + usual)
    room = rises - np.r_[falls[0] - period, falls[:-1]]
    onsets = rises - np.minimum(LEAD_IN * (falls - rises), 0.5 * room)
    knots = np.column_stack([onsets, rises, falls]).ravel()
    return np.asarray(np.maximum.accumulate(knots) + MICROSECOND * np.arange(len(knots))).reshape(-1, 3)


def align(
    features: np.ndarray, times: np.ndarray, reference: Reference, prior: PhasePrior, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Cycles since the reference's start, and each frame's misfit there, in changes between frames.

    features: (frames, pixels), of unit length.
    """
    phases = np.arange(PHASES)
    own = features[reference.frames]
    blend = reference.curve(np.eye(len(own)))(phases / PHASES)
    gram = own @ own.T
    misfit = 1 - (features @ own.T) @ blend.T / np.sqrt(np.sum(blend @ gram * blend, 1) + EPSILON)
    # The less the beats are alike, the more their landmarks and their steady pace count.
    unlike = np.median(np.delete(misfit.min(1), reference.frames))
    usual_change = np.mean(1 - np.diagonal(gram, 1)) + LEAST_CHANGE
    cost = misfit / (FRAME_CHANGE_SHARE * usual_change + BEAT_CHANGE_WEIGHT * abs(unlike))
    deviation = (phases / PHASES - prior.cycles[:, None] + 0.5) % 1 - 0.5
    cost += (deviation / prior.sigma[:, None]) ** 2
    strides = np.diff(times) / reference.period * PHASES

    total = cost[0]
    backpointers = np.zeros(cost.shape, np.int16)
    for step, stride in enumerate(strides):
        steepest = int(STEEPEST_SLOPE * stride)
        moves = np.r_[: min(steepest, PHASES // 2), steepest : PHASES // 2 : 4] + 1
        slope = moves / stride
        excess = slope - np.clip(slope, prior.slowest[step], prior.fastest[step])
        options = (
            total[(phases - moves[:, None]) % PHASES] + np.minimum(SLOPE_PENALTY * excess**2, SKIP_PENALTY)[:, None]
        )
        choice = options.argmin(0)
        total = options[choice, phases] + cost[step + 1]
        backpointers[step + 1] = moves[choice]
        progress(step / len(times))
    # Back along the optimal path.
    path = np.full(len(times), total.argmin())
    for frame in range(len(times) - 1, 0, -1):
        path[frame - 1] = (path[frame] - backpointers[frame, path[frame]]) % PHASES
    frames = np.arange(len(times))
    return np.maximum.accumulate(prior.cycles + deviation[frames, path]), misfit[frames, path] / usual_change


def phase_from_embedding(embedding: np.ndarray, reference: Reference) -> np.ndarray:
    """(frames,) cycles, by the angle round a (frames, 2) embedding, evened out so that they go with time."""
    standardised = (embedding - embedding.mean(0)) / embedding.std(0)
    angle = np.unwrap(np.arctan2(*standardised.T)) / (2 * np.pi)
    angle = (angle - angle[reference.frames[0]]) * np.sign(angle[-1] - angle[0])
    if np.mean(np.diff(angle) > 0) < LEAST_FORWARD:
        raise InputError(_("The frames' embedding forms no loop, so it gives no phase. Use the auto method."))
    trend = np.linspace(angle[0], angle[-1], len(angle))
    angle = trend + gaussian_filter1d(angle - trend, ANGLE_SIGMA, mode="nearest")
    return np.floor(angle) + np.argsort(np.argsort(angle % 1)) / len(angle)
