"""The phantom under every angle of the probe, either way round on the screen, and with every kind of pause."""

from dataclasses import dataclass, replace
from itertools import product
from unittest import mock

import numpy as np

from OrganMotionLib.errors import InputError
from RespiratoryGatingLib import describe
from RespiratoryGatingLib.methods import live, phantom
from RespiratoryGatingLib.methods.pipeline import find_breathing
from RespiratoryGatingLib.methods.recording import Recording
from RespiratoryGatingLib.options import BreathingOptions, LiveOptions

# Millimetres by which a breath brings the liver towards the probe.
ANGLES = {"to the head": 7, "upright": 3, "along the motion": 0, "to the feet": -4}
PAUSES = {
    "at exhale": lambda breath: breath,
    "a little at inhale": lambda breath: breath ** (1.5 / phantom.BREATH_POWER),
    "at inhale": lambda breath: 1 - breath,
}


@dataclass
class View:
    recording: Recording
    truth: np.ndarray
    feet: str
    oddities: int  # of three: angled to the feet, mirrored, pausing at inhale


def views(angles=tuple(ANGLES), pauses=tuple(PAUSES), seed=0):
    breath = phantom.breathing_trace(np.arange(200) / 10, np.random.default_rng(seed))
    for angle, pause in product(angles, pauses):
        truth = PAUSES[pause](breath)
        with mock.patch.object(phantom, "INHALE", np.array([0.0, ANGLES[angle], -14])):
            recording = phantom.scan(200, width=160, amplitude=truth, seed=seed).recording
        oddities = (angle == "to the feet") + (pause != "at exhale")
        yield View(recording, truth, "right", oddities)
        mirrored = replace(recording, frames=[frame[:, ::-1].copy() for frame in recording.frames])
        yield View(mirrored, truth, "left", oddities + 1)


def recorded(view, **options):
    """Signed r, or NaN if refused; what the user is told; and the signal's figures."""
    try:
        outcome = find_breathing([view.recording], BreathingOptions(**options))
    except InputError as error:
        return np.nan, str(error), None
    r = np.corrcoef(outcome.gating.breathing.amplitude, view.truth)[0, 1]
    return r, " ".join(describe.cautions(outcome.figures)), outcome.figures.signal


def streamed(view, inhale=None, **options):
    """The true amplitudes at which the gate was open, and the gate."""
    gate = live.Gate(LiveOptions(**options), inhale)
    frames = zip(view.recording.frames, view.recording.times, strict=True)
    return view.truth[[gate.update(frame, time, 1 + time).open for frame, time in frames]], gate
