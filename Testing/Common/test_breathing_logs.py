"""Scanners' logs and clocks, written here from a known breath, and matched to a cine that breathes by it."""

import numpy as np
import pytest

from damage import survives
from OrganMotionLib.errors import InputError
from OrganMotionLib.formats.trace import read_trace, to_trace
from OrganMotionLib.methods.matching import match_trace
from OrganMotionLib.methods.trace_clock import settle_clock
from OrganMotionLib.methods.traces import Trace
from OrganMotionLib.options import TraceOptions
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods import phantom
from RespiratoryGatingLib.options import BreathingOptions
from RespiratoryGatingLib.scene.recordings import add_recording

LOG_S = 60
SCAN_START_S = 17.3  # into the log
FRAME_TIMES = np.arange(300) / 10
KNOTS = np.arange(0, LOG_S, 0.01)
BREATH = phantom.breathing_trace(KNOTS, np.random.default_rng(4))
TRUTH = np.interp(FRAME_TIMES + SCAN_START_S, KNOTS, BREATH)
BEFORE_MIDNIGHT_S = 86_370


def sampled(rate):
    """Pairs of a time from the log's start and a belt's 12-bit level."""
    times = np.arange(LOG_S * rate) / rate
    return list(zip(times.tolist(), (1000 + 2000 * np.interp(times, KNOTS, BREATH)).astype(int).tolist(), strict=True))


def rpm_samples():
    """The marker block's amplitude falls on inhaling. It is lost for a moment, and once called irregular."""
    for index, (time, level) in enumerate(sampled(25)):
        flag = -1 if 600 <= index < 605 else -2 if 700 <= index < 800 else 0
        yield round(111_424 + 1000 * time), 9.9 if flag == -1 else -level / 2000, flag


def vxp():
    head = "[Header]\nCRC=1\nVersion=1.6\nData_layout=amplitude,phase,timestamp,validflag,ttlin,mark,ttlout\n"
    head += "Patient_ID=DOE\nDate=01-02-2026\nTotal_study_time=60\nSamples_per_second=25\nScale_factor=10.0\n[Data]\n"
    return head + "".join(f"{value},1.5,{ms},{flag},1,,0\n" for ms, value, flag in rpm_samples())


def dat(version, row):
    head = f"CRC = 1\nVERSION = {version}\n0.5,1\n#TRUE#\n0.1,0.4\n" + "1,2,3,4,5,6,7,8,9\n" * 5
    return head + "".join(row.format(*sample) for sample in rpm_samples())


def pmu(rate=50, note="", start="1 2 20 2"):
    words = [f"{level} 5000" if index % 150 == 0 else str(level) for index, (__, level) in enumerate(sampled(rate))]
    words[900] += " 5002 a note of 12 words 5003 6002" * bool(note)
    stop_ms = 1000 * (BEFORE_MIDNIGHT_S + LOG_S) % 86_400_000
    footer = (
        f"RESP Freq Per: 15 4000\nLogStartMDHTime:  {1000 * BEFORE_MIDNIGHT_S}\nLogStopMDHTime:   {stop_ms}\n6003\n"
    )
    return f"{start} {note} {' '.join(words)} 5003\n{footer}"


def ticks():
    rows = []
    for index, (time, level) in enumerate(sampled(50)):
        tick = round(400 * (BEFORE_MIDNIGHT_S + time)) % (400 * 86_400)
        rows.append(f"  {tick}  RESP  {level} \n" + f"  {tick + 1}  RESP  2048  RESP_TRIGGER\n" * (index % 150 == 0))
    return "LogDataType = RESP\nSampleTime  = 8\n\nACQ_TIME_TICS  CHANNEL  VALUE  SIGNAL\n\n" + "".join(rows)


def philips(rate):
    head = "## Site, Release r5 (SWID 1)\n## Mon 05-01-2026 09:00:00\n# v1raw v2raw  v1 v2  ppu resp  gx gy gz mark\n"
    rows = [f"1 2  3 4  50 {level - 2000}  0 0 0 000a\n" for __, level in sampled(rate)]
    return head + "".join(rows[:99]) + "#\n" + "".join(rows[99:]) + "1 2  3 4  50 -1"


LOGS = {
    "vxp": vxp,
    "dat 1.4": lambda: dat("1.4", "{1},1.5,{0},{2},0,1,0\n"),
    "dat 1.7": lambda: dat("1.7", "{1},7,8,1.5,{0},{2},0,1,0\n"),
    "pmu VB": pmu,
    "pmu VE": lambda: pmu(400, "5002 LOGVERSION_RESP   1 6002"),
    "pmu with its rate": lambda: pmu(100, "5002 Logging RESP signal: RESP_SAMPLES_PER_SECOND = 100; 6002"),
    "ticks": ticks,
    "philips wireless": lambda: philips(496),
    "philips wired": lambda: philips(500),
}


def written(folder, text):
    (path := folder / "log.txt").write_text(text, newline="\r\n")
    return path


def matched(trace, signal, times=FRAME_TIMES, **options):
    chosen = TraceOptions(**options)
    return match_trace(settle_clock(trace, times, signal, chosen), times, chosen.trace_offset)


@pytest.mark.parametrize("kind", LOGS)
def test_a_log_gives_the_breath_at_each_frame(tmp_path, kind):
    table = read_trace(written(tmp_path, LOGS[kind]()))
    seen = TRUTH + np.random.default_rng(0).normal(0, 0.03, len(TRUTH))
    match = matched(to_trace(table), seen)
    assert match.covered.all() and abs(match.correlation(TRUTH)) > 0.9995
    assert "DOE" not in str(table)


