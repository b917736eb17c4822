"""The time and breathing columns of a table."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.ndimage import median_filter

from OrganMotionLib.errors import InputError
from OrganMotionLib.formats.tables import number
from OrganMotionLib.methods.traces import Trace
from OrganMotionLib.units import SECONDS_PER

TIME_WORDS = {"t", "time", "times", "timestamp", "timestamps", "seconds", "sec", "ms", "milliseconds"}
BREATH_STEMS = ("amp", "breath", "resp", "signal", "value", "depth")
COUNTER_WORDS = {"frame", "index", "sample", "id", "no"}
FEWEST_ROWS = 8


def to_trace(table: Mapping[str, Sequence[str]], wanted: str = "") -> Trace:
    """Rows of zeros, which trackers write when they lose sight, and rows whose time is out of line are left out."""
    columns = {name: np.array([number(cell) for cell in cells]) for name, cells in table.items()}
    columns = {name: values for name, values in columns.items() if np.isfinite(values).sum() >= FEWEST_ROWS}
    if len(columns) < 2:
        raise InputError(
            f"The trace needs a column of times and one of values, with at least {FEWEST_ROWS} numbers each."
        )
    time_name = _time_column(columns)
    others = {
        name: values for name, values in columns.items() if name != time_name and not _words(name) & COUNTER_WORDS
    }
    seen = np.ones(len(columns[time_name]), bool)
    if len(others) > 2:
        seen = np.any([values != 0 for name, values in others.items()], 0)
    name = _named(list(table), columns, wanted) if wanted else _value_column({n: v[seen] for n, v in others.items()})
    times, values = columns[time_name], columns[name]
    seen &= np.isfinite(times) & np.isfinite(values)
    times, values = times[seen], values[seen]
    if len(times) > 1 and np.mean(np.diff(times) < 0) > 0.9:  # newest first
        times, values = times[::-1], values[::-1]
    in_line = _in_line(times)
    if in_line.sum() < max(FEWEST_ROWS, 0.9 * len(times)):
        raise InputError(f"The times in column '{time_name}' do not rise. Keep one recording, with times in full.")
    times, values = times[in_line], values[in_line]
    return Trace(times * _seconds_per_unit(time_name, times), values)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _time_column(columns: Mapping[str, np.ndarray]) -> str:
    named = [name for name in columns if _words(name) & TIME_WORDS]
    rising = [name for name, values in columns.items() if np.mean(np.diff(values) > 0) > 0.9]
    candidates = named or [name for name in rising if not _words(name) & COUNTER_WORDS]
    if not candidates or (not named and len(candidates) > 1):
        raise InputError(f"It is not clear which column of the trace ({', '.join(columns)}) is time. Name it time_s.")
    return candidates[0]


def _named(names: list[str], columns: Mapping[str, np.ndarray], wanted: str) -> str:
    for place, name in enumerate(names, 1):
        if wanted.strip().lower() in (name.lower(), str(place)) and name in columns:
            return name
    raise InputError(f"The trace has no column of numbers '{wanted}'. Choose one of: {', '.join(columns)}.")


def _value_column(columns: Mapping[str, np.ndarray]) -> str:
    named = [name for name in columns if any(word.startswith(BREATH_STEMS) for word in _words(name))]
    if len(named or columns) == 1:
        return next(iter(named or columns))
    if columns and all(_words(name) & {"x", "y", "z"} for name in columns):  # a marker: the axis that it moves along
        return max(columns, key=lambda name: np.ptp(np.nanpercentile(columns[name], [5, 95])))
    raise InputError(
        f"It is not clear which column of the trace is breathing. Give the trace column: {', '.join(columns)}."
    )


def _in_line(times: np.ndarray) -> np.ndarray:
    if len(times) < FEWEST_ROWS:
        return np.zeros(len(times), bool)
    # Rising times are their own running median. One that is far from it is a glitch, not a gap.
    near = np.abs(times - median_filter(times, 5, mode="nearest")) <= 3 * np.median(np.diff(times))
    latest = np.maximum.accumulate(np.where(near, times, -np.inf))
    return near & (times > np.r_[-np.inf, latest[:-1]])


def _seconds_per_unit(name: str, times: np.ndarray) -> float:
    if units := _words(name) & SECONDS_PER.keys():
        return SECONDS_PER[min(units)]
    step = np.median(np.diff(times))
    if step < 1:
        return 1
    if 5 <= step < 1000:  # too slow to show breathing, were they seconds
        return 1e-3
    raise InputError(f"The unit of column '{name}', which steps by {step:g}, is not clear. Name it time_s or time_ms.")
