from dataclasses import replace

import cv2
import numpy as np
import pydicom
import pytest
from sklearn.manifold import LocallyLinearEmbedding

from burned_in import burn, ink, likeness
from echo_labels import CLIPS, seen_from_behind
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import SILENT
from RespiratoryGatingLib.describe.echo import echo_cautions, echo_facts
from RespiratoryGatingLib.export import export
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods.echo import merge_beats, phantom, ventricle
from RespiratoryGatingLib.methods.echo.contraction import contraction
from RespiratoryGatingLib.methods.echo.trace import burned_in_r_waves
from RespiratoryGatingLib.methods.embedding import locally_linear
from RespiratoryGatingLib.methods.frames import Box
from RespiratoryGatingLib.methods.recording import Hints, Recording
from RespiratoryGatingLib.methods.sector.screening import Screen
from RespiratoryGatingLib.options import EchoOptions
from RespiratoryGatingLib.scene.recordings import add_recording
from shared import data


def merged(heart, correct_drift=False, **options):
    return merge_beats(heart.recording, EchoOptions(correct_drift=correct_drift, **options))


def phase_error(cycle, heart):
    return ((cycle.signal["phase"] - heart.phase + 0.5) % 1 - 0.5)[cycle.signal["beat"] >= 0]


@pytest.fixture(scope="module")
def heart():
    return phantom.scan(seed=3)


