"""What must keep a live gate closed, and the boundary round a target."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.scene import host
from OrganMotionLib.scene.tables import columns_of
from OrganMotionLib.scene.volumes import matrix_from, voxels
from RespiratoryGatingLib import describe
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods import live, phantom
from RespiratoryGatingLib.methods.pipeline import build_sweep
from RespiratoryGatingLib.options import LiveOptions, SweepOptions
from shared import data
from streams import play, pulsing

TIMES = np.arange(450) / 10
BREATH = np.sin(np.pi * TIMES / 3.7 + 0.2 * np.sin(TIMES / 3)) ** 4
TARGET = (74.0, 68.0)


def scan(amplitude, **more):
    return phantom.scan(len(amplitude), width=160, amplitude=amplitude, **more).recording


@cache
def plain():
    return scan(BREATH[:260])


def watching(targets=(), **options):
    volume = host.add_node("vtkMRMLScalarVolumeNode", "Live")
    return RespiratoryGatingLogic().watch(volume, LiveOptions(**options), "as-detected", targets)


def fed(session, recording, part=slice(None), poses=None, metadata=lambda _: None):
    poses, readings = recording.links[-1].matrices if poses is None else poses, []
    for n in range(len(recording.frames))[part]:
        session.clock = lambda n=n: recording.times[n]
        session.feed(recording.frames[n][None], poses[n % len(poses)], 1 + recording.times[n], metadata=metadata(n))
        readings.append(session.gate.reading)
    return readings


def column(readings, name):
    return np.array([getattr(reading, name) for reading in readings])


def test_the_boundary_gate_looks_ahead_sends_the_place_and_logs_it():
    session = watching([TARGET], boundary=3, latency=0.3)
    readings = fed(session, plain())
    is_open, inside = column(readings, "open")[130:-3], BREATH[133:260] * np.linalg.norm(phantom.INHALE) <= 3
    assert inside[is_open].mean() > 0.97 and is_open[inside].mean() > 0.85
    truth = (plain().links[0].matrices[0] @ (*TARGET, 0, 1))[:3] + np.outer(BREATH[:260], phantom.INHALE)
    np.testing.assert_allclose([each.transforms()["Target"][:3, 3] for each in readings], truth, atol=0.5)
    session.stop()
    log = columns_of(session.write_results()["log"])
    np.testing.assert_array_equal(log["open"], column(readings, "open"))
    np.testing.assert_allclose(log["s"], truth[:, 2], atol=0.5)
    assert log["fault"][0] == "Learning the breathing"


def test_a_boundary_asks_for_the_pixel_size():
    readings = fed(watching([TARGET], boundary=3), plain(), slice(150), np.eye(4)[None])
    assert "pixel size" in readings[-1].fault and not column(readings, "open").any()


@pytest.mark.parametrize("way", [1, -1])
def test_drift_closes_the_gate_until_the_new_position_is_accepted(way):
    drift = way * 0.7 * np.clip((TIMES - 11) / 10, 0, 1)  # 10 mm
    session, recording = watching(), scan(BREATH + drift)
    readings = fed(session, recording, slice(370))
    assert np.abs(BREATH + drift)[:370][column(readings, "open")].max() < 0.45
    assert "drifted" in readings[-1].fault and session.gate.awaits_acceptance
    session.gate.accept_position()
    is_open = column(fed(session, recording, slice(370, None)), "open")
    assert np.mean(is_open[10:] == (BREATH[380:] < 0.3)) > 0.9


def test_drift_across_the_breath_is_caught_too():
    rows = np.rint(10 * np.clip((TIMES[:260] - 12) / 10, 0, 1)).astype(int)  # of 1.25 mm
    frames = np.array(plain().frames)
    for frame, shift in zip(frames, rows, strict=True):
        frame[22:] = np.roll(frame[22:], shift, 0)
    readings = fed(watching(), replace(plain(), frames=list(frames)))
    assert 0 < 1.25 * rows[column(readings, "open")].max() < 7 and "accept" in readings[-1].fault


@pytest.mark.parametrize("told", [True, False])
def test_a_lost_marker_closes_the_gate_by_its_status_or_its_leap(sweep, told):
    poses, lost = sweep.recording.links[1].matrices.copy(), range(150, 185)
    poses[lost, :3, 3] += 20 if told else 250

    def metadata(n):
        status = "OUT_OF_VIEW" if told and n in lost else "OK"
        return {"ProbeToTrackerTransformStatus": status, "StylusToTrackerTransformStatus": "MISSING"}

    is_open = column(fed(watching(), sweep.recording, slice(250), poses, metadata), "open")
    assert not is_open[lost].any() and is_open[190:].any() and sweep.amplitude[:250][is_open].max() < 0.45


def test_frames_under_a_frozen_pose_with_a_live_reference_leave_the_volume():
    recording = scan(BREATH[:260], tilt=np.linspace(-10, 10, 260))
    poses = recording.links[1].matrices.copy()
    poses[160:210] = poses[160]
    poses[:, :3, 3] += np.random.default_rng(0).normal(0, 0.05, (260, 3))
    fed(session := watching(build_volume=True), recording, poses=poses)
    times = column(session.collector.snapshot(), "time")
    assert not np.any((times > 16.5) & (times < 20.95)) and times.min() < 15 and times.max() > 25


def paused_sweep(level, skipped_degrees):
    """The stream stops for 6 s at a tilt of 0, while the end-exhale level changes and the probe goes on."""
    is_after = TIMES >= 25
    times = TIMES + 6 * is_after
    breath = phantom.breathing_trace(times, np.random.default_rng(2)) + level * is_after
    recording = scan(breath, tilt=0.45 * (TIMES - 25) + skipped_degrees * is_after)
    fed(session := watching(build_volume=True), replace(recording, times=times))
    node = session.volume_job().run()
    return Volume(voxels(node), matrix_from(node.GetIJKToRASMatrix)), session.results


@cache
def liver_at_rest():
    still = scan(np.zeros(60), tilt=np.linspace(-12, 15, 60))
    return build_sweep([still], SweepOptions(spacing=1.5, gating=False)).volumes.ungated


def mm_inhaled(volume, side):
    """How far along the breath's path the liver lies in the volume, on one side of the pause."""
    points = volume.grid.points()[binary_erosion(volume.values > 0, iterations=2)][::7]
    points = points[(side * points[:, 0] > 2) & (points[:, 1] < -35) & (np.abs(points[:, 2]) < 55)]
    tried = np.arange(-8, 8, 0.25)
    shifts = np.outer(tried, phantom.INHALE / np.linalg.norm(phantom.INHALE))
    scores = [np.corrcoef(volume.at(points), liver_at_rest().at(points - shift))[0, 1] for shift in shifts]
    return tried[np.argmax(scores)]


