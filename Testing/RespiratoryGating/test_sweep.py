from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.ndimage import binary_erosion
from scipy.spatial.transform import Rotation

from burned_in import burn, ink
from OrganMotionLib.errors import InputError
from OrganMotionLib.methods.parallel import chunks
from OrganMotionLib.methods.traces import Trace
from peers import splat
from RespiratoryGatingLib.methods import phantom
from RespiratoryGatingLib.methods.frames import Box
from RespiratoryGatingLib.methods.pipeline import build_sweep
from RespiratoryGatingLib.methods.recording import UPRIGHT, Link, Recording
from RespiratoryGatingLib.methods.sweep.freezes import frozen_poses
from RespiratoryGatingLib.methods.sweep.pasting import Paster, fill_gaps, swept_grid
from RespiratoryGatingLib.methods.sweep.poses import Tracker
from RespiratoryGatingLib.options import SweepOptions


def built(*recordings, **options):
    return build_sweep(recordings, SweepOptions(**{"spacing": 2, **options}))


def signed_r(outcome, scan):
    return np.corrcoef(outcome.gating.breathing.amplitude, scan.amplitude)[0, 1]


def with_poses(recording, matrices=None, times=None):
    first, link = recording.links
    link = Link(link.name, link.matrices if matrices is None else matrices, link.times if times is None else times)
    return replace(recording, links=[first, link])


def pasted(frames, poses, grid, maximum=False):
    paster = Paster(frames, poses, np.ones(frames[0].shape, bool), grid, maximum)
    return [paster.as_kji(part) for part in paster.develop(paster.paste(np.arange(len(frames))))]


@pytest.mark.parametrize("seed", range(8))
def test_pasting_matches_eight_corner_splatting_in_any_pose(seed):
    rng = np.random.default_rng(seed)
    poses = np.tile(np.eye(4), (30, 1, 1))
    turns = Rotation.random(random_state=seed) * Rotation.from_rotvec(np.outer(np.arange(30), (0.03, 0, 0)))
    poses[:, :3, :3], poses[:, :3, 3] = turns.as_matrix() * rng.uniform(0.25, 0.6, 3), rng.normal(0, 50, 3)
    rows, columns = np.indices((50, 60))
    points = np.einsum("nab,bij->nija", poses[:, :3], [columns, rows, 0 * rows, 1 + 0 * rows])
    frames = list((5 + np.sin(points @ rng.normal(0, 0.4, (3, 4))).sum(-1)).astype(np.float32))
    grid = swept_grid(poses, Box.within(frames[0]), 1.0)
    (ours, measured), theirs = pasted(frames, poses, grid), splat(frames, poses, grid)
    assert np.mean(theirs[measured] > 0) > 0.95
    inner = binary_erosion(measured)
    assert np.sqrt(np.mean((ours - theirs)[inner] ** 2)) < 0.05 * theirs[inner].std()


def test_mean_and_maximum():
    frames = [np.full((20, 20), value, np.float32) for value in (-10, -40, -70)]
    poses = np.tile(np.eye(4), (3, 1, 1))
    poses[:, 2, 3] = 0, 0, 4
    grid = swept_grid(poses, Box.within(frames[0]), 1.0)
    for maximum, value in ((False, -25), (True, -10)):
        np.testing.assert_allclose(pasted(frames, poses, grid, maximum)[0][:, 9, 9], [value, 0, 0, 0, -70], atol=1e-3)


def test_only_narrow_gaps_between_measurements_are_filled():
    values = np.array([0, 10, 0, 0, 40, 0, 0, 0, 80, 0], np.float32)[None, :, None]
    known = fill_gaps(values, values > 0, axis=1, widest=2)
    assert values.ravel().tolist() == [0, 10, 20, 30, 40, 0, 0, 0, 80, 0]
    np.testing.assert_array_equal(known, values > 0)


