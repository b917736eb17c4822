"""Heartbeats and the merged cycle."""

from collections import Counter
from types import SimpleNamespace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from sklearn.manifold import LocallyLinearEmbedding
from threadpoolctl import threadpool_limits

from burned_in import recompressed
from echo_labels import CLIPS, frames_apart, seen_from_behind
from harness import PHANTOM, REAL, SEMI_SIMULATED, Row, timed
from OrganMotionLib.errors import InputError
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.methods import echo
from RespiratoryGatingLib.methods.embedding import locally_linear
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.recording import Recording
from RespiratoryGatingLib.options import EchoOptions
from shared import data


def found(recording, **options):
    """The beats alone."""
    return echo.merge_beats(recording, EchoOptions(correct_drift=False, **options))


def heartbeats():
    table = np.genfromtxt(data("traces/heartbeats.csv"), delimiter=",", names=True, dtype=None, encoding="utf-8")
    return table["time_s"], table["beat"] != "N"


def valve_angle(frame):
    """Read off the picture: the brightest ray from the left leaflet's hinge."""
    hinges = echo.phantom.valve_tip(np.array([0.0, 0.38])) - (echo.phantom.LEAFLET, 0)
    hinges, angles, reach = np.linspace(*hinges, 53), np.linspace(-0.1, 1.45, 156), np.arange(6, 27)
    rays = np.stack([np.cos(angles), -np.sin(angles)])[:, None, :, None] * reach + hinges.T[..., None, None]
    return angles[map_coordinates(gaussian_filter(frame.astype(float), 2), rays[::-1], order=1).sum(2).max(0).argmax()]


def measure_echo_phantom():
    times, ectopic = heartbeats()
    errors, gains, gaps, valve = [], [], [], []
    for first in (n for n in range(300, 2200, 97) if not ectopic[n - 1 : n + 5].any()):
        heart = echo.phantom.scan(times[first : first + 4], drift=np.zeros((2, 2)), seed=first)
        cycle = echo.merge_beats(heart.recording, EchoOptions())
        errors.append((cycle.signal["phase"] - heart.phase + 0.5) % 1 - 0.5)
        gains.append(cycle.figures.frame_rate_gain)
        gaps.append(cycle.figures.largest_phase_gap)
        # Both cycles are put on the true clock by their mean error, so that only the added frames are judged.
        places = cycle.merged.times * cycle.figures.beats_per_minute / 60 - errors[-1].mean()
        merged = cycle.signal["beat"] >= 0
        added = heart.beat[merged][np.argsort(cycle.signal["phase"][merged], kind="stable")] != 1
        one = np.flatnonzero(heart.beat == 1)
        between = np.interp(places, heart.phase[one], [valve_angle(heart.recording.frames[n]) for n in one], period=1)
        angles = np.array([[valve_angle(frame) for frame in cycle.merged.frames], between])
        valve.append(
            (angles - 1.35 * echo.phantom.valve_opening(places % 1))[:, added]
            * echo.phantom.LEAFLET
            * echo.phantom.PIXEL_MM
        )
    rms = 100 * np.sqrt(np.mean(np.concatenate(errors) ** 2))
    yield Row(
        f"Echo phase, {len(errors)} clips of three real beat times",
        PHANTOM,
        f"RMS {rms:.2f}% of a cycle",
        "≤ 1.5%",
        rms <= 1.5,
    )
    measured = f"{min(gains):.2f}x at least; largest gap {max(gaps):.1%}"
    yield Row("Their frames in one cycle", PHANTOM, measured, "≥ 2.8x", min(gains) >= 2.8)
    ours, theirs = np.sqrt(np.mean(np.concatenate(valve, 1) ** 2, 1))
    measured = f"RMS {ours:.2f} mm ({theirs:.2f} mm by interpolating one beat)"
    yield Row("Valve tip at the added times", PHANTOM, measured, "≤ half", ours <= theirs / 2)
    left_out = []
    for beat in np.flatnonzero(ectopic):
        heart = echo.phantom.scan(times[beat - 4 : beat + 5], seed=beat)
        kept = found(heart.recording).signal["beat"] >= 0
        left_out.append(kept[heart.beat == 4][1:-1].sum() == 0 and kept.mean() > 0.5)
    yield Row(
        "Ectopic beats left out, and most frames kept",
        PHANTOM,
        f"{sum(left_out)} of {len(left_out)}",
        "all",
        all(left_out),
    )


