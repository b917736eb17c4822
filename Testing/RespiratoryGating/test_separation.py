"""Breath, heart and probe, told apart; and traces tested against the images."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from OrganMotionLib.errors import InputError
from OrganMotionLib.methods.timeline import Timeline
from OrganMotionLib.methods.traces import Trace
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.methods import phantom
from RespiratoryGatingLib.methods.breathing.flow import Flow
from RespiratoryGatingLib.methods.breathing.heartbeat import FastMotion
from RespiratoryGatingLib.methods.pipeline import find_breathing
from RespiratoryGatingLib.options import BreathingOptions
from shared import data
from streams import pulsing

TIMES = np.arange(200) / 10
BREATH = phantom.breathing_trace(TIMES, np.random.default_rng(2))


def scan(amplitude=BREATH, **more):
    return phantom.scan(len(amplitude), width=160, amplitude=amplitude, **more).recording


@cache
def plain():
    return scan()


def found(recording, trace=None, **options):
    return find_breathing([recording], BreathingOptions(**options), trace)


def r(outcome, truth=BREATH):
    return np.corrcoef(outcome.gating.breathing.amplitude, truth)[0, 1]


def test_a_sliding_probe_is_taken_out_or_refused():
    slide = 8 * np.sin(TIMES)
    assert r(found(scan(slide=slide))) > 0.99
    with pytest.raises(InputError, match="probe that slides"):
        found(scan(0 * BREATH, slide=slide))
    with pytest.raises(InputError, match="too small"):
        found(phantom.scan(200, width=80, amplitude=BREATH, slide=slide).recording)


def test_a_view_without_a_wall_needs_the_users_word():
    inside = replace(plain(), frames=[frame[40:100, 45:115] for frame in plain().frames])
    with pytest.raises(InputError, match="still_probe"):
        found(inside)
    assert r(found(inside, still_probe=True)) > 0.99
    assert r(found(plain(), roi=(45, 40, 70, 60))) > 0.99


def test_a_slow_heart_is_refused_and_an_infant_as_fast_is_not():
    with pytest.raises(InputError, match="heartbeat, about 45"):
        found(pulsing(scan(0 * BREATH), 45))
    outcome = found(replace(plain(), times=TIMES / 4))
    assert r(outcome) > 0.99 and 55 < outcome.figures.breathing.breaths_per_minute < 65


def test_the_heartbeat_beside_the_breath_is_given_and_gates():
    outcome = found(pulsing(plain(), 68), cardiac_window=(0.8, 0.2))
    assert r(outcome) > 0.99 and outcome.figures.signal.beats_per_minute == pytest.approx(68, abs=1)
    error = (outcome.gating.cardiac_phase - TIMES * 68 / 60 + 0.5) % 1 - 0.5
    assert np.abs(error[10:-10]).max() < 0.1
    kept = outcome.gating.breathing.bin >= 0
    assert np.cos(2 * np.pi * TIMES * 68 / 60)[kept][5:-5].min() > 0 and kept.mean() > 0.3
    with pytest.raises(InputError, match="No heartbeat"):
        found(plain(), cardiac_window=(0.8, 0.2))


@pytest.mark.parametrize("seed", range(3))
def test_a_pulse_under_stronger_broadband_motion_is_found_and_noise_alone_is_not(seed):
    rng = np.random.default_rng(seed)
    times = np.arange(256) / 10
    bulk, first, second, heart = rng.normal(0, 0.1, (4, 2, 12, 16))
    breath = phantom.breathing_trace(times, rng)
    noise = rng.normal(0, 1, (2, 256))

    def heartbeat(size):
        pulse = size * np.sin(2 * np.pi * times * 66 / 60)
        places = np.tensordot(np.transpose([10 * breath, *noise, pulse]), [bulk, first, second, first + heart / 3], 1)
        structure = np.ones((3, 48, 64)) * np.array([1, 0, 1])[:, None, None]
        flow = Flow(np.diff(places, axis=0), structure, np.ones((48, 64)), 1.0)
        return FastMotion(flow, Timeline.of(times)).beside(breath)

    assert heartbeat(1).per_minute == pytest.approx(66, abs=1) and heartbeat(0) is None


def test_the_overtones_of_even_breaths_are_no_heartbeat():
    assert found(scan(np.sin(np.pi * TIMES / 3) ** 6)).figures.signal.beats_per_minute is None


@pytest.mark.parametrize("power", [1.3, 2])
def test_anatomy_tells_inhale_where_shape_would_mislead(power):
    truth = np.abs(np.sin(np.pi * TIMES / 4.3)) ** power
    assert r(found(scan(truth)), truth) > 0.99


def mirrored(recording):
    return replace(recording, frames=[frame[:, ::-1].copy() for frame in recording.frames])


@pytest.mark.parametrize("power", [1.3, 1.6])
def test_anatomy_tells_inhale_in_a_mirrored_view_that_dwells_there(power):
    truth = np.abs(np.sin(np.pi * TIMES / 4.3)) ** power
    outcome = found(mirrored(scan(truth)))
    assert r(outcome, truth) > 0.99 and not outcome.figures.signal.inhale_is_usual


def test_images_that_two_patients_would_give_need_the_users_word():
    """Mirrored and resting at inhale; or as usual, under a probe that is angled towards the feet."""
    recording = mirrored(scan(1 - BREATH))
    with pytest.raises(InputError, match="inhale_towards"):
        found(recording)
    for side, truth in (("left", 1 - BREATH), ("right", BREATH)):
        outcome = found(recording, inhale_towards=side)
        assert r(outcome, truth) > 0.99 and outcome.figures.signal.inhale_is_clear


def test_motion_along_the_wall_never_passes_as_usual(monkeypatch):
    assert found(plain()).figures.signal.inhale_is_usual
    monkeypatch.setattr(phantom, "INHALE", np.array([0.0, 0, -14]))
    level = scan()
    assert not found(level).figures.signal.inhale_is_usual
    with pytest.raises(InputError, match="hardly move up"):
        found(level, inhale_towards="up")


def test_a_held_breath_is_a_hold_and_no_part_of_the_rate():
    times = np.arange(300) / 10
    truth = np.sin(np.pi * np.minimum(times, np.maximum(14, times - 9)) / 4) ** 4
    figures = found(scan(truth)).figures
    (hold,) = figures.signal.holds
    assert (hold.start_s, hold.duration_s, hold.amplitude) == pytest.approx((14, 9, 1), abs=0.6)
    assert figures.breathing.breaths_per_minute == pytest.approx(15, abs=0.5)
    assert not found(plain()).figures.signal.holds


def test_one_whole_breath_is_enough_and_half_of_one_is_not():
    truth = np.sin(np.pi * np.arange(55) / 55) ** 4
    assert r(found(scan(truth)), truth) > 0.99
    with pytest.raises(InputError, match="No breathing found"):
        found(scan(np.sin(np.pi * np.arange(55) / 110) ** 4))


@pytest.mark.parametrize("estimate", [False, True])
def test_the_images_turn_a_trace_whose_shape_cannot_tell(estimate):
    truth = BREATH ** (2 / 3.5)
    outcome = found(scan(truth), Trace(TIMES, 13 - truth), trace_use="replace", estimate_trace_offset=estimate)
    assert r(outcome, truth) > 0.99 and outcome.figures.trace.trace_inverted


@pytest.mark.parametrize(
    "trace", [Trace(TIMES, np.sin(TIMES / 1.3)), Trace(2 * TIMES, BREATH), Trace(TIMES + 1, BREATH)]
)
def test_a_trace_of_another_column_unit_or_clock_does_not_gate(trace):
    with pytest.raises(InputError, match="does not follow"):
        found(plain(), trace, trace_use="replace")
    assert not found(plain(), trace).figures.verification["trace"].passed


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("not-breathing/eye-phantom.mp4", "probe"),
        ("echo/fast-apical.mp4", "heartbeat"),
        ("echo/two-beats.dcm", "heartbeat"),
    ],
)
def test_real_clips_without_breathing_are_refused_with_their_cause(name, cause):
    with pytest.raises(InputError, match=f"^[^.]*{cause}"):
        found(read_recording(data(name)))


@pytest.mark.parametrize(("name", "covered"), [("one-breath.gif", range(25, 37)), ("curtain.mp4", range(150, 225))])
def test_real_clips_of_one_breath_peak_where_the_lung_covers_the_liver(name, covered):
    """`covered` is model-labelled."""
    (peak,) = found(read_recording(data(f"lung-ultrasound/{name}"))).figures.breathing.end_inhale_frames
    assert peak in covered


@pytest.mark.parametrize(("seconds", "is_heart"), [(20, True), (10, False)])
def test_a_ripple_that_stops_with_the_breath_is_no_heartbeat(seconds, is_heart):
    recording = scan(np.where(TIMES < 10, BREATH, BREATH[99]))
    frames = pulsing(recording, 68).frames[: 10 * seconds] + recording.frames[10 * seconds :]
    figures = found(replace(recording, frames=frames)).figures.signal
    assert (figures.beats_per_minute is not None) == is_heart and len(figures.holds) == 1
