from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.manifold import LocallyLinearEmbedding, SpectralEmbedding

from burned_in import ink
from OrganMotionLib.errors import InputError
from OrganMotionLib.methods.traces import Trace
from RespiratoryGatingLib.methods import embedding, phantom
from RespiratoryGatingLib.methods.frames import Box, shrink
from RespiratoryGatingLib.methods.pipeline import build_sweep, find_breathing
from RespiratoryGatingLib.methods.recording import Recording
from RespiratoryGatingLib.options import BreathingOptions, SweepOptions


def r(a, b):
    return np.corrcoef(a, b)[0, 1]


def found(scan, frames=None, trace=None, **options):
    recording = scan.recording if frames is None else replace(scan.recording, frames=list(frames))
    return find_breathing([recording], BreathingOptions(**options), trace)


def as_bytes(frames):
    return np.clip(frames, 0, 255).astype(np.uint8)


def gain_step(frames):
    frames = frames.astype(float)
    frames[130:] = frames[130:] * 1.3 + 20 * (frames[130:] > 0)
    return as_bytes(frames)


def moving_shadow(frames):
    centre = 120 + 50 * np.sin(np.arange(len(frames)) / 45)
    return as_bytes(frames * (1 - 0.8 * np.exp(-(((np.arange(240) - centre[:, None, None]) / 12) ** 2))))


