"""Figures of breathing, recorded and live."""

from dataclasses import dataclass, field

from OrganMotionLib.figures import BreathFigures, Figures, Record, TraceFigures, part

NOTABLE_LEVEL_MM = 2.0  # a smaller change of level is within the spread of ordinary end-exhales


@dataclass(frozen=True, kw_only=True)
class Hold(Record):
    start_s: float  # from the first frame
    duration_s: float
    amplitude: float


@dataclass(frozen=True, kw_only=True)
class SignalFigures(Record):
    source: str
    quality: float
    inhale_is_clear: bool  # from the user, or from the frames' place in the patient
    inhale_is_usual: bool = False  # not clear, but anatomy, display and the breaths' shape all agree
    inhale_direction: str | None = None  # the side of the image to which the organs are taken to move
    m_mode_line: list[list[float]]  # its ends, as column and row
    holds: list[Hold] = field(default_factory=list)
    beats_per_minute: float | None = None  # None if no heartbeat shows


@dataclass(frozen=True, kw_only=True)
class PoseFigures(Record):
    invalid_poses: int
    frozen_poses: int


@dataclass(frozen=True, kw_only=True)
class VolumeFigures(Record):
    pasted_frames: int
    spacing_mm: float
    voxels: list[int]
    coverage_percent: list[float]  # of each bin
    section_axis: int  # the standard section that shows gating best
    section_point: list[float]
    volume_method: str = "gated"
    clips_are_joined: bool = True  # False if the images cannot compare the end-exhale levels of all clips
    unseen_level_change_mm: float | None = None  # from which one is found; None with one clip, or a trace


@dataclass(frozen=True, kw_only=True)
class ClipFigures(Figures):
    frames: int
    duration_s: float
    fps: float


@dataclass(frozen=True, kw_only=True)
class GatingFigures(ClipFigures):
    frames_per_recording: list[int]
    breathing: BreathFigures | None = part()
    signal: SignalFigures | None = part()
    trace: TraceFigures | None = part()
    pose_offset_s: float | None = None
    poses: PoseFigures | None = part()
    volume: VolumeFigures | None = part()


@dataclass(frozen=True, kw_only=True)
class LiveFigures(Figures):
    """The rates are over the last 20 s."""

    frames: int
    dropped_frames: int
    fps: float
    duty_cycle: float
    delay_s: float  # the stream's backlog plus our own work
    inhale_direction: str | None = None  # the side of the image to which the organs are taken to move
    inhale_is_assumed: bool = False  # the gate rests on it, and no one has stated it or seen it
    volume_is_joined: bool = True  # False if its parts, between pauses, may lie at different end-exhale levels
    breaths_per_minute: float | None = None
    beats_per_minute: float | None = None
