"""Breath, heart and probe; targets; and motion-compensated volumes. No seed here was tuned on."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

import cv2
import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import probe_angles
from bench_ultrasound_accuracy import TROUBLES, amplitude_of, capsule_distance, signed_r, ultrasound_case
from harness import PHANTOM, REAL, SEMI_SIMULATED, Row, command_line
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import SILENT
from OrganMotionLib.methods.timeline import runs
from OrganMotionLib.scene import host
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods import live
from RespiratoryGatingLib.methods.frames import grey
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.pipeline import build_sweep, find_breathing
from RespiratoryGatingLib.methods.recording import Link, Recording
from RespiratoryGatingLib.methods.tracking.targets import follow_targets
from RespiratoryGatingLib.options import BreathingOptions, LiveOptions, SweepOptions
from RespiratoryGatingLib.scene import recordings
from shared import data

EVENTS = ("heartbeat", "sag", "slide", "hold")


def frames_of(folder):
    return read_recording(folder / "frames.igs.mha")


def true_paths(folder):
    """(targets, frames, 2)"""
    return np.loadtxt(folder / "trajectory.csv", delimiter=",", skiprows=1)[:, 2:].reshape(-1, 3, 2).swapaxes(0, 1)


def refusal(recording):
    try:
        find_breathing([recording], BreathingOptions())
    except InputError as error:
        return str(error)
    return ""


def opens_when_looped(recording, seconds=30):
    gate, step = live.Gate(LiveOptions(), "as-detected"), np.mean(np.diff(recording.times))
    frames = [grey(frame) for frame in recording.frames]
    return any(gate.update(frames[n % len(frames)], n * step, 1 + n * step).open for n in range(int(seconds / step)))


def measure_what_is_not_breathing():
    stills = [("slide", "probe"), ("heartbeat", "heartbeat")] * 2
    clips = [
        (frames_of(ultrasound_case(200 + n, "--width", 320, "--event", "still", event)), cause)
        for n, (event, cause) in enumerate(stills)
    ]
    clips.append((read_recording(data("not-breathing/eye-phantom.mp4")), "probe"))
    clips += [(read_recording(path), "heartbeat") for path in sorted(data("echo").iterdir())]
    messages = [refusal(recording) for recording, _ in clips]
    named = sum(cause in message.partition(". ")[0] for message, (_, cause) in zip(messages, clips, strict=True))
    opened = sum(opens_when_looped(recording) for recording, _ in clips)
    yield Row(
        f"{len(clips)} clips without breathing: a sliding or fanned probe, a pulse, a heart",
        f"4 {SEMI_SIMULATED}, {len(clips) - 4} {REAL}",
        f"{sum(map(bool, messages))} refused, {named} with their cause; looped live, {opened} open the gate",
        "all; all; none",
        named == len(clips) and not opened,
    )


def measure_breathing_beside_other_motion():
    for event, first, count, target in (("heartbeat", 170, 7, 0.98), ("hold", 320, 14, 0.98), ("slide", 184, 7, 0.95)):
        folders = [ultrasound_case(first + n, "--width", 320, "--event", event) for n in range(count)]
        outcomes, accepted, r = [], [], []
        for folder in folders:
            with suppress(InputError):
                outcomes.append(find_breathing([frames_of(folder)], BreathingOptions()))
                accepted.append(folder)
                r.append(signed_r(outcomes[-1].gating.breathing.amplitude, folder))
        refused = len(folders) - len(outcomes)
        measured = f"worst {min(r):.4f}, mean {np.mean(r):.4f}" + f"; {refused} refused" * bool(refused)
        met = min(r) >= target and not refused
        yield Row(f"Signed r with `{event}`, {count} cines", SEMI_SIMULATED, measured, f"≥ {target}", met)
        signals = [each.figures.signal for each in outcomes]
        if event == "heartbeat":
            found = sum(abs((each.beats_per_minute or 0) - 54) < 2 for each in signals)
            yield Row("Their heartbeat, within 2 a minute", SEMI_SIMULATED, f"{found} of 7", "all", found == 7)
        else:
            found = sum(each.beats_per_minute is not None for each in signals)
            yield Row("Heartbeats reported in them, which have none", SEMI_SIMULATED, str(found), "0", not found)
        if event == "hold":
            found = sum(map(reports_the_hold, signals, accepted))
            yield Row("Their hold of 10 s, reported", SEMI_SIMULATED, f"{found} of {count}", "all", found == count)


def reports_the_hold(signal, folder):
    """One hold covers 95% of the time in which the truth stands, and no more than 0.3 of a breath's motion."""
    times, truth = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1).T[:2]
    stands = max(runs(truth), key=lambda run: run.stop - run.start)
    spans = [np.abs(times - hold.start_s - hold.duration_s / 2) <= hold.duration_s / 2 + 1e-6 for hold in signal.holds]
    return any(span[stands].mean() >= 0.95 and np.ptp(truth[span]) <= 0.3 for span in spans)