def blinking_overlay(frames):
    frames = frames.copy()
    frames[np.arange(len(frames)) // 15 % 2 == 0, :40, :50] = 255
    return frames


def beating_heart(frames):
    frames = frames.copy()
    for frame, shift in zip(frames, np.rint(4 * np.sin(np.arange(len(frames)) * 0.75)).astype(int), strict=True):
        frame[90:150, 40:110] = frames[0, 90 + shift : 150 + shift, 40:110]
    return frames


CHANGES = {
    "clean": lambda frames: frames,
    "mirrored": lambda frames: frames[:, :, ::-1],
    "turned": lambda frames: frames.transpose(0, 2, 1),
    "colour": lambda frames: np.stack([frames] * 3, -1),
    "signed": lambda frames: frames.astype(np.int16) * 9 - 1000,
    "tiny floats with NaN": lambda frames: np.where(frames > 0, frames * 1e-5, np.nan),
    "gain": gain_step,
    "shadow": moving_shadow,
    "overlay": blinking_overlay,
    "heart": beating_heart,
}


@pytest.mark.parametrize("change", CHANGES)
def test_default_follows_the_truth_with_the_right_sign(cine, change):
    breathing = found(cine, CHANGES[change](np.array(cine.recording.frames))).gating.breathing
    assert r(breathing.amplitude, cine.amplitude) > 0.99
    assert (breathing.bin >= 0).all()


@pytest.mark.parametrize("fps", [4, 30, 75])
def test_any_frame_rate(fps):
    scan = phantom.scan(16 * fps, fps=fps, width=160, seed=fps)
    assert r(found(scan).gating.breathing.amplitude, scan.amplitude) > 0.99


def test_probe_drift_is_taken_out():
    scan = phantom.scan(400, np.linspace(0, 4, 400), slide=np.linspace(0, 6, 400), seed=3)
    assert r(found(scan).gating.breathing.amplitude, scan.amplitude) > 0.995


def test_repeated_frames_keep_their_value(cine):
    shown = np.arange(300) // 3 * 3
    amplitude = found(cine, np.array(cine.recording.frames)[shown]).gating.breathing.amplitude
    assert r(amplitude, cine.amplitude[shown]) > 0.995


@pytest.mark.parametrize("trouble", ["frozen", "lifted"])
def test_a_stretch_without_live_image_is_rejected_alone(cine, trouble):
    frames, rest = np.array(cine.recording.frames), np.r_[:100, 140:300]
    frames[100:130] = frames[99] if trouble == "frozen" else np.random.default_rng(0).integers(0, 9, frames[:30].shape)
    breathing = found(cine, frames).gating.breathing
    assert (breathing.bin[101:129] == -1).all() and np.mean(breathing.bin[rest] >= 0) > 0.7
    assert r(breathing.amplitude[rest], cine.amplitude[rest]) > 0.99


@pytest.mark.parametrize("method", ["auto", "ltsa", "laplacian", "template"])
@pytest.mark.parametrize("kind", ["frozen", "still", "noise", "boiling", "gain", "blinking", "black", "pan"])
def test_no_breathing_found(cine, kind, method):
    rng, still = np.random.default_rng(5), np.array([cine.recording.frames[0][::2, ::2]] * 300)
    noise = rng.normal(0, 1, still.shape)
    frames = {
        "frozen": lambda: still,
        "still": lambda: still + 6 * noise,
        "noise": lambda: 128 + 50 * noise,
        "boiling": lambda: 128 + 1000 * gaussian_filter(noise, (6, 2, 2)),
        "gain": lambda: still * (1 + 0.3 * cine.amplitude[:, None, None]) + 3 * noise,
        "blinking": lambda: blinking_overlay(still + 3 * noise * (still > 0)),
        "black": lambda: 0 * still,
        "pan": lambda: np.array([np.roll(frame, n // 4, 1) for n, frame in enumerate(still)]) + 3 * noise,
    }[kind]()
    with pytest.raises(InputError, match="No breathing found"):
        found(cine, as_bytes(frames), method=method)


@pytest.mark.parametrize(("method", "least"), [("ltsa", 0.98), ("laplacian", 0.9), ("template", 0.98)])
def test_published_methods_on_a_cine_and_through_a_sweep(cine, sweep, method, least):
    assert r(found(cine, method=method, downsampling=6).gating.breathing.amplitude, cine.amplitude) > least
    outcome = build_sweep([sweep.recording], SweepOptions(method=method, downsampling=6, signal_only=True))
    assert r(outcome.gating.breathing.amplitude, sweep.amplitude) > 0.85


@pytest.mark.parametrize("dense", [True, False])
def test_embeddings_agree_with_scikit_learn(cine, dense, monkeypatch):
    monkeypatch.setattr(embedding, "LARGEST_DENSE", 1000 * dense)
    rows = shrink(cine.recording.frames, Box.within(cine.recording.frames[0]), (20, 15)).reshape(300, -1).astype(float)
    theirs = LocallyLinearEmbedding(n_neighbors=64, n_components=1, method="ltsa", eigen_solver="dense")
    assert abs(r(embedding.ltsa(rows, 64), theirs.fit_transform(rows)[:, 0])) > 0.99
    spectral = SpectralEmbedding(1, n_neighbors=64, random_state=0).fit_transform(rows)[:, 0]
    assert abs(r(embedding.laplacian_eigenmap(rows, 64), spectral)) > 0.9


def test_roi_chooses_between_two_motions(cine):
    other = phantom.scan(seed=9)
    frames = np.concatenate([cine.recording.frames, other.recording.frames], 2)
    for scan, left in ((cine, 0), (other, 240)):
        assert r(found(cine, frames, roi=(left, 0, 240, 180)).gating.breathing.amplitude, scan.amplitude) > 0.99


def test_a_label_dragged_across_the_m_mode_line_is_not_scanned_into_the_strip(cine):
    """Bars remain, but they are the same for a name and for that name upside down."""
    plain = found(cine).m_mode
    column, row = plain.line.mean(0).astype(int)
    name = np.uint8(255 * ink((7, 50), "TAYLOR J", "DejaVuSans", 8, (25, 3)))
    strips = []
    for label in (name, name[::-1]):
        frames = np.array(cine.recording.frames)
        for step in range(30):
            patch = frames[20 + step, row - 18 + step : row - 11 + step, column - 25 : column + 25]
            np.maximum(patch, label, out=patch)
        strips.append(found(cine, frames).m_mode.strip.values.astype(float))
    added = np.linalg.norm(strips[0] - plain.strip.values)
    assert np.linalg.norm(strips[0] - strips[1]) < 0.4 * added  # 0.9 along a thin line, where the name can be read


def test_flip_and_repeatability(cine):
    first, again, flipped = (found(cine, flip=flip).gating.breathing for flip in (False, False, True))
    np.testing.assert_array_equal(first.amplitude, again.amplitude)
    np.testing.assert_array_equal(flipped.end_inhale, first.end_exhale)


def test_trace_from_zero_starts_with_the_first_frame(cine):
    late = replace(cine.recording, times=cine.recording.times + 5000)
    figures = find_breathing([late], BreathingOptions(), Trace(cine.recording.times, cine.amplitude)).figures
    assert figures.trace.trace_offset_s == 5000 and figures.trace.trace_correlation > 0.995


def test_trace_gates_images_without_motion_where_it_covers_them(cine):
    noise = np.random.default_rng(0).integers(0, 255, (300, 40, 40), np.uint8)
    outcome = found(cine, noise, Trace(cine.recording.times[:240], 7 - 3 * cine.amplitude[:240]), trace_use="replace")
    breathing = outcome.gating.breathing
    assert outcome.figures.trace.trace_inverted and r(breathing.amplitude[:240], cine.amplitude[:240]) > 0.9999
    assert (breathing.bin[242:] == -1).all() and (breathing.bin[:190] >= 0).all()


def test_trace_on_another_clock_gets_a_message(cine):
    timed = replace(cine.recording, times=cine.recording.times + 5000)
    with pytest.raises(InputError, match="covers less than half"):
        find_breathing([timed], BreathingOptions(), Trace(cine.recording.times + 900, cine.amplitude))


def test_frames_of_two_sizes_get_a_message():
    with pytest.raises(InputError, match="differ in size"):
        find_breathing([Recording([np.zeros((20, 20)), np.zeros((30, 20))], np.arange(2.0))], BreathingOptions())
