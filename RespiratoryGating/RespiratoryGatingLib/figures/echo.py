"""Figures of a merged heart cycle."""

from dataclasses import dataclass

from RespiratoryGatingLib.figures.breathing import ClipFigures


@dataclass(frozen=True, kw_only=True)
class EchoFigures(ClipFigures):
    beats_per_minute: float
    beats_merged: float
    ectopic_beats: int
    spoiled_beats: int
    cycle_frames: int
    frame_rate_gain: float
    largest_phase_gap: float
    end_systole_phase: float
    end_diastole_frames: list[int]
    end_systole_frames: list[int]
