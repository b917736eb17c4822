"""What the user can set."""

from dataclasses import dataclass
from typing import Literal

from OrganMotionLib.errors import InputError
from OrganMotionLib.options import BinningOptions, Numbers, Options, TraceOptions, option


@dataclass(frozen=True, kw_only=True)
class RegionOptions(Options):
    roi: Numbers = option((), "Look only here: first column, first row, width, height, in pixels.", 0, 100_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.roi) not in (0, 4):
            raise InputError("The roi takes four numbers: first column, first row, width and height.")


@dataclass(frozen=True, kw_only=True)
class ClipOptions(RegionOptions):
    fps: float | None = option(None, "Frames per second. Replaces the recording's own times.", 0.5, 1000)


@dataclass(frozen=True, kw_only=True)
class BreathingOptions(TraceOptions, ClipOptions, BinningOptions):
    method: Literal["auto", "ltsa", "laplacian", "template"] = option(
        "auto", "How breathing is found. auto needs no tuning; the others are the methods of Wu et al. 2015."
    )
    downsampling: int = option(16, "ltsa, laplacian: pixels averaged along each side.", 1, 64)
    neighbours: int = option(64, "ltsa, laplacian: frames in a neighbourhood; at most a third of them all.", 4, 256)
    trace_use: Literal["compare", "replace"] = option(
        "compare", "Compare the external trace with the signal from the images, or gate with it instead."
    )


@dataclass(frozen=True, kw_only=True)
class SweepOptions(BreathingOptions):
    gating: bool = option(True, "Find the breathing and build a volume for each bin. Off: the ungated volume only.")
    signal_only: bool = option(False, "Find the breathing, and build no volumes.")
    spacing: float | None = option(None, "Voxel size in mm. Unset: the PLUS configuration's, or automatic.", 0.05, 10)
    compounding: Literal["auto", "mean", "maximum"] = option(
        "auto", "How frames that meet in a voxel are combined. auto: the PLUS configuration's way, or the mean."
    )
    fill_holes: float | None = option(
        None, "Fill gaps between frames up to this wide, in mm. Unset: 8, or 0 if PLUS's FillHoles is off.", 0, 40
    )
    pose_offset: float = option(0.0, "Seconds added to the poses' times.", -1e10, 1e10)
    estimate_pose_offset: bool = option(False, "Find the poses' offset from the images, within a second of the above.")
    angles: Numbers = option((), "Untracked clips: each one's tilt in degrees, or the first and the last.", -180, 180)
    pivot: float | None = option(None, "Untracked clips: mm from the tilt axis down to the top image row.", -500, 500)
    pixel_size: float | None = option(None, "Untracked clips: mm per pixel. Unset: the recording's.", 0.001, 10)
    gated_frames: bool = option(False, "Also give the frames of one bin, with their poses, for SlicerIGT.")
    gated_bin: int = option(0, "The bin whose frames are given.", 0, 31)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.gating and (self.signal_only or self.gated_frames):
            raise InputError("The signal and the gated frames need gating. Turn gating on.")
        if self.gated_frames and self.gated_bin >= self.bins:
            raise InputError(f"There is no bin {self.gated_bin}: choose a gated bin from 0 to {self.bins - 1}.")


@dataclass(frozen=True, kw_only=True)
class LiveOptions(RegionOptions):
    gate_by: Literal["amplitude", "phase"] = option("amplitude", "Which of the two windows opens the gate.")
    amplitude_from: float = option(-0.3, "The window's lower end; 0 is a usual end-exhale, 1 end-inhale.", -1, 2)
    amplitude_to: float = option(0.3, "The window's upper end; 0 is a usual end-exhale, 1 end-inhale.", -1, 2)
    phase_from: float = option(0.85, "The phase at which the gate opens; 0 is end-exhale.", 0, 1)
    phase_to: float = option(0.15, "The phase at which the gate closes; 0 is end-exhale.", 0, 1)
    latency: float = option(0.0, "Seconds by which the gate looks ahead, to make up for what follows it.", 0, 1)
    build_volume: bool = option(False, "Build a 3D volume from the tracked frames inside the gate.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.amplitude_from >= self.amplitude_to or self.phase_from == self.phase_to:
            raise InputError("The gate's window is empty. Move its two ends apart.")


@dataclass(frozen=True, kw_only=True)
class ServerOptions(LiveOptions):
    """With where the panel gets its frames."""

    host: str = option("localhost", "The machine that runs the OpenIGTLink server.")
    port: int = option(18944, "The server's port.", 1, 65535)


@dataclass(frozen=True, kw_only=True)
class EchoOptions(ClipOptions):
    method: Literal["auto", "lle"] = option(
        "auto", "How frames get their phase. auto aligns the beats in time; lle goes round the embedding's loop."
    )
    neighbours: int = option(10, "Frames in a neighbourhood of the embedding.", 3, 64)
    correct_drift: bool = option(True, "Even out shifts and brightness between the beats.")
    even_spacing: bool = option(False, "Blend the frames to even steps in time. Off: each keeps its true time.")
    slow_motion: float = option(5.0, "How many times as slowly the video and the sequence play.", 1, 50)