def measure_echo_fibrillation():
    miscounted, spoiled, errors = 0, 0, []
    for seed in range(100, 120):
        drift = np.random.default_rng(seed).uniform(-5, 5, (3, 2))
        heart = echo.phantom.scan(echo.phantom.fibrillation(6, seed), fibrillating=True, drift=drift, seed=seed)
        times = heart.recording.times
        true = np.interp(np.arange(6) + echo.phantom.SYSTOLE, heart.beat + heart.phase, times)
        figures = found(heart.recording, use_ecg=False).figures
        ours = times[figures.end_systole_frames]
        spoiled += figures.spoiled_beats
        miscounted += len(ours) != len(true)
        errors += list(np.abs(ours[:, None] - true).min(0))
    measured = f"{miscounted} miscounted; end-systole within {1000 * max(errors):.0f} ms"
    what = "Atrial fibrillation with drift and no ECG, 20 clips of six beats of 0.4–1.3 s"
    yield Row(what, PHANTOM, measured, "none; 40 ms", not miscounted and max(errors) <= 0.04)
    yield Row("Their beats left out as spoiled", PHANTOM, f"{spoiled} of 120", "none", not spoiled)


def altered(frames, times):
    rows, columns = frames[0].shape
    yield [frame[:, ::-1].copy() for frame in frames], times
    yield [frame[rows // 12 : -rows // 10, columns // 8 : -columns // 10].copy() for frame in frames], times
    yield frames[::2], times[::2]
    yield recompressed([cv2.resize(frame, (112, 112), interpolation=cv2.INTER_AREA) for frame in frames]), times


def measure_echo_real():
    off, rates, moved, ecgs = [], [], [], []
    cautioned = 0
    for name, labels in CLIPS.items():
        recording = read_recording(data(f"echo/{name}"))
        ours = found(recording).figures
        off.append(labels.frames_off(ours))
        cautioned += not ours.systole_is_clear
        if labels.rate:
            rates.append(abs(ours.beats_per_minute / labels.rate - 1))
            ecgs.append(ours.ecg == "agrees")
        for frames, times in altered(recording.frames, recording.times):
            other, step = found(Recording(frames, times)).figures, round(ours.frames / len(frames))
            for turn in ("end_diastole_frames", "end_systole_frames"):
                moved.append(
                    frames_apart(getattr(ours, turn), step * np.array(getattr(other, turn)), ours.frames) / step
                )
    measured = f"within {max(off)} frame"
    yield Row(
        f"End-diastole and end-systole of {len(off)} clips, against model-labelled frames",
        REAL,
        measured,
        "2 frames",
        max(off) <= 2,
    )
    yield Row("Those with the caution on which is systole", REAL, f"{cautioned} of {len(off)}", "≤ 2", cautioned <= 2)
    yield Row(f"Rate of the {len(rates)} that show one", REAL, f"within {max(rates):.1%}", "5%", max(rates) <= 0.05)
    yield Row("Their burned-in ECG is read, and agrees", REAL, f"{sum(ecgs)} of {len(ecgs)}", "all", all(ecgs))
    what = "The same beats when mirrored, cropped, at half the frame rate, or 112 pixels wide and recompressed"
    yield Row(what, REAL, f"within {max(moved):g} frame", "1 frame", max(moved) <= 1)


def turned(frames, degrees):
    rows, columns = frames[0].shape
    turn = cv2.getRotationMatrix2D((columns / 2, rows / 2), degrees, 0.8)
    return [cv2.warpAffine(frame, turn, (columns, rows)) for frame in frames]


def shrunk(frames, scale):
    """With their rows and columns, and their indices."""
    frames = [cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for frame in frames]
    return frames, *frames[0].shape, np.arange(len(frames))


def tuned_on(whole):
    """Views that the choice of the ventricle was tuned on, each with the frames that it keeps."""
    frames, rows, columns, every = shrunk(whole[:64], 0.5)
    yield turned(frames, 22), every
    yield turned([frame[:, ::-1] for frame in frames], -35), every
    yield [frame[: -rows // 7, : -columns // 5].copy() for frame in frames], every
    yield frames, np.flatnonzero(every % 4 < 3)
    frames, rows, columns, every = shrunk(whole[:56], 0.6)
    yield turned(frames, -15), every
    yield [frame[::-1].copy() for frame in turned(frames, 30)], every
    yield [frame[: -rows // 10, columns // 4 :].copy() for frame in frames], every
    yield recompressed([cv2.convertScaleAbs(frame, alpha=1.4) for frame in frames]), np.flatnonzero(every % 3 < 2)
    frames, rows, columns, every = shrunk(whole[:60], 0.45)
    yield turned([frame[:, ::-1] for frame in frames], 10), every
    yield [frame[::-1].copy() for frame in turned(frames, -25)], every
    yield [frame[: -rows // 8, columns // 7 : -columns // 7].copy() for frame in frames], every
    yield recompressed([cv2.convertScaleAbs(frame, alpha=0.7) for frame in frames]), np.flatnonzero(every % 5 != 2)


def set_aside(whole):
    """Likewise, those that nothing was tuned on."""
    frames, rows, columns, every = shrunk(whole[:58], 0.55)
    yield turned(frames, 15), every
    yield [frame[::-1, ::-1].copy() for frame in turned(frames, 20)], every
    yield [frame[: -rows // 9, columns // 10 : -columns // 6].copy() for frame in frames], every
    yield recompressed([cv2.convertScaleAbs(frame, alpha=0.8) for frame in frames]), np.flatnonzero(every % 6 != 1)


def outcome(frames, times, kept, labels):
    try:
        ours = found(Recording([frames[n] for n in kept], times[kept]), use_ecg=False).figures
    except InputError:
        return "refused"
    turns = {turn: kept[getattr(ours, turn)] for turn in ("end_diastole_frames", "end_systole_frames")}
    off = labels.frames_off(SimpleNamespace(frames=kept[-1] + 1, **turns))
    verdict = "right" if off <= 2 else "3 frames off" if off == 3 else "wrong"
    return verdict if ours.systole_is_clear else f"{verdict} with a caution"


def rows_of_views(what, seen):
    """seen: from a clip's frames to those that the views are made of."""
    tuned = Counter()
    fresh = Counter()
    for name, labels in CLIPS.items():
        recording = read_recording(data(f"echo/{name}"))
        frames = seen(recording.frames)
        views = [(frames[:64], np.arange(len(frames[:64]))), *tuned_on(frames)]
        tuned.update(outcome(view, recording.times, kept, labels) for view, kept in views)
        fresh.update(outcome(view, recording.times, kept, labels) for view, kept in set_aside(frames))
    for which, counts in (("13 views of each clip, tuned on", tuned), ("four more, set aside", fresh)):
        measured = "; ".join(f"{verdict}: {count}" for verdict, count in counts.most_common())
        is_met = not counts["wrong"] and not counts["3 frames off"]
        yield Row(f"{what}: {which}", SEMI_SIMULATED, measured, "within 2 frames, or a caution", is_met)


def measure_echo_views():
    yield from rows_of_views("Through the chest, no ECG", list)
    yield from rows_of_views("Depth reversed, as from the oesophagus, no ECG", seen_from_behind)


def block_offset(block, area):
    """Columns and rows from the middle of `area`, by normalised cross-correlation; NaN if it lies beyond."""
    match = cv2.matchTemplate(area, block, cv2.TM_CCOEFF_NORMED)
    row, column = np.unravel_index(match.argmax(), match.shape)
    if not (0 < row < len(match) - 1 and 0 < column < len(match) - 1):
        return np.full(2, np.nan)
    before, at, after = np.array([match[row, column - 1 : column + 2], match[row - 1 : row + 2, column]]).T
    return (column, row) + (before - after) / (2 * (before + after - 2 * at) - 1e-9) - len(match) // 2


def jitter(frames, sector):
    """RMS pixels by which blocks of tissue lie off the middle of their places in the two neighbouring frames."""
    frames = np.array(frames[:50], np.float32)
    side = int(np.sqrt(sector.sum()) / 6)
    reach, mean = side // 3, frames.mean(0)
    offsets = []
    for top in range(reach, len(mean) - side - reach, side):
        for left in range(reach, mean.shape[1] - side - reach, side):
            block = np.s_[top : top + side, left : left + side]
            areas = frames[:, top - reach : top + side + reach, left - reach : left + side + reach]
            if sector[block].all() and mean[block].mean() > 0.7 * np.median(mean[sector]):
                offsets += [
                    (block_offset(frames[n][block], areas[n - 1]) + block_offset(frames[n][block], areas[n + 1])) / 2
                    for n in range(1, len(frames) - 1)
                ]
    return np.sqrt(np.nanmean(np.sum(np.square(offsets), 1)))


def measure_echo_jitter():
    ratios = []
    for name in CLIPS:
        recording = read_recording(data(f"echo/{name}"))
        sector = Examination([recording]).sector
        merged = echo.merge_beats(recording, EchoOptions()).merged
        ratios.append(jitter(merged.frames, sector) / jitter(recording.frames, sector))
    measured = f"{min(ratios):.2f}–{max(ratios):.2f} of the clip's own"
    yield Row(f"Jitter of the {len(ratios)} merged clips, by block matching", REAL, measured, "≤ 1", max(ratios) <= 1)


def measure_lle_speed():
    rows = np.array(echo.phantom.scan(np.arange(4) * 1.01, fps=40).recording.frames[:120]).reshape(120, -1)
    peer = LocallyLinearEmbedding(n_neighbors=10, n_components=2, eigen_solver="dense")
    ours, mine = timed(lambda: locally_linear(rows, 10), 9)
    theirs, other = timed(lambda: peer.fit_transform(rows), 5)
    with threadpool_limits(1):
        theirs = min(theirs, timed(lambda: peer.fit_transform(rows), 5)[0])
    r = np.abs(np.sum(mine * other, 0)).min()
    measured = f"{theirs / ours:.1f}x ({1000 * ours:.0f} ms, {1000 * theirs:.0f} ms), r = {r:.4f}"
    yield Row(
        "LLE of 120 frames of 200×200 against scikit-learn's",
        PHANTOM,
        measured,
        "≥ 5x",
        theirs / ours >= 5 and r > 0.99,
    )
