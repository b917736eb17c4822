"""Which way is inhale: by anatomy first, and by the usual display and the breaths' shape last.

The diaphragm pushes the abdominal organs towards the feet and the front, so on inhaling they come towards a probe on
the belly. A probe that is angled well towards the feet sees them recede instead. The display and the breaths' shape
can speak against such a view, but a mirrored one of someone who pauses at inhale is the very image of an ordinary
scan. So only the user, or the frames' place in the patient, makes inhale known.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from RespiratoryGatingLib.methods.frames import TINY
from RespiratoryGatingLib.methods.observation import Observation

MIN_SINE = 0.1  # of the motion's angle to the level; the liver's is about 0.25 under an upright probe
MIN_FOOTWARD = 0.5  # the cosine of its angle to the body's axis

# On the scale of `inhale_evidence`, where measured traces give 0.3 to 2 and mostly over 0.7.
DISPLAY_WEIGHT = 0.25  # the head is usually shown left or up
AERATION_WEIGHT = 0.3
TYPICAL_SHAPE = 0.65

DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
ACROSS_STATED = _("The organs hardly move {stated} in these frames. Give inhale_towards along their motion.")

# assumed: anatomy, display and shape all agree. likely: the anatomy and one of the others do.
Certainty = Literal["known", "assumed", "likely", "guessed", "contradictory"]


@dataclass(frozen=True)
class Inhale:
    sign: int  # makes the signal rise on inhaling
    certainty: Certainty


def from_motion(seen: Observation, sense: int, shape: float, stated: str) -> Inhale:
    """For a signal that follows the tissue's displacement.

    sense: 1 if it rises with the tracked displacement, else −1. shape: its `inhale_evidence`.
    stated: the user's word on where the organs go on inhaling, one of `DIRECTIONS`, or "auto".
    """
    direction = sense * motion_direction(seen)
    if stated in DIRECTIONS:
        if not (sign := stated_sign(direction, stated)):
            raise InputError(ACROSS_STATED.format(stated=stated))
        return Inhale(sign, "known")
    across, down = direction
    if not seen.wall and abs(footward := _footward(seen, direction)) >= MIN_FOOTWARD:
        return Inhale(_sign(footward), "known")
    display = across if seen.wall else np.clip(across + down, -1, 1)
    if not seen.wall or abs(down) < MIN_SINE:
        return Inhale(_sign(DISPLAY_WEIGHT * display + shape), "guessed")
    sign = _sign(-down)
    display_agrees = sign * display > -MIN_SINE
    shape_agrees = sign * shape > 0
    if display_agrees or shape_agrees:
        return Inhale(sign, "assumed" if display_agrees and shape_agrees else "likely")
    return Inhale(sign, "contradictory" if sign * shape < -TYPICAL_SHAPE else "guessed")


def from_brightness(seen: Observation, swing: np.ndarray, shape: float) -> Inhale:
    """For a signal, (frames,), from the images' appearance: a lung that covers an organ is brighter than it."""
    brightening = np.corrcoef(swing, seen.stack[:, seen.mask].mean(1))[0, 1]
    return Inhale(_sign(AERATION_WEIGHT * brightening + shape), "guessed")


def motion_direction(seen: Observation) -> np.ndarray:
    """(2,): the unit vector in the frames along which the organs move as the tracked displacement rises."""
    stroke = seen.track.pattern.stroke * seen.zoom
    return stroke / (np.linalg.norm(stroke) + TINY)


def side_of(direction: np.ndarray) -> str:
    """The nearest of `DIRECTIONS` to a direction in the frames, (2,)."""
    return max(DIRECTIONS, key=lambda side: direction @ DIRECTIONS[side])


def stated_sign(direction: np.ndarray, stated: str) -> int:
    """1 if a unit vector in the frames, (2,), points to the stated side, −1 if away from it, and 0 if across."""
    cosine = direction @ DIRECTIONS[stated]
    return _sign(cosine) if abs(cosine) >= MIN_SINE else 0


def _footward(seen: Observation, direction: np.ndarray) -> float:
    """The cosine of a direction in the frames, (2,), to the feet; 0 unless the file places them in the patient."""
    recording = seen.exam.recordings[0]
    if len(recording.links) > 1 or recording.tracked or seen.exam.hints.modality == "US":
        return 0.0
    ras = recording.links[0].matrices[0, :3, :2] @ direction
    return float(-ras[2] / (np.linalg.norm(ras) + TINY))


def _sign(evidence: float) -> int:
    return 1 if evidence >= 0 else -1
