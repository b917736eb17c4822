"""Figures of a merged heart cycle."""

from dataclasses import dataclass, field
from typing import cast

from RespiratoryGatingLib.figures.breathing import ClipFigures


@dataclass(frozen=True, kw_only=True)
class EchoFigures(ClipFigures):
    beats_per_minute: float | None = None  # a single beat has none
    beats_merged: float
    ectopic_beats: int
    spoiled_beats: int
    cycle_frames: int
    frame_rate_gain: float
    largest_phase_gap: float
    end_systole_phase: float
    end_diastole_frames: list[int]
    end_systole_frames: list[int]
    cycle_s: float | None = None
    blending: float = 0.0  # from 0 where the beats are alike, to 1 where their slow parts were averaged
    frames_with_text: int = 0  # that were left out, since they may show burned-in text
    irregular_rhythm: bool = False
    systole_is_clear: bool = True  # False unless an ECG, the valves or the timing bear out the walls
    ecg: str = "none"  # or what it made of the beats: agrees, corrected, disagrees
    ecg_source: str = ""  # stored, or burned in
    r_wave_times_s: list[float] = field(default_factory=list)  # from the first frame

    @property
    def period(self) -> float:
        """Seconds that the merged cycle lasts."""
        return self.cycle_s or 60 / cast(float, self.beats_per_minute)  # early runs stored only the rate
