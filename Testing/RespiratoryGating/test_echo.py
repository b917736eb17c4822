from dataclasses import replace

import numpy as np
import pytest
from sklearn.manifold import LocallyLinearEmbedding

from OrganMotionLib.errors import InputError
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.methods.echo import merge_beats, phantom
from RespiratoryGatingLib.methods.embedding import locally_linear
from RespiratoryGatingLib.options import EchoOptions
from shared import data


def merged(heart, **options):
    return merge_beats(heart.recording, EchoOptions(**options))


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

    def roughness(scan, **options):
        return np.abs(np.diff(np.array(merged(scan, **options).merged.frames, float), axis=0)).mean()

    assert roughness(heart) < 1.15 * roughness(still) < 0.7 * roughness(heart, correct_drift=False)


def test_a_valve_that_few_frames_catch_is_not_blanked():
    heart = phantom.scan(np.arange(4) * 0.8, drift=np.zeros((2, 2)))  # each beat falls on the same phases
    assert all((frame[125:155, 80:120] > 180).sum() > 100 for frame in merged(heart).merged.frames[:30])


def test_even_spacing_and_blank_ecg(heart):
    cycle = merged(heart, even_spacing=True).merged
    assert np.ptp(np.diff(cycle.times)) < 1e-9 and len(cycle.frames) == len(heart.phase)
    assert not np.array(cycle.frames)[:, 190:].any() and heart.recording.frames[-1][190:].any()


def test_too_few_beats_get_a_message(heart):
    noise = list(np.random.default_rng(0).integers(0, 255, (97, 60, 60), np.uint8))
    for frames in (heart.recording.frames[:38], heart.recording.frames[:5], heart.recording.frames[:1] * 97, noise):
        with pytest.raises(InputError, match="Fewer than two heartbeats"):
            merge_beats(
                replace(heart.recording, frames=frames, times=heart.recording.times[: len(frames)]), EchoOptions()
            )


def test_lle_agrees_with_scikit_learn(heart):
    rows = np.array(heart.recording.frames)[:, ::2, ::2].reshape(len(heart.phase), -1).astype(float)
    theirs = LocallyLinearEmbedding(n_neighbors=10, n_components=2, eigen_solver="dense").fit_transform(rows)
    assert np.abs(np.sum(locally_linear(rows, 10) * theirs, 0)).min() > 0.999


def test_real_clip_by_both_methods():
    recording = read_recording(data("echo/apical.mp4"))
    aligned, looped = (merge_beats(recording, EchoOptions(method=method)) for method in ("auto", "lle"))
    assert np.std((aligned.signal["phase"] - looped.signal["phase"] + 0.5) % 1) < 0.04
    assert aligned.figures.frame_rate_gain > 2.8
