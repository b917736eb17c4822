"""Live gating and the merged heart cycle."""

import time

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from sklearn.manifold import LocallyLinearEmbedding
from threadpoolctl import threadpool_limits

import streams
from bench_ultrasound_accuracy import TROUBLES, ultrasound_case
from harness import PHANTOM, REAL, SEMI_SIMULATED, Row, case, command_line, timed
from OrganMotionLib.scene import host
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods import echo, live
from RespiratoryGatingLib.methods.embedding import locally_linear
from RespiratoryGatingLib.options import EchoOptions, LiveOptions
from shared import data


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


def measure_live_prediction():
    folders = [
        case("ultrasound.py", "--trace", trace, "--frames", 1250, "--width", 200)
        for trace in sorted(data("traces").glob("*-N-*"))
    ]
    wrong = []
    for latency in (0.3, 0.0):
        runs = [played(folder, latency) for folder in folders]
        wrong.append(np.mean([np.mean(is_open[:-3] != (truth[3:] < 0.3)) for _, is_open, truth in runs]))
    measured = f"{1 - wrong[0]:.1%} right ({1 - wrong[1]:.1%} without prediction)"
    yield Row(
        "Gate 300 ms ahead, from images",
        SEMI_SIMULATED,
        measured,
        "≥ 97%, half the errors",
        wrong[0] <= min(0.03, wrong[1] / 2),
    )


def measure_live_faults():
    late = {}
    for fault in streams.FAULTS:
        opened = streams.open_times(fault)
        late[fault] = max(0, opened[opened < streams.END].max() - streams.ONSET)
    measured = ", ".join(f"{fault} {seconds:.2f} s" for fault, seconds in late.items())
    yield Row("Last open reading after a fault sets in", PHANTOM, measured, "≤ 0.3 s", max(late.values()) <= 0.3)


def measure_live_speed():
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
        added = heart.beat[np.argsort(cycle.signal["phase"], kind="stable")] != 1
        one = np.flatnonzero(heart.beat == 1)
        between = np.interp(places, heart.phase[one], [valve_angle(heart.recording.frames[n]) for n in one], period=1)
        found = np.array([[valve_angle(frame) for frame in cycle.merged.frames], between])
        valve.append(
            (found - 1.35 * echo.phantom.valve_opening(places % 1))[:, added]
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
        kept = echo.merge_beats(heart.recording, EchoOptions()).signal["beat"] >= 0
        left_out.append(kept[heart.beat == 4][1:-1].sum() == 0)
    yield Row("Ectopic beats left out", PHANTOM, f"{sum(left_out)} of {len(left_out)}", "all", all(left_out))


def jitter(frames):
    """RMS pixels by which a frame lies off the middle of its two neighbours, by dense flow over the tissue."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    offsets = [
        (flow.calc(frames[n], frames[n - 1], None) + flow.calc(frames[n], frames[n + 1], None))[frames[n] > 60].mean(0)
        / 2
        for n in range(1, len(frames) - 1)
    ]
    return np.sqrt(np.mean(np.sum(np.square(offsets), 1)))


def measure_echo_real():
    rate = command_line("echo", data("echo/two-beats.dcm")).summary["beats_per_minute"]
    yield Row("Heart rate in two-beats.dcm", REAL, f"{rate:.1f} a minute", "123 ± 5%", abs(rate / 123 - 1) <= 0.05)
    for name in ("apical.mp4", "two-beats.dcm"):
        recording = read_recording(data(f"echo/{name}"))
        ours, raw = (
            jitter(echo.merge_beats(recording, EchoOptions(correct_drift=on)).merged.frames) for on in (True, False)
        )
        measured = f"{ours:.2f} pixels ({raw:.2f} uncorrected; {jitter(recording.frames):.2f} in the clip itself)"
        yield Row(f"Jitter of the merged {name}", REAL, measured, "under a pixel", ours < 1)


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
