"""Typed figures. A summary is a record written out, and a record is read back from it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Self, cast, get_args, get_origin, get_type_hints

import numpy as np

from OrganMotionLib.errors import InputError

SPREAD = {"spread": True}


def part() -> Any:
    """A record that a result may lack. Its figures are written among the result's own."""
    return field(default=None, metadata=SPREAD)


@dataclass(frozen=True, kw_only=True)
class Record:
    """A figure whose default is None is left out while it is None. Give each new figure a default: runs are stored."""

    def written(self) -> dict[str, Any]:
        """As plain JSON values."""
        values: dict[str, Any] = {}
        for entry in fields(self):
            value = plain(getattr(self, entry.name))
            if value is not None or entry.default is not None:
                values |= value if entry.metadata == SPREAD else {entry.name: value}
        return values

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        found, hints = {}, _hints(cast(Hashable, cls))
        for entry in fields(cls):
            hint = hints[entry.name]
            if entry.metadata == SPREAD:
                found[entry.name] = hint.read(values) if hint.is_among(values) else None
            elif entry.name in values:
                found[entry.name] = _typed(values[entry.name], hint)
        return cls(**found)

    @classmethod
    def is_among(cls, values: Mapping[str, Any]) -> bool:
        needed = (each.name for each in fields(cls) if each.default is MISSING and each.default_factory is MISSING)
        return all(name in values for name in needed)


@cache
def _hints(kind: Any) -> dict[str, Any]:
    """Without their `| None`."""
    return {
        name: next(each for each in get_args(hint) if each is not NoneType) if get_origin(hint) is UnionType else hint
        for name, hint in get_type_hints(kind).items()
    }


def plain(value: Any) -> Any:
    if isinstance(value, Record):
        return value.written()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


def _typed(value: Any, hint: Any) -> Any:
    if value is None:
        return None
    if get_origin(hint) is list:
        return [_typed(each, get_args(hint)[0]) for each in value]
    if get_origin(hint) is dict:
        return {key: _typed(each, get_args(hint)[1]) for key, each in value.items()}
    return hint.read(value) if isinstance(hint, type) and issubclass(hint, Record) else value


@dataclass(frozen=True, kw_only=True)
class Check(Record):
    """How well a result explains its own input, and the limit past which the job refuses."""

    measure: str  # in words, with its unit
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def passed(self) -> bool:
        """Not a number passes no limit."""
        return (self.least is None or self.value >= self.least) and (self.most is None or self.value <= self.most)

    def required(self, refusal: str | InputError) -> Self:
        if not self.passed:
            raise InputError(refusal) if isinstance(refusal, str) else refusal
        return self

    def in_words(self) -> str:
        limits = [f"at {side} {limit:g}" for side in ("least", "most") if (limit := getattr(self, side)) is not None]
        return f"{self.value:.3g}" + (f" ({' and '.join(limits)})" if limits else "")


@dataclass(frozen=True, kw_only=True)
class TargetFigures(Record):
    """Triples are along R, A and S. Without a pixel size there are no figures in millimetres."""

    target: str
    found_percent: float  # of the frames
    travel_mm: list[float] | None = None  # from the least to the greatest
    travel_3d_mm: float | None = None  # along the main direction of motion
    travel_pixels: list[float] | None = None  # columns and rows
    mean_position_ras: list[float] | None = None
    drift_mm: list[float | None] | None = None  # of the baseline, from the first frame to the last; None if not known
    travel_in_window_mm: list[float] | None = None  # what is left inside the gate window

    def in_words(self) -> str:
        def triple(values: Sequence[float | None], style: str = "z.1f") -> str:
            along = zip("RAS", values, strict=True)
            return ", ".join(f"{axis} {value:{style}}" for axis, value in along if value is not None)

        parts = []
        if self.travel_mm:
            parts.append(f"travels {self.travel_3d_mm:.1f} mm ({triple(self.travel_mm)})")
        elif self.travel_pixels:
            parts.append("travels {:.1f} columns and {:.1f} rows".format(*self.travel_pixels))
        if self.travel_in_window_mm:
            parts.append(f"in the gate window {triple(self.travel_in_window_mm)} mm")
        if self.drift_mm:
            parts.append(f"drifts {triple(self.drift_mm, '+z.1f')} mm")
        if self.mean_position_ras:
            parts.append(f"mean position {triple(self.mean_position_ras)} mm")
        return "; ".join(parts) or "never found"


@dataclass(frozen=True, kw_only=True)
class Figures(Record):
    """What every kind of result has."""

    targets: list[TargetFigures] | None = None
    verification: dict[str, Check] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class BreathFigures(Record):
    breaths_per_minute: float | None = None  # None if the frames have no times
    breaths: int
    irregular_breaths: int
    rejected_frames: int
    frames_per_bin: list[int]
    end_inhale_frames: list[int]
    end_exhale_frames: list[int]


@dataclass(frozen=True, kw_only=True)
class TraceFigures(Record):
    trace_offset_s: float
    trace_inverted: bool
    trace_correlation: float | None = None  # None if the trace replaced the images' own signal

    def in_words(self) -> str:
        agreement = "" if self.trace_correlation is None else f", r = {self.trace_correlation:.3f}"
        return f"offset {self.trace_offset_s:.3f} s{agreement}"