def measure_inhale():
    views = [view for seed in (11, 12) for view in probe_angles.views(seed=seed)]
    r, told, _ = zip(*map(probe_angles.recorded, views), strict=True)
    r, is_told = np.array(r), np.array(["inhale_towards" in each for each in told])
    silent = np.sum(~(r > 0) & ~is_told)
    yield Row(
        f"Inhale in {len(views)} views: 4 probe angles, mirrored or not, 3 kinds of pause",
        PHANTOM,
        f"{np.sum(r > 0)} right, {np.isnan(r).sum()} refused, {np.sum(r < 0)} inverted; {silent} without a word",
        "none without a word",
        not silent,
    )
    right = sum(probe_angles.recorded(view, inhale_towards=view.feet)[0] > 0.98 for view in views)
    opened = [probe_angles.streamed(view, inhale_towards=view.feet)[0] for view in views]
    live_right = sum(len(each) > 0 and each.max() < 0.6 for each in opened)
    measured = f"{right} right; live, {live_right} open at exhale only"
    yield Row("The same with `inhale_towards`", PHANTOM, measured, "all", right == live_right == len(views))


def followed(recording, start):
    outlines = {"1": np.array([start], float)}
    found = follow_targets(Examination([recording]), outlines, BreathingOptions(stabilise=False), SILENT)
    return found.trajectories[0]


def lucas_kanade(frames, start, window=21):
    path = [np.float32([start])]
    for before, after in pairwise(frames):
        path.append(cv2.calcOpticalFlowPyrLK(before, after, path[-1], None, winSize=(window, window), maxLevel=2)[0])
    return np.concatenate(path)


def template_matching(frames, start):
    template, path = cv2.getRectSubPix(frames[0], (65, 65), tuple(start)), [start]
    for frame in frames[1:]:
        scores = cv2.matchTemplate(
            cv2.getRectSubPix(frame, (113, 113), tuple(path[-1])), template, cv2.TM_CCOEFF_NORMED
        )
        path.append(np.clip(path[-1] + cv2.minMaxLoc(scores)[3] - 24, 0, np.subtract(frame.shape[::-1], 1)))
    return np.array(path)


def held_while_lost(path):
    return path[np.maximum.accumulate(np.where(np.isfinite(path[:, 0]), np.arange(len(path)), 0))]


def measure_targets():
    errors, lost = [], []
    for n in range(10):
        folder = ultrasound_case(140 + n, "--event", "deform", "boil", EVENTS[n % 4], "--trouble", TROUBLES[n % 5])
        recording = frames_of(folder)
        pixel = np.linalg.norm(recording.links[1].matrices[0, :3, 0])
        for truth in true_paths(folder):
            ours = followed(recording, truth[0]).pixels
            paths = [
                held_while_lost(ours),
                *(
                    peer(recording.frames, truth[0])
                    for peer in (lucas_kanade, partial(lucas_kanade, window=51), template_matching)
                ),
            ]
            errors.append(pixel * np.linalg.norm(paths - truth, axis=2))
            lost.append(np.isnan(ours[:, 0]).mean())
    ours, default, flow, template = np.concatenate(errors, 1)
    yield Row(
        "30 vessels with `deform boil`, an event and a trouble, mm",
        SEMI_SIMULATED,
        f"mean {ours.mean():.3f}, 95% {np.percentile(ours, 95):.2f}, lost in {np.mean(lost):.1%}; "
        f"OpenCV's Lucas–Kanade {default.mean():.2f} at its default window and {flow.mean():.3f} at 51 pixels, "
        f"template matching {template.mean():.1f}",
        "≤ 0.7; ≤ 1.5; half the better peer",
        ours.mean() <= min(0.7, flow.mean() / 2, template.mean() / 2) and np.percentile(ours, 95) <= 1.5,
    )


def brightest_vessels(frame, count=5):
    """Bright spots in the middle of the picture, 12 pixels or more apart."""
    spots = -ndimage.gaussian_laplace(frame.astype(float), 1.5)
    rows, columns = np.indices(frame.shape)
    spots[(abs(rows / frame.shape[0] - 0.48) > 0.1) | (abs(columns / frame.shape[1] - 0.5) > 0.17)] = -np.inf
    for _ in range(count):
        row, column = np.unravel_index(spots.argmax(), spots.shape)
        spots[np.hypot(rows - row, columns - column) < 12] = -np.inf
        yield column, row


