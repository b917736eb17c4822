from datetime import datetime, timedelta

import numpy as np
import pytest

from OrganMotionLib.errors import InputError
from OrganMotionLib.formats.tables import read_table
from OrganMotionLib.formats.trace import to_trace
from OrganMotionLib.methods.trace_clock import settle_clock
from OrganMotionLib.methods.traces import Trace
from OrganMotionLib.options import TraceOptions
from RespiratoryGatingLib.methods.phantom import breathing_trace
from shared import data

TIMES = np.arange(40) / 10
VALUES = np.round(np.sin(TIMES) + 2, 3)


def table(head="time_s,amplitude\n", row="{t:.1f},{v}\n", tail=""):
    return (
        head
        + "".join(row.format(t=t, v=v, n=n, ms=100 * n) for n, (t, v) in enumerate(zip(TIMES, VALUES, strict=True)))
        + tail
    )


def read(tmp_path, text, column=""):
    (tmp_path / "trace.csv").write_bytes(text.encode())
    return to_trace(read_table(tmp_path / "trace.csv"), column)


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(""),
        table("\ufeffTIME (s);Belt\r\n", "{t:.1f};{v}\r\n").replace(".", ","),
        table("Study 12, 2027\n\nTime\tResp\n", "{t:.1f}\t{v}\t\n\t\t\n", "End\n"),
        table('"Resp","Time [ms]"\n', '"{v}","{ms}"\n'),
        table("Time,Belt\nms,V\n", "{ms},{v}\n"),
        table("frame,time_s,amplitude,phase,bin\n", "{n},{t:.1f},{v},0.5,1\n"),
        table("", "  {t:.1f}   {v}\n"),
        table("Frame;Timestamp;x;y;z\n", "{n};{ms};1;4;{v}\n", "0;0;0;0;0\n"),
        table("Time (s),Force (N),Respiration Rate (bpm)\n", "{t:.1f},{v},15.{n}\n"),
        table("Zeit (µs);Atmung\n", "{ms}000;{v}\n"),
        table("time (1/10 s),belt\n", "{t:.1f},{v}\n"),
        table("time,value\n", '"{t:.1f}","{v}"\n').replace(".", ","),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    trace = read(tmp_path, text)
    trace = settle_clock(trace, TIMES, None, TraceOptions())
    np.testing.assert_allclose([trace.times, trace.values], [TIMES, VALUES])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (table("belt\n", "{v}\n"), "no rows"),
        (table("time,a,b\n", "{t:.1f},{v},{v}\n"), "which column of the trace is breathing"),
        (table("time,belt\n", "10:{n:02},{v}\n"), "hours or minutes"),
        (table("time,belt\n", "10:15:0{t:.0f},{v}\n"), "fractions of a second"),
        ("PK\x03\x04\x14", "workbook"),
        (table().replace("2.1\n", "(2.1)\n"), "no plain number"),
        (table() + table(""), "do not rise"),
        (table().replace(".", ","), "semicolons"),
    ],
)
def test_ambiguous_tables_get_a_message(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(("group", "decimal"), [(",", "."), (".", ","), (" ", ","), ("\u00a0", ","), ("'", ".")])
@pytest.mark.parametrize("decimals", [0, 2])
def test_thousands_separators_are_read_or_named(tmp_path, group, decimal, decimals):
    values = np.round(1500 * np.sin(2 * TIMES), decimals)
    cells = [f"{value:,.{decimals}f}".translate({ord(","): group, ord("."): decimal}) for value in values]
    text = "time;belt\n" + "".join(f"{time:.1f};{cell}\n" for time, cell in zip(TIMES, cells, strict=True))
    if group in ".," and not decimals:
        with pytest.raises(InputError, match="thousands or decimals"):
            read(tmp_path, text)
    else:
        np.testing.assert_allclose(read(tmp_path, text).values, values)


@pytest.mark.parametrize("column", ["B", "3"])
def test_column_by_name_or_number(tmp_path, column):
    np.testing.assert_allclose(read(tmp_path, table("time,a,b\n", "{t:.1f},7,{v}\n"), column).values, VALUES)


@pytest.mark.parametrize(
    "spelling",
    [
        "%H:%M:%S.%f",
        "%H:%M:%S:%f",
        "%M:%S,%f",
        "%Y-%m-%dT%H:%M:%S.%f+02:00",
        "%d.%m.%Y %H:%M:%S,%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d %b %Y %H:%M:%S.%f",
    ],
)
@pytest.mark.parametrize("hour", [11, 12, 23])
def test_clock_times_run_on_through_noon_and_midnight(tmp_path, spelling, hour):
    clock = [datetime(2026, 12, 31, hour, 59, 58) + timedelta(seconds=time) for time in TIMES]
    rows = [f"{time.strftime(spelling)};{value}\n" for time, value in zip(clock, VALUES, strict=True)]
    trace = read(tmp_path, "Uhrzeit;Gurt\n" + "".join(rows))
    start = 3598 if spelling.startswith("%M") else 3600 * hour + 3598
    np.testing.assert_allclose(trace.times, start + TIMES, rtol=0, atol=1e-6)
    assert trace.units_s == (1,)


def test_a_unit_whose_first_letter_is_lost_is_not_taken_for_seconds(tmp_path):
    (path := tmp_path / "trace.csv").write_text(table("time (µs),belt\n", "{ms}000,{v}\n"), encoding="cp1252")
    np.testing.assert_allclose(settle_clock(to_trace(read_table(path)), TIMES, None, TraceOptions()).times, TIMES)


def test_a_level_that_rests_at_zero_beside_idle_flags_keeps_its_rows(tmp_path):
    levels = np.round(100 * np.sin(np.arange(200) / 20) ** 6)
    text = "Time(ms),Resp Level,Gate,Beam\n" + "".join(f"{25 * n},{level},0,0\n" for n, level in enumerate(levels))
    np.testing.assert_array_equal(read(tmp_path, text).values, levels)


def test_real_marker_file_with_zero_rows_and_glitches():
    trace = to_trace(read_table(data("traces/201205101541-LAC-1-N-130-6.csv")))
    assert np.all(np.diff(trace.times) > 0) and np.diff(trace.times).max() < 350
    assert trace.times[-1] == pytest.approx(130_700, abs=100)
    assert 55 < trace.values.min() < trace.values.max() < 90


@pytest.mark.parametrize("seed", range(5))
def test_offset_is_found_on_any_clock(seed):
    rng = np.random.default_rng(seed)
    times = np.arange(0, 120, 0.04)
    trace, offset = Trace(times, breathing_trace(times, rng)), rng.uniform(-1e4, 1e4)
    frames = np.arange(40, 70, 0.1) + offset
    signal = trace.at(frames, offset)[0] + rng.normal(0, 0.02, len(frames))
    assert trace.best_fit(frames, signal, 0).offset == pytest.approx(offset, abs=0.02)
