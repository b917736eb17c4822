"""Whether what repeats in the frames is the breathing, or the heart or the probe.

A breath moves the organs as one body and leaves the body wall at rest. Each rule here finds one way in which the
measured motion is not like that.
"""

import numpy as np

from OrganMotionLib.i18n import tr as _
from RespiratoryGatingLib.methods.breathing.baseline import detrended, r_squared
from RespiratoryGatingLib.methods.breathing.heartbeat import SLOWEST_PER_MINUTE
from RespiratoryGatingLib.methods.observation import Observation

MAX_HEART = 0.33  # of the breathing's RMS displacement; beside the liver it is under 0.1
HEART_IN_VIEW = 0.4  # RMS pixels
MIN_BREATH = 0.35  # of the probe's slide; less may be what steadying has left of it
MAX_FROM_SLIDE = 0.8  # of the variance
MIN_WALL_PIXELS = 120  # a wall under four pixels thick shows that it slides, but not how far
# Of the change between frames, breathing within the plane explains over half, at 45° to it 0.4, and across it 0.2.
MIN_IN_PLANE_SHARE = 0.33
QUICK_S = 2.0  # a period that could be a beat or two
QUICK_IN_PLANE = 0.45  # such a rhythm has to explain more
MIN_UNIFORMITY = 0.45  # of the motion pattern: breathing gives over 0.55, and a fanned probe about 0.3 at most
MAX_WALL_CHANGE = {True: 0.15, False: 0.3}  # for a signal from motion; from appearance, which asks less of a view

WAY_OUT = _("Hold the probe still. If it was, and the view has no body wall, set still_probe")


def other_cause(seen: Observation, swing: np.ndarray, period: float, from_motion: bool) -> str:
    """What moves in place of breathing, or nothing.

    swing: (frames,), the tracked shift without its drift, in pixels. period: the signal's, in s; NaN if it has none.
    """
    size = float(swing.std())
    if seen.slide_size and (size < MIN_BREATH * seen.slide_size or _follows_slide(seen, swing)):
        return _("the body wall moves with the image, so it is the probe that slides. {way_out}").format(
            way_out=WAY_OUT
        )
    if rate := _heart_rate(seen, size, period, from_motion):
        return _(
            "what moves most is a heartbeat, about {rate:.0f} a minute: the motion is local, not that of a whole organ."
            " Aim at the liver or diaphragm, or draw the ROI there. For the heart itself, use echo"
        ).format(rate=rate)
    if seen.slide_size and seen.wall and seen.wall.mask.sum() < MIN_WALL_PIXELS:
        return _("the probe slides, and these frames are too small to take that out. {way_out}").format(way_out=WAY_OUT)
    if from_motion and seen.slide_size and seen.track.in_plane_share < MIN_IN_PLANE_SHARE:
        return _(
            "the body wall moves, and no organ moves as one beside it, so it is the probe or a heartbeat. {way_out}"
        ).format(way_out=WAY_OUT)
    wall = seen.wall
    if from_motion and wall and not wall.is_still and period < QUICK_S and seen.track.in_plane_share < QUICK_IN_PLANE:
        return _(
            "the motion is quick, moves the body wall and is not one organ's, so it is a heartbeat. Aim at the liver"
        )
    is_replaced = wall and not wall.is_still and wall.change > MAX_WALL_CHANGE[from_motion]
    if is_replaced and seen.track.pattern.uniformity < MIN_UNIFORMITY:
        return _("the body wall changes with the image, so it is the probe that tilts or slides. {way_out}").format(
            way_out=WAY_OUT
        )
    return ""


def _follows_slide(seen: Observation, swing: np.ndarray) -> bool:
    """Whether what steadying has left is only more of the same slide."""
    return swing.std() < seen.slide_size and r_squared(swing, detrended(seen.slide, seen.timeline)) > MAX_FROM_SLIDE


def _heart_rate(seen: Observation, size: float, period: float, from_motion: bool) -> float | None:
    fast = seen.fast_motion.strongest()
    if fast.per_minute >= SLOWEST_PER_MINUTE and fast.is_local:
        is_the_signal = 60 / period >= SLOWEST_PER_MINUTE and (from_motion or fast.could_be_heart)
        is_heart = fast.size > HEART_IN_VIEW or (from_motion and fast.could_be_heart)
        is_most = fast.size > MAX_HEART * size or (from_motion and seen.track.in_plane_share < MIN_IN_PLANE_SHARE)
        if is_the_signal or (is_heart and is_most):
            return fast.per_minute
    heart = seen.heartbeat
    return heart.per_minute if heart and heart.is_local and from_motion and heart.size > MAX_HEART * size else None