def test_poses_between_samples_follow_the_rotation():
    def at(times):
        matrices = np.tile(np.eye(4), (len(times), 1, 1))
        matrices[:, :3, :3] = Rotation.from_rotvec(np.outer(times, (0.3, 2, 1))).as_matrix() * (0.2, 0.3, 1)
        matrices[:, :3, 3] = np.outer(times, (5, 0, 1))
        return matrices

    samples, times = np.arange(0, 3, 0.25), np.arange(-0.47, 3, 0.1)
    links = [Link.fixed("IJKToRAS", np.eye(4)), Link("ImageToReference", at(samples), samples + 7)]
    poses = Tracker(Recording([], times, links)).poses(-7)
    np.testing.assert_array_equal(poses.known, (times > 0) & (times < 2.75))
    np.testing.assert_allclose(poses.matrices[poses.known], at(times[poses.known]), atol=1e-9)


def test_sign_and_depth_hold_through_a_continuous_sweep(sweep):
    outcome = built(sweep.recording)
    assert signed_r(outcome, sweep) > 0.99
    slopes = [
        np.polyfit(sweep.amplitude[part], outcome.gating.breathing.amplitude[part], 1)[0] for part in chunks(800, 100)
    ]
    assert np.ptp(slopes) < 0.15


@pytest.mark.parametrize("stations", [4, 10])
def test_separate_clips_with_typed_angles_match_the_tracked_sweep(stations):
    scan = phantom.sweep(110 * stations, stations, seed=4)
    parts = [slice(part.start, part.stop - 17) for part in chunks(110 * stations, 110)]  # breaths are cut apart
    clips = [Recording(scan.recording.frames[part], np.arange(93) / 10) for part in parts]
    typed = built(*clips, angles=(-18, 18), pivot=0, pixel_size=150 / 180)
    truth = np.concatenate([scan.amplitude[part] for part in parts])
    assert np.corrcoef(typed.gating.breathing.amplitude, truth)[0, 1] > 0.98
    assert min(volume.frames for volume in typed.volumes.gated) > 0
    tracked = built(scan.recording).volumes.grid.size
    np.testing.assert_allclose(typed.volumes.grid.size[::-1], tracked, atol=1)


@pytest.fixture(scope="module")
def unsteady():
    times = np.arange(600) / 10
    return phantom.scan(600, np.linspace(-12, 12, 600), slide=3 * np.sin(times * 4.4) + 4 * np.sin(times * 0.7), seed=5)


def test_an_unsteady_hand_is_not_taken_for_breathing(unsteady):
    assert signed_r(built(unsteady.recording, signal_only=True), unsteady) > 0.98


def test_pose_offset_is_estimated_or_refused(unsteady, sweep):
    late = with_poses(unsteady.recording, times=unsteady.recording.times + 0.13)
    assert built(late, signal_only=True, estimate_pose_offset=True).figures.pose_offset_s == pytest.approx(
        -0.13, abs=0.02
    )
    with pytest.raises(InputError, match="does not show"):
        built(sweep.recording, estimate_pose_offset=True)


def test_fanning_over_a_still_body_is_no_breathing():
    scan = phantom.scan(300, 15 * np.sin(np.arange(300) / 8), amplitude=np.zeros(300))
    with pytest.raises(InputError, match="No breathing found"):
        built(scan.recording)


def test_invalid_and_frozen_poses_are_counted_and_left_out(sweep):
    matrices = sweep.recording.links[1].matrices.copy()
    matrices[[5, 300]] = np.nan
    matrices[301, 0, 3] += 900
    matrices[401:420], matrices[771:] = matrices[400], matrices[770]
    figures = built(with_poses(sweep.recording, matrices)).figures
    assert (figures.poses.invalid_poses, figures.poses.frozen_poses, figures.volume.pasted_frames) == (3, 48, 749)