@pytest.mark.parametrize("seed", range(5))
def test_phase_and_rate_at_any_pace(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.uniform(0.45, 1.2) * rng.uniform(0.97, 1.03, 4)
    heart = phantom.scan(np.cumsum([0, *lengths]), fps=rng.uniform(28, 55), seed=seed)
    cycle = merged(heart)
    assert phase_error(cycle, heart).std() < 0.01 and abs(phase_error(cycle, heart).mean()) < 0.02
    assert cycle.figures.beats_per_minute == pytest.approx(60 / lengths.mean(), rel=0.02)
    assert cycle.figures.frame_rate_gain == pytest.approx(4, abs=0.15)
    assert cycle.figures.end_systole_phase == pytest.approx(phantom.SYSTOLE, abs=0.05)
    assert np.all(np.diff(cycle.merged.times) > 0) and cycle.merged.times[-1] < lengths.mean() * 1.02


def test_an_ectopic_beat_and_the_one_it_cuts_short_are_left_out():
    heart = phantom.scan(np.cumsum([0, 0.8, 0.81, 0.62, 0.98, 0.79, 0.8]))
    kept = merged(heart).signal["beat"] >= 0
    assert [round(kept[heart.beat == beat].mean()) for beat in range(6)] == [1, 1, 0, 0, 1, 1]


def test_a_beat_spoiled_by_the_probe_is_left_out():
    drift = np.zeros((51, 2))
    drift[24:27] = (14, 6)
    heart = phantom.scan(np.arange(6) * 0.81, drift=drift)
    cycle = merged(heart)
    assert [round(np.mean(cycle.signal["beat"][heart.beat == beat] >= 0)) for beat in range(5)] == [1, 1, 0, 1, 1]


def test_drift_does_not_reach_the_merged_cycle():
    heart = phantom.scan(drift=np.array([(0, 0), (8, 5)]))
    still = phantom.scan(drift=np.zeros((2, 2)))

    def roughness(scan, correct_drift=True):
        return np.abs(np.diff(np.array(merged(scan, correct_drift).merged.frames, float), axis=0)).mean()

    assert roughness(heart) < 1.15 * roughness(still) < 0.7 * roughness(heart, correct_drift=False)


def test_a_valve_that_few_frames_catch_is_not_blanked():
    heart = phantom.scan(np.arange(4) * 0.8, drift=np.zeros((2, 2)))  # each beat falls on the same phases
    assert all((frame[125:155, 80:120] > 180).sum() > 100 for frame in merged(heart, True).merged.frames[:30])


def test_a_frame_with_a_faint_name_is_left_out_of_the_cycle():
    recording = read_recording(data("echo/two-beats.dcm"))
    frames = list(recording.frames)
    opacity = ink(frames[0].shape, "Wu Yao 40417", "DejaVuSans", 13, (300, 280))
    frames[4:6] = burn(frames[4:6], opacity, 50)
    cycle = merge_beats(replace(recording, frames=frames), EchoOptions(correct_drift=False))
    assert max(likeness(frame, opacity) for frame in cycle.merged.frames) < 0.1
    assert np.all(cycle.signal["beat"][4:6] == -1) and "burned-in text" in echo_facts(cycle.figures)["Left out"]


@pytest.mark.parametrize("count", [25, 49, 72])
@pytest.mark.parametrize("size", [(200, 200), (640, 480)])
def test_a_valve_is_not_taken_for_text(count, size):
    frames = phantom.scan(np.arange(4) * 0.8, drift=np.zeros((2, 2))).recording.frames[:count]
    frames = [cv2.resize(frame, size) for frame in frames]
    screening = Screen(frames, Box.within(frames[0])).search()
    valve = np.s_[size[1] // 2 : size[1] * 4 // 5, size[0] // 3 : size[0] * 2 // 3]
    assert screening.sector[valve].all() and not screening.suspect.any()


def test_even_spacing_and_blank_ecg(heart):
    cycle = merged(heart, True, even_spacing=True).merged
    assert np.ptp(np.diff(cycle.times)) < 1e-9 and len(cycle.frames) == len(heart.phase)
    assert not np.array(cycle.frames)[:, 190:].any() and heart.recording.frames[-1][190:].any()


def cut(recording, frames):
    return replace(recording, frames=recording.frames[frames], times=recording.times[frames])


def true_frames(heart, phase):
    cycles = heart.beat + heart.phase
    return np.interp(np.arange(heart.beat[-1] + 1) + phase, cycles, np.arange(len(cycles)))


def test_what_is_no_heartbeat_gets_a_message(heart, cine):
    noise = list(np.random.default_rng(0).integers(0, 255, (97, 60, 60), np.uint8))
    beating = heart.recording.frames
    for frames in (beating[:12], beating[:5], beating[:1] * 97, [0 * beating[0]] * 30, noise, noise[:20]):
        with pytest.raises(InputError, match="No whole heartbeat"):
            merge_beats(Recording(frames, np.arange(len(frames)) / 30), EchoOptions())
    with pytest.raises(InputError, match="No whole heartbeat"):
        merge_beats(cut(cine.recording, np.s_[:100]), EchoOptions())


@pytest.mark.parametrize("seed", range(4))
def test_no_beat_is_invented_or_missed_in_fibrillation(seed):
    beats = phantom.fibrillation(5, seed)
    heart = phantom.scan(beats, fibrillating=True, drift=np.array([(0, 0), (8, 5)]), seed=seed)
    cycle = merged(heart, use_ecg=False)
    assert cycle.figures.end_systole_frames == pytest.approx(true_frames(heart, phantom.SYSTOLE), abs=0.04 * 30)
    rates = sorted(60 * count / beats[count] for count in (4, 5))  # nothing shows when the last beat ends
    assert 0.97 * rates[0] < cycle.figures.beats_per_minute < 1.03 * rates[1]
    assert cycle.figures.irregular_rhythm
    assert np.all(cycle.signal["beat"][(heart.phase > 0.1) & (heart.phase < 0.3)] >= 0)


@pytest.mark.parametrize("first", [0, 8, 15])
def test_a_single_beat_is_not_merged(heart, first):
    cycle = merge_beats(cut(heart.recording, slice(first, first + 25)), EchoOptions())
    figures, phase = cycle.figures, heart.phase[first:]
    assert np.abs((phase[figures.end_diastole_frames] + 0.5) % 1 - 0.5).max() < 0.06
    assert np.abs(phase[figures.end_systole_frames] - phantom.SYSTOLE).max() < 0.06
    assert (figures.beats_merged, figures.frame_rate_gain) == (1, 1) and echo_cautions(figures)
    assert "beats_per_minute" not in figures.written()


def test_part_of_a_beat_gets_no_rate_and_no_turn_that_it_lacks(heart):
    figures = merge_beats(cut(heart.recording, slice(17)), EchoOptions()).figures
    assert figures.beats_per_minute is None and "not known" in echo_facts(figures)["Heart rate"]
    assert figures.end_systole_frames == pytest.approx(true_frames(heart, phantom.SYSTOLE)[:1], abs=1)
    for first in (4, 9):
        with pytest.raises(InputError, match="No whole heartbeat"):
            merge_beats(cut(heart.recording, slice(first, first + 17)), EchoOptions())


def from_behind(name, **hints):
    recording = cut(read_recording(data(f"echo/{name}")), slice(64))
    turned = replace(recording, frames=seen_from_behind(recording.frames), hints=Hints(**hints))
    return merge_beats(turned, EchoOptions(correct_drift=False, use_ecg=False)).figures


@pytest.mark.parametrize("name", [name for name in CLIPS if name not in ("fast-apical.mp4", "swinging-short-axis.mp4")])
def test_the_ventricle_may_lie_beyond_the_atrium(name):
    assert CLIPS[name].frames_off(from_behind(name)) <= 2


@pytest.mark.parametrize("name", ["fast-apical.mp4", "swinging-short-axis.mp4"])
def test_an_unclear_view_from_behind_is_not_swapped_and_is_flagged(name):
    figures, labels = from_behind(name), CLIPS[name]
    swapped = replace(labels, end_diastoles=labels.end_systoles, end_systoles=labels.end_diastoles)
    assert labels.frames_off(figures) < swapped.frames_off(figures)
    assert any("which is systole" in caution for caution in echo_cautions(figures))


def test_a_file_that_says_it_is_transoesophageal_settles_the_chamber():
    name = "swinging-short-axis.mp4"
    assert CLIPS[name].frames_off(from_behind(name, is_transoesophageal=True)) <= 2


@pytest.mark.parametrize(
    ("keyword", "value", "expected"),
    [
        ("ImageType", ["ORIGINAL", "PRIMARY", "TEE"], True),
        ("ImageType", ["ORIGINAL", "PRIMARY", "TTE"], False),
        ("ViewName", "Mid-oesophageal 4CH", True),
        ("TransducerData", ["X7_TEE", "1"], True),
        ("ViewName", "Steered", False),
    ],
)
def test_dicom_says_whether_a_clip_is_transoesophageal(tmp_path, keyword, value, expected):
    tags = pydicom.dcmread(data("echo/two-beats.dcm"))
    setattr(tags, keyword, value)
    tags.save_as(tmp_path / "clip.dcm")
    assert read_recording(tmp_path / "clip.dcm").hints.is_transoesophageal == expected


def test_beats_that_the_rest_of_the_picture_does_not_share_are_refused(heart, monkeypatch):
    def doubled_by_the_probe(view, motion, times):
        is_near = view.ventricle[1] < view.middle[1]
        return np.sin(2 * np.pi * 2.5 * times) if is_near else contraction(view, motion, times)

    monkeypatch.setattr(ventricle, "contraction", doubled_by_the_probe)
    monkeypatch.setattr(ventricle, "DEEP_VOTE", np.inf)
    monkeypatch.setattr(ventricle, "LIKE_WHOLE", np.inf)
    with pytest.raises(InputError, match=r"cannot be counted.*heart rate.*ROI"):
        merged(heart, use_ecg=False)


def test_a_near_part_that_turns_at_other_moments_than_the_rest_is_refused_until_the_user_decides(heart, monkeypatch):
    def late_by_the_probe(view, motion, times):
        curve = contraction(replace(view, ventricle=view.middle), motion, times)
        return np.roll(curve, round(0.2 / np.diff(times).mean())) if view.ventricle[1] < view.middle[1] else curve

    monkeypatch.setattr(ventricle, "contraction", late_by_the_probe)
    monkeypatch.setattr(ventricle, "DEEP_VOTE", np.inf)
    monkeypatch.setattr(ventricle, "LIKE_WHOLE", np.inf)
    with pytest.raises(InputError, match=r"turn at different moments.*ROI"):
        merged(heart, use_ecg=False)
    rows, columns = heart.recording.frames[0].shape
    assert merged(heart, use_ecg=False, roi=(0, 0, columns, rows)).figures.systole_is_clear


def test_the_valves_overrule_walls_that_are_not_the_ventricles(heart, monkeypatch):
    monkeypatch.setattr(ventricle, "contraction", lambda *given: -contraction(*given))
    found = merged(heart, use_ecg=False).figures
    assert found.end_systole_frames == pytest.approx(true_frames(heart, phantom.SYSTOLE), abs=1)


def test_the_user_swaps_the_two_moves_a_frame_or_gives_the_rate(heart):
    systoles = true_frames(heart, phantom.SYSTOLE)
    assert merged(heart, swap_phases=True).figures.end_diastole_frames == pytest.approx(systoles, abs=2)
    moved = merged(heart, end_diastole_frames=(22,), end_systole_frames=(60,), heart_rate=80)
    assert moved.signal["phase"][22] == 0 and moved.figures.end_diastole_frames[1] == 22
    assert moved.figures.end_systole_frames == pytest.approx([*systoles[:2], 60, systoles[3]], abs=1)
    for options, message in (
        ({"heart_rate": 200}, "not 200|No whole"),
        ({"end_systole_frames": (8, 10)}, "in one beat"),
        ({"end_systole_frames": (98,)}, "from 0 to 97"),
        ({"end_diastole_frames": (35,)}, "before its end-diastole"),
    ):
        with pytest.raises(InputError, match=message):
            merged(heart, **options)


def test_stored_r_waves_confirm_correct_or_refuse(heart):
    def with_r_waves(times):
        return merged(replace(heart, recording=replace(heart.recording, hints=Hints(r_waves=tuple(times))))).figures

    diastoles = true_frames(heart, 0) / 30
    exact = with_r_waves(diastoles)
    assert exact.ecg == "agrees" and exact.verification["ecg"].value < 0.03
    early = with_r_waves(diastoles[1:] - 0.16)
    assert early.ecg == "corrected"
    assert early.end_diastole_frames[:3] == pytest.approx(30 * (diastoles[1:] - 0.16), abs=1)
    with pytest.raises(InputError, match="ECG"):
        with_r_waves(np.arange(0.1, 3.2, 0.3))


@pytest.mark.parametrize("style", ["scrolls", "cursor", "pen"])
def test_r_waves_are_read_off_the_screen(style):
    times, beats = np.arange(90) / 30, np.array([0.35, 1.1, 1.6, 2.5])
    frames = np.zeros((90, 200, 400), np.uint8)
    for now, frame in zip(times, frames, strict=True):
        moments = {"scrolls": np.arange(now - 2, now, 0.004), "cursor": np.arange(0, 3, 0.004)}.get(
            style, np.arange(now // 1.8 * 1.8, now + 0.004, 0.004)
        )
        since = moments[:, None] - beats
        lead = np.sum(24 * np.exp(-0.5 * (since / 0.012) ** 2) + 8 * np.exp(-0.5 * ((since - 0.25) / 0.05) ** 2), 1)
        points = np.column_stack([20 + 110 * (moments - moments[0]), 185 - lead])
        cv2.polylines(frame, [np.rint(points).astype(np.int32)], False, 180)
        if style == "cursor":
            frame[158:195, round(20 + 110 * now) + np.arange(-1, 2)] = 255
    sector = np.indices((200, 400))[0] < 150
    assert burned_in_r_waves(frames, times, sector, SILENT) == pytest.approx(beats, abs=0.035)


def test_colour_doppler_is_merged_and_exported_in_colour(tmp_path):
    heart = phantom.scan(doppler=True)
    results = RespiratoryGatingLogic().merge_beats(add_recording(heart.recording, "Doppler"))
    assert np.abs((results.signal["phase"] - heart.phase + 0.5) % 1 - 0.5).max() < 0.04
    export(results, tmp_path / "out", scene=True)
    video = np.array(read_recording(tmp_path / "out/cycle.mp4").frames, int)
    redness = (video[..., 0] - video[..., 2])[:, 90:120, 85:115]
    assert redness[len(video) * 17 // 100].min() < -150 and redness[len(video) // 2].max() > 150


def test_repeated_frames_are_left_out(heart):
    doubled = Recording(list(np.repeat(heart.recording.frames, 2, 0)), np.arange(2 * len(heart.phase)) / 60)
    figures = merge_beats(doubled, EchoOptions()).figures
    assert figures.cycle_frames == len(heart.phase) and figures.frame_rate_gain == pytest.approx(4, abs=0.1)


def test_beats_in_other_planes_do_not_flicker_and_like_ones_are_not_blended(heart):
    assert merged(heart, True).figures.blending == 0
    other = phantom.scan(seed=4).recording.frames * 2
    share = np.linspace(0, 1, len(heart.phase))
    frames = [
        (a * (1 - s) + b * s).astype(np.uint8) for a, b, s in zip(heart.recording.frames, other, share, strict=False)
    ]

    def flicker(frames):
        return np.abs(np.diff(np.array(frames, float), 2, axis=0)).mean()

    assert flicker(merge_beats(replace(heart.recording, frames=frames), EchoOptions()).merged.frames) < flicker(frames)


@pytest.mark.parametrize("name", ["two-beats-short-axis.mp4", "swinging-long-axis.mp4", "ecg-in-sector.mp4"])
def test_real_two_beat_loops(name):
    labels = CLIPS[name]
    figures = merge_beats(read_recording(data(f"echo/{name}")), EchoOptions(correct_drift=False)).figures
    assert labels.frames_off(figures) <= 2
    assert labels.rate is None or (figures.beats_per_minute == pytest.approx(labels.rate, rel=0.05))
    assert figures.ecg == ("agrees" if labels.rate else "none")
    assert figures.systole_is_clear


def test_lle_agrees_with_scikit_learn(heart):
    rows = np.array(heart.recording.frames)[:, ::2, ::2].reshape(len(heart.phase), -1).astype(float)
    theirs = LocallyLinearEmbedding(n_neighbors=10, n_components=2, eigen_solver="dense").fit_transform(rows)
    assert np.abs(np.sum(locally_linear(rows, 10) * theirs, 0)).min() > 0.999


def test_real_clip_by_both_methods():
    recording = read_recording(data("echo/apical.mp4"))
    aligned, looped = (merge_beats(recording, EchoOptions(method=method)) for method in ("auto", "lle"))
    assert np.std((aligned.signal["phase"] - looped.signal["phase"] + 0.5) % 1) < 0.04
    assert aligned.figures.frame_rate_gain > 2.8
