"""Live gating."""

import time

import cv2
import numpy as np

import streams
from bench_ultrasound_accuracy import TROUBLES, ultrasound_case
from bench_ultrasound_motion import true_paths
from harness import PHANTOM, SEMI_SIMULATED, Row
from OrganMotionLib.scene import host
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods import live
from RespiratoryGatingLib.options import LiveOptions


def played(folder, latency=0.0):
    """Amplitude, gate and truth, from the first frame after learning."""
    recording, gate, rows = (
        read_recording(folder / "frames.igs.mha"),
        live.Gate(LiveOptions(latency=latency), "as-detected"),
        [],
    )
    truth = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1)[:, 1]
    for frame, stamp, true in zip(recording.frames, recording.times, truth, strict=True):
        reading = gate.update(frame, stamp, stamp)
        if rows or not reading.fault:
            rows.append((reading.amplitude, reading.open, true))
    return np.array(rows).T


def measure_live_signal():
    for name, groups, target in (("clean", [()], 0.98), ("any one trouble", [(each,) for each in TROUBLES], 0.95)):
        folders = [
            ultrasound_case(60 + 7 * group + n, "--width", 200, "--frames", 500, "--trouble", *troubles)
            for group, troubles in enumerate(groups)
            for n in range(7)
        ]
        r = [np.corrcoef(played(folder)[::2])[0, 1] for folder in folders]
        measured = f"worst {min(r):.4f}, mean {np.mean(r):.4f}"
        yield Row(f"Live signed r, {name}, {len(r)} streams", SEMI_SIMULATED, measured, f"≥ {target}", min(r) >= target)


def stream_case(number, *events):
    return ultrasound_case(210 + number, "--width", 320, "--frames", 800, "--event", *events)


def measure_live_prediction():
    streamed = [played(stream_case(n), 0.3) for n in range(7)]
    right = [np.mean(is_open[:-3] == (truth[3:] < 0.3)) for _, is_open, truth in streamed]
    measured = f"{np.mean(right):.1%} right: " + ", ".join(f"{100 * each:.1f}" for each in right)
    yield Row(
        "Amplitude gate 300 ms ahead, all seven traces", SEMI_SIMULATED, measured, "≥ 97%", np.mean(right) >= 0.97
    )
    late = [np.mean(truth[3:][is_open[:-3] > 0] > 0.4) for _, is_open, truth in streamed]
    what = "Its open time with the breath over 0.1 (1.6 mm) past the window, %"
    yield Row(what, SEMI_SIMULATED, ", ".join(f"{100 * each:.1f}" for each in late))


def boundary_counts(folder, boundary_at):
    """Frames after learning in which the gate is open, the target is inside 300 ms later, both, and it is far out."""
    recording, path = read_recording(folder / "frames.igs.mha"), true_paths(folder)[0]
    gate = live.Gate(LiveOptions(latency=0.3, boundary=3, boundary_at=boundary_at), "as-detected")
    gate.targets.add(path[:1])
    pose, rows = recording.links[1].matrices[0], []
    for frame, stamp, later in zip(
        recording.frames, recording.times, path[3:] @ pose[:3, :2].T + pose[:3, 3], strict=False
    ):
        is_open = gate.update(frame, stamp, stamp, pose).open
        if gate.has_learned and gate.boundary_centre is not None:
            distance = np.linalg.norm(later - gate.boundary_centre)
            rows.append((is_open, distance <= 3, is_open and distance <= 3, is_open and distance > 4))
    return np.sum(rows, 0)


def measure_live_boundary():
    for boundary_at in ("placed", "end-exhale"):
        for events in ((), ("sag",)):
            opened, inside, both, far = sum(boundary_counts(stream_case(n, *events), boundary_at) for n in range(7))
            yield Row(
                f"Boundary of 3 mm at `{boundary_at}`, 300 ms ahead, seven traces{' with `sag`' * len(events)}",
                SEMI_SIMULATED,
                f"inside for {both / opened:.1%} of the open time, and over 1 mm outside for {far / opened:.1%}; "
                f"open for {both / inside:.1%} of the time inside",
                "≥ 97%; ≥ 85%",
                both / opened >= 0.97 and both / inside >= 0.85,
            )


def measure_live_faults():
    late = {}
    for fault in streams.FAULTS:
        opened = streams.open_times(fault)
        late[fault] = max(0, opened[opened < streams.END].max() - streams.ONSET)
    measured = ", ".join(f"{fault} {seconds:.2f} s" for fault, seconds in late.items())
    yield Row("Last open reading after a fault sets in", PHANTOM, measured, "≤ 0.3 s", max(late.values()) <= 0.3)


def measure_live_speed_with_targets():
    for name, events in (("", ()), (", a heartbeat and changing speckle", ("deform", "boil", "heartbeat"))):
        folder = ultrasound_case(140, "--event", *events, "--trouble", "gain")
        recording, options = read_recording(folder / "frames.igs.mha"), LiveOptions(latency=0.3, boundary=3)
        volume, seconds = host.add_node("vtkMRMLScalarVolumeNode", "Live"), []
        session = RespiratoryGatingLogic().watch(volume, options, "as-detected", list(true_paths(folder)[:, 0]))
        for frame, stamp in zip(recording.frames, recording.times, strict=True):
            session.clock, started, has_learned = (
                lambda stamp=stamp: stamp,
                time.perf_counter(),
                session.gate.has_learned,
            )
            session.feed(frame[None], recording.links[1].matrices[0], stamp)
            seconds += [time.perf_counter() - started] * has_learned
        mean = 1000 * np.mean(seconds)
        yield Row(
            f"Work per 640×480 frame with three targets{name}", SEMI_SIMULATED, f"{mean:.2f} ms", "< 3.3 ms", mean < 3.3
        )


def measure_live_long_session():
    frames = [cv2.resize(frame, (640, 480))[None] for frame in streams.phantom.loop(30).recording.frames]
    session = RespiratoryGatingLogic().watch(
        host.add_node("vtkMRMLScalarVolumeNode", "Live"), LiveOptions(latency=0.3), "as-detected"
    )
    seconds, held, opened = np.zeros(100_000), [], 0
    for number in range(len(seconds)):
        if number in (10_000, 90_000):
            held.append(resident_megabytes())
        session.clock, started = lambda number=number: number / 30, time.perf_counter()
        session.feed(frames[number % len(frames)], np.eye(4), 1000 + number / 30)
        seconds[number], opened = time.perf_counter() - started, opened + session.gate.reading.open
    early, late = 1000 * seconds[5000:15_000].mean(), 1000 * seconds[-10_000:].mean()
    measured = f"{early:.2f} ms early, {late:.2f} ms late; memory {held[1] - held[0]:+.0f} MB"
    met = max(early, late) < 3.33 and held[1] - held[0] < 10 and opened > 40_000
    yield Row("Work per 640×480 frame through the logic, over 100,000", PHANTOM, measured, "< 3.3 ms; flat", met)


def resident_megabytes():
    with open("/proc/self/statm") as pages:  # noqa: PTH123
        return int(pages.read().split()[1]) * 4096 / 1e6