@pytest.mark.parametrize("level, skipped_degrees", [(0, 2), (0.4, 0), (-0.4, 2)])
def test_a_change_of_level_in_a_pause_leaves_no_step_in_the_volume(level, skipped_degrees):
    volume, results = paused_sweep(level, skipped_degrees)
    assert abs(mm_inhaled(volume, 1) - mm_inhaled(volume, -1)) <= 1  # of 5.7 mm
    assert results.summary["volume_is_joined"]


def test_parts_of_a_volume_that_lie_apart_get_a_caution():
    assert any("Sweep across the gaps" in caution for caution in describe.live_cautions(paused_sweep(0, 8)[1].figures))


@pytest.mark.parametrize("change", ["window", "inhale", "latency"])
def test_frames_that_were_gated_otherwise_leave_the_volume(sweep, change):
    fed(session := watching(build_volume=True), sweep.recording, slice(180))
    if change == "inhale":
        session.gate.turn_over()
        session.gate.confirm()
    else:
        changed = {"amplitude_from": 0.7, "amplitude_to": 1.3} if change == "window" else {"latency": 0.2}
        session.gate.options = replace(session.gate.options, **changed)
    fed(session, sweep.recording, slice(180, 220))
    earliest = column(session.collector.snapshot(), "time").min()
    assert (earliest < sweep.recording.times[179]) == (change == "latency")


def test_a_probe_that_starts_to_slide_does_not_move_the_gate():
    slide = 7 * np.sin(TIMES[:260] - 13) * (TIMES[:260] > 13)
    readings = fed(watching(), scan(BREATH[:260], slide=slide))
    assert np.mean(column(readings, "open")[130:] == (BREATH[130:260] < 0.3)) > 0.93


def test_the_gate_waits_for_the_cardiac_window():
    readings = fed(watching(cardiac_window=(0.8, 0.2)), pulsing(plain(), 68))
    is_open = column(readings, "open")
    assert is_open.sum() > 20 and np.cos(2 * np.pi * TIMES[:260] * 68 / 60)[is_open].min() > -0.3
    assert BREATH[:260][is_open].max() < 0.4 and "Heart" in readings[-1].transforms()


def test_a_held_breath_is_reported_and_has_no_phase():
    held = np.sin(np.pi * np.minimum(TIMES[:240], 14.8) / 3.7) ** 4
    last = fed(watching(gate_by="phase"), scan(held))[-1]
    assert last.held and not last.open and "held" in last.fault


def test_four_frames_a_second_keep_the_gate_open_between_frames():
    times = np.arange(120) / 4
    frames = scan(np.interp(times, TIMES, BREATH), fps=4).frames
    sent = play(live.Gate(LiveOptions(), "as-detected"), zip(times, 1 + times, frames, strict=True))
    moments, is_open = np.array([(time, reading.open) for time, reading in sent if time > 15]).T
    assert np.mean(is_open == (np.interp(moments // 0.25 / 4, TIMES, BREATH) < 0.3)) > 0.93


def test_a_looped_heart_never_opens_the_gate():
    frames = read_recording(data("echo/apical.mp4")).frames
    sent = play(live.Gate(LiveOptions(), "as-detected"), ((n / 25, None, frames[n % 68]) for n in range(460)))
    assert not any(reading.open for _, reading in sent) and "heartbeat" in sent[-1][1].fault