@pytest.mark.parametrize(("kind", "start_s"), [("vxp", 111.424), ("pmu VB", 86_370), ("ticks", 86_370)])
def test_a_log_keeps_its_clock(tmp_path, kind, start_s):
    trace = to_trace(read_trace(written(tmp_path, LOGS[kind]())))
    match = matched(trace, None, FRAME_TIMES + start_s + SCAN_START_S)
    assert match.offset == 0 and abs(match.correlation(TRUTH)) > 0.9995


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (lambda: pmu(start="1 2 40 280"), "not of one breathing belt"),
        (lambda: pmu(400, "5002 LOGVERSION_PULS 1 6002"), "not of one breathing belt"),
        (lambda: ticks().replace("RESP", "PULS"), "not of one breathing belt"),
        (lambda: pmu()[:5000], "cut short"),
        (lambda: pmu(45), "no rate of its belt"),
        (lambda: dat("2.0", "{0},{1},{2}\n"), "version"),
        (lambda: "# v1raw v2raw resp\n" + "1 2 0\n" * 50, "belt connected"),
    ],
)
def test_a_log_without_usable_breathing_gets_a_message(tmp_path, log, message):
    with pytest.raises(InputError, match=message):
        read_trace(written(tmp_path, log()))


@pytest.mark.parametrize("kind", ["vxp", "dat 1.7", "pmu VB", "ticks", "philips"])
def test_damaged_logs(tmp_path, kind):
    path = written(tmp_path, philips(20) if kind == "philips" else LOGS[kind]())
    survives(path, lambda: to_trace(read_trace(path)), head=400, share=0.3)


@pytest.mark.parametrize(("rate", "per_second"), [(25, 1), (25, 1000), (1000, 1000), (25, 1e6)])
def test_the_images_confirm_a_unit_that_is_not_stated(rate, per_second):
    times = np.arange(0, LOG_S, 1 / rate)
    table = {"time": (per_second * times).astype(str), "belt": np.interp(times, KNOTS, BREATH).astype(str)}
    match = matched(to_trace(table), TRUTH, trace_offset=-SCAN_START_S)
    assert match.correlation(TRUTH) > 0.9995


@pytest.mark.parametrize(
    ("per_second", "signal"), [(1 / 60, TRUTH), (25, TRUTH), (400, TRUTH), (1, None), (1000, None)]
)
def test_a_unit_that_the_images_do_not_confirm_is_asked_for(per_second, signal):
    trace = to_trace({"time": (per_second * KNOTS[::4]).astype(str), "belt": BREATH[::4].astype(str)})
    with pytest.raises(InputError, match="time_s or time_ms"):
        matched(trace, signal)


@pytest.mark.parametrize("seed", range(10, 16))
def test_another_patient_s_trace_is_given_no_offset(seed):
    other = phantom.breathing_trace(KNOTS * 1.25, np.random.default_rng(seed))
    with pytest.raises(InputError, match="covers less than half"):
        matched(Trace(36_000 + KNOTS, other), TRUTH)
    with pytest.raises(InputError, match="where it starts"):
        matched(Trace(KNOTS, other, has_origin=False), TRUTH)


def test_a_ventilators_trace_fits_at_every_breath_and_needs_a_rough_offset():
    def ventilated(times):
        return np.sin(np.pi * times / 4) ** 4

    trace, seen = Trace(36_000 + KNOTS, ventilated(KNOTS)), ventilated(FRAME_TIMES + SCAN_START_S)
    with pytest.raises(InputError, match="several offsets"):
        matched(trace, seen)
    assert match_trace(trace, FRAME_TIMES, -36_016, seen).offset == pytest.approx(-36_000 - SCAN_START_S, abs=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_an_offset_from_a_short_clip_is_right_or_asked_for(seed):
    rng = np.random.default_rng(seed)
    depth, start = rng.normal(1, 0.04, 16), rng.uniform(5, 42)  # breaths nearly alike
    belt = depth[(KNOTS // 4).astype(int)] * np.sin(np.pi * KNOTS / 4) ** 4
    times = FRAME_TIMES[:160]
    seen = np.interp(times + start, KNOTS, belt) + rng.normal(0, 0.01, len(times))
    try:
        assert matched(Trace(KNOTS, belt, has_origin=False), seen, times).offset == pytest.approx(-start, abs=0.05)
    except InputError as error:
        assert "several offsets" in str(error)


def test_a_clip_of_a_few_breaths_is_given_no_offset():
    with pytest.raises(InputError, match="several offsets"):
        matched(Trace(KNOTS, BREATH, has_origin=False), TRUTH[:140], FRAME_TIMES[:140])


def test_a_log_gates_a_cine(tmp_path):
    logic = RespiratoryGatingLogic()
    frames = add_recording(phantom.scan(len(TRUTH), width=80, amplitude=TRUTH).recording, "Cine")
    trace = logic.load_trace(written(tmp_path, vxp()))
    results = logic.find_breathing(frames, BreathingOptions(trace_use="replace"), trace)
    assert np.corrcoef(results.signal["amplitude"], TRUTH)[0, 1] > 0.995
    assert results.summary["trace_offset_s"] == pytest.approx(-111.424 - SCAN_START_S, abs=0.05)