@pytest.mark.parametrize("seed", range(4))
def test_a_frozen_probe_beside_a_jittering_reference_is_frozen_and_a_stepped_one_is_not(seed):
    def frozen(degrees):
        matrices = np.tile(np.eye(4), (300, 1, 1))
        matrices[:, :3, :3] = 0.5 * Rotation.from_euler("x", degrees[:, None], degrees=True).as_matrix()
        matrices[:, :3, 3] = np.random.default_rng(seed).normal(0, 0.05, (300, 3))
        return frozen_poses(Link("ImageToReference", matrices, np.arange(300) / 10))

    tilt, first = np.linspace(-12, 12, 300), 40 + 45 * seed
    assert not frozen(tilt).any() and not frozen(tilt // (seed + 1) * (seed + 1)).any()
    tilt[first : first + 80] = tilt[first]
    assert np.mean(frozen(tilt) == (np.abs(np.arange(300) - first - 40) < 40)) > 0.98


@pytest.mark.parametrize("first", [90, 180, 260])
def test_a_probe_that_stays_frozen_to_the_end_is_frozen_and_a_long_last_step_is_not(first):
    def frozen(degrees):
        matrices = np.tile(np.eye(4), (300, 1, 1))
        matrices[:, :3, :3] = 0.5 * Rotation.from_euler("x", degrees[:, None], degrees=True).as_matrix()
        matrices[:, :3, 3] = np.random.default_rng(first).normal(0, 0.05, (300, 3))
        return frozen_poses(Link("ImageToReference", matrices, np.arange(300) / 10))

    tilt = np.minimum(np.arange(300), first) * 0.08
    assert np.mean(frozen(tilt) == (np.arange(300) > first)) > 0.98
    assert not frozen(np.minimum(np.arange(300), 210) // 42 * 3.0).any()


QUICK_TILT = np.linspace(-12, 12, 200)
QUICK_BREATH = np.sin(np.pi * np.arange(200) / 38) ** 4


def quick_sweep(amplitude=QUICK_BREATH):
    return phantom.scan(200, QUICK_TILT, width=160, amplitude=amplitude).recording


def wander(outcome, truth):
    """The largest error, in breaths, beside a constant scale and level."""
    amplitude = outcome.gating.breathing.amplitude
    return np.abs(amplitude - np.polyval(np.polyfit(truth, amplitude, 1), truth)).max()


def agreement(volume, still):
    """Correlation with the volume of an organ that holds still, away from the ends of the sweep."""
    truth = built(still, gating=False).volumes.ungated.values
    middle = np.abs(np.arange(len(truth)) / len(truth) - 0.5) < 0.35
    inside = binary_erosion(truth > 0, iterations=2) & middle[:, None, None]
    return np.corrcoef(volume.values[inside], truth[inside])[0, 1]


def test_the_signal_of_a_quick_sweep_does_not_wander_whatever_is_asked_for():
    recording = quick_sweep()
    outcomes = [built(recording, bins=4, **asked) for asked in ({}, {"volume_method": "gated"}, {"signal_only": True})]
    for outcome in outcomes:
        np.testing.assert_array_equal(outcome.gating.breathing.amplitude, outcomes[0].gating.breathing.amplitude)
    assert wander(outcomes[0], QUICK_BREATH) < 0.05 and np.all(outcomes[0].gating.breathing.bin >= 0)


def test_a_real_change_of_level_outlasts_a_sweep_with_or_without_poses():
    times = np.arange(500) / 10
    truth = np.sin(np.pi * times / 3.8) ** 4 + 0.5 * np.clip((times - 20) / 10, 0, 1)
    recording = phantom.scan(500, np.linspace(-10, 10, 500), width=160, amplitude=truth).recording
    assert wander(built(recording, signal_only=True), truth) < 0.1
    assert wander(built(replace(recording, links=[UPRIGHT]), signal_only=True), truth) < 0.1


def test_the_jumps_of_a_stepped_sweep_leave_its_level_alone():
    truth = np.sin(np.pi * np.arange(500) / 38) ** 4
    recording = phantom.scan(500, np.arange(500) // 42 * 2.0 - 11, width=160, amplitude=truth).recording
    assert wander(built(recording, signal_only=True), truth) < 0.05


def test_a_short_sweep_fills_every_bin_as_the_still_organ_in_that_state_looks():
    moved, plain = (built(quick_sweep(), bins=4, volume_method=method).volumes for method in ("auto", "gated"))
    assert (moved.method, plain.method) == ("compensated", "gated")
    for number, depth in ((0, 0.0), (2, 1.0)):
        still = quick_sweep(np.full(200, depth))
        ours, theirs = (agreement(each.gated[number], still) for each in (moved, plain))
        assert ours > 0.96 and 1 - ours < (1 - theirs) / 2


@pytest.mark.parametrize("across_mm", [-7, 7])
def test_motion_across_the_plane_is_measured_and_compensated(monkeypatch, across_mm):
    monkeypatch.setattr(phantom, "INHALE", np.array([across_mm, 3.0, -14]))
    volumes = built(quick_sweep(), bins=4).volumes
    assert volumes.verification["across"].value == pytest.approx(7, abs=1.5)
    for number, depth in ((0, 0.0), (2, 1.0)):
        assert agreement(volumes.gated[number], quick_sweep(np.full(200, depth))) > 0.9


def test_motion_mostly_across_the_plane_needs_a_trace_and_is_not_compensated(monkeypatch):
    monkeypatch.setattr(phantom, "INHALE", np.array([14.0, 4, 0]))
    recording = quick_sweep()
    with pytest.raises(InputError, match="across the image plane"):
        built(recording, signal_only=True)
    options = SweepOptions(spacing=2, bins=4, trace_use="replace")
    assert build_sweep([recording], options, Trace(recording.times, QUICK_BREATH)).volumes.method == "gated"


def test_a_motor_at_rest_is_not_frozen():
    tilt = np.interp(np.arange(200), [0, 40, 45, 85, 90, 130, 135, 200], [0, 0, 3, 3, 6, 6, 9, 9])
    assert built(phantom.scan(200, tilt, width=80).recording, gating=False).figures.poses.frozen_poses == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: with_poses(r, r.links[1].matrices * np.nan), "every ImageToReference pose is invalid"),
        (lambda r: with_poses(r, r.links[1].matrices[[0] * 800]), "frozen"),
        (lambda r: with_poses(r, times=r.times + 500), "Set the pose offset"),
        (lambda r: replace(r, links=[UPRIGHT]), "no poses"),
        (lambda r: with_poses(r, r.links[1].matrices * [[15], [15], [15], [1]]), "too much"),
    ],
)
def test_a_sweep_without_usable_poses_says_why(sweep, change, message):
    with pytest.raises(InputError, match=message):
        built(change(sweep.recording), gating=False)


