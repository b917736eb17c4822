"""Options of recorded breathing and sweeps."""

from dataclasses import dataclass
from typing import Literal

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.options import BinningOptions, Numbers, TraceOptions, option
from RespiratoryGatingLib.options.clips import ClipOptions

Side = Literal["auto", "left", "right", "up", "down"]
INHALE_TOWARDS = _("Where in the image the organs go on inhaling, usually the side of the feet. auto: by the anatomy.")


def check_cardiac_window(window: Numbers) -> None:
    if len(window) not in (0, 2) or len(set(window)) == 1:
        raise InputError(_("The cardiac window takes two different phases, such as 0.8,0.2."))


@dataclass(frozen=True, kw_only=True)
class BreathingOptions(TraceOptions, ClipOptions, BinningOptions):
    method: Literal["auto", "ltsa", "laplacian", "template"] = option(
        "auto", _("How breathing is found. auto needs no tuning; the others are the methods of Wu et al. 2015.")
    )
    downsampling: int = option(16, _("ltsa, laplacian: pixels averaged along each side."), 1, 64)
    neighbours: int = option(64, _("ltsa, laplacian: frames in a neighbourhood; at most a third of them all."), 4, 256)
    trace_use: Literal["compare", "replace"] = option(
        "compare", _("Compare the external trace with the signal from the images, or gate with it instead.")
    )
    inhale_towards: Side = option("auto", INHALE_TOWARDS)
    still_probe: bool = option(
        False, _("Take all motion for the organs': for a still probe whose view has no body wall.")
    )
    cardiac_window: Numbers = option((), _("Gate on the heartbeat too: the cardiac phases from and to, 0 to 1."), 0, 1)
    pixel_size: float | None = option(None, _("Untracked frames: mm per pixel. Unset: the recording's."), 0.001, 10)
    target_frame: int = option(0, _("The frame in which the targets are placed, from 0."), 0, 100_000)
    target_radius: float = option(
        5.0, _("A point target's time–intensity curve is of a disc this large, in mm."), 0.5, 50
    )
    stabilise: bool = option(True, _("Also give a motion-stabilised cine, in which the first target stands still."))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_cardiac_window(self.cardiac_window)


@dataclass(frozen=True, kw_only=True)
class SweepOptions(BreathingOptions):
    gating: bool = option(True, _("Find the breathing and build a volume for each bin. Off: the ungated volume only."))
    signal_only: bool = option(False, _("Find the breathing, and build no volumes."))
    volume_method: Literal["auto", "compensated", "gated"] = option(
        "auto",
        _(
            "compensated warps every frame to each bin; gated uses a bin's own frames only, as Wu et al. do;"
            " auto takes the one that better predicts frames that were left out."
        ),
    )
    spacing: float | None = option(
        None, _("Voxel size in mm. Unset: the PLUS configuration's, or automatic."), 0.05, 10
    )
    compounding: Literal["auto", "mean", "maximum"] = option(
        "auto", _("How frames that meet in a voxel are combined. auto: the PLUS configuration's way, or the mean.")
    )
    fill_holes: float | None = option(
        None, _("Fill gaps between frames up to this wide, in mm. Unset: 8, or 0 if PLUS's FillHoles is off."), 0, 40
    )
    pose_offset: float = option(0.0, _("Seconds added to the poses' times."), -1e10, 1e10)
    estimate_pose_offset: bool = option(
        False, _("Find the poses' offset from the images, within a second of the above.")
    )
    angles: Numbers = option(
        (), _("Untracked clips: each one's tilt in degrees, or the first and the last."), -180, 180
    )
    pivot: float | None = option(
        None, _("Untracked clips: mm from the tilt axis down to the top image row."), -500, 500
    )
    gated_frames: bool = option(False, _("Also give the frames of one bin, with their poses, for SlicerIGT."))
    gated_bin: int = option(0, _("The bin whose frames are given."), 0, 31)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.gating and (self.signal_only or self.gated_frames):
            raise InputError(_("The signal and the gated frames need gating. Turn gating on."))
        if self.gated_frames and self.gated_bin >= self.bins:
            raise InputError(
                _("There is no bin {gated_bin}: choose a gated bin from 0 to {last}.").format(
                    gated_bin=self.gated_bin, last=self.bins - 1
                )
            )