def measure_targets_in_real_mr():
    for name in ("sagittal.seq.nrrd",):
        host.clear()
        clip = recordings.read_recording(RespiratoryGatingLogic().load(data(f"liver-cine-mr/{name}")), None, False)
        frames = [*clip.frames, *clip.frames[-2::-1]]
        there_and_back = replace(clip, frames=frames, times=np.arange(len(frames)) * np.median(np.diff(clip.times)))
        paths = [followed(there_and_back, start).positions for start in brightest_vessels(frames[0])]
        back = [np.linalg.norm(path[-1] - path[0]) for path in paths]
        measured = ", ".join(f"{each:.2f}" for each in back)
        yield Row(
            f"Return of 5 targets in MR {name}, played there and back, mm", REAL, measured, "≤ 1", np.max(back) <= 1
        )


def measure_separate_clips():
    """Each station's last 1.5 s are cut away, and its clock starts anew."""
    for events in ((), ("sag",)):
        errors = []
        for number in range(340, 343):
            folder = ultrasound_case(number, "--sweep", "stepped", "--frames", 2400, "--width", 320, "--event", *events)
            whole = frames_of(folder)
            fixed, tracked = whole.links
            kept = np.arange(2400).reshape(24, -1)[:, :85]
            times = np.arange(85) / 10
            clips = [
                Recording(
                    [whole.frames[n] for n in own], times, [fixed, Link(tracked.name, tracked.matrices[own], times)]
                )
                for own in kept
            ]
            amplitude = build_sweep(clips, SweepOptions(signal_only=True)).gating.breathing.amplitude.reshape(
                kept.shape
            )
            depth = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1)[kept, 1]
            footward_mm = 16 * depth + 10 * kept / 2400 * bool(events)
            scale = np.sqrt(footward_mm.var(1).sum() / amplitude.var(1).sum())
            errors.append(np.ptp(np.mean(scale * amplitude - footward_mm, 1)))
        what = f"Range of the error in level over 24 separate clips{', with a `sag` of 10 mm' * len(events)}, mm"
        yield Row(what, SEMI_SIMULATED, ", ".join(f"{each:.1f}" for each in errors), "≤ 2", max(errors) <= 2)


def measure_compensated_volumes():
    found = {"auto": [], "gated": []}
    for number in range(160, 164):
        moving, still = (
            ultrasound_case(number, "--sweep", "continuous", "--frames", 300, "--event", event)
            for event in ("deform", "still")
        )
        truth = sitk.ReadImage(command_line("sweep", still / "frames.igs.mha", "--no-gating").out / "volume.nrrd")
        for method, rows in found.items():
            run = command_line("sweep", moving / "frames.igs.mha", "--volume-method", method)
            first = sitk.VectorIndexSelectionCast(sitk.ReadImage(run.out / "volumes.seq.nrrd"), 0)
            images = [sitk.GetArrayFromImage(each).astype(np.float32) for each in (sitk.Resample(first, truth), truth)]
            smooth = [ndimage.gaussian_filter(each, 1 / truth.GetSpacing()[0])[images[1] > 0] for each in images]
            capsule = capsule_distance(first, sitk.ReadImage(moving / "liver.nrrd")) if method == "auto" else np.nan
            rows.append((np.corrcoef(smooth)[0, 1], capsule, run.seconds, signed_r(amplitude_of(run), moving)))
    (r, capsule, seconds, signal), (plain, _, plain_seconds, _) = map(np.transpose, found.values())

    def listed(values):
        return ", ".join(f"{each:.2f}" for each in values)

    what = "Bin 0 of 4 sweeps of 300 frames with `deform`, against the still sweep"
    yield Row(what, SEMI_SIMULATED, f"r = {listed(r)} (plain gating {listed(plain)})", "≥ 0.93", min(r) >= 0.93)
    yield Row("Their capsule, mm", SEMI_SIMULATED, listed(capsule), "≤ 1", max(capsule) <= 1)
    measured = f"worst {min(signal):.4f}"
    yield Row("Their signed r", SEMI_SIMULATED, measured, "≥ 0.95", min(signal) >= 0.95)
    ratio = seconds.sum() / plain_seconds.sum()
    measured = f"{ratio:.2f}x ({seconds.mean():.1f} s, {plain_seconds.mean():.1f} s)"
    yield Row("Time of their command, against plain gating", SEMI_SIMULATED, measured, "≤ 2x", ratio <= 2)