def test_burned_in_text_reaches_no_result(sweep):
    frames, text = np.array(sweep.recording.frames) // 2, np.zeros((180, 240), np.uint8)
    cv2.putText(text, "DOE JANE", (2, 12), cv2.FONT_HERSHEY_PLAIN, 0.8, 255)
    cv2.putText(text, "ID 4711", (90, 150), cv2.FONT_HERSHEY_PLAIN, 0.8, 255)
    frames[:, text > 128] = 255
    for second, frame in enumerate(frames):
        cv2.putText(frame, f"10:{second // 10:02d}", (190, 12), cv2.FONT_HERSHEY_PLAIN, 0.8, 255)
    outcome = built(replace(sweep.recording, frames=list(frames)), compounding="maximum", gated_frames=True)
    images = [each.values for each in (outcome.m_mode.picture, outcome.m_mode.strip, outcome.volumes.ungated)]
    images.append(outcome.gated_frames.frames)
    assert all(60 < np.max(image) < 140 for image in images)


@pytest.mark.parametrize("count", [1, 12])
def test_a_brief_name_reaches_no_volume_and_no_gated_frame(sweep, count):
    frames = np.array(sweep.recording.frames) // 4
    plain = built(replace(sweep.recording, frames=list(frames)), spacing=1, volume_method="gated")
    first = np.flatnonzero(plain.gating.breathing.bin == 0)[30]
    opacity = ink(frames[0].shape, "DOE JANE", "DejaVuSans-Bold", 22, (120, 120))
    frames[first : first + count] = burn(frames[first : first + count], opacity)
    outcome = built(replace(sweep.recording, frames=list(frames)), spacing=1, volume_method="gated", gated_frames=True)
    images = [volume.values for volume in outcome.volumes.gated] + [outcome.gated_frames.frames]
    assert all(30 < np.max(image) < 64 for image in images)
    assert outcome.volumes.ungated.frames > 0.9 * plain.volumes.ungated.frames
