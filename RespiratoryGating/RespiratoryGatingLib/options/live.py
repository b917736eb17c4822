"""Options of live gating."""

from dataclasses import dataclass
from typing import Literal

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.options import Numbers, option
from RespiratoryGatingLib.options.breathing import INHALE_TOWARDS, Side, check_cardiac_window
from RespiratoryGatingLib.options.clips import RegionOptions


@dataclass(frozen=True, kw_only=True)
class LiveOptions(RegionOptions):
    gate_by: Literal["amplitude", "phase"] = option("amplitude", _("Which of the two windows opens the gate."))
    amplitude_from: float = option(-0.3, _("The window's lower end; 0 is a usual end-exhale, 1 end-inhale."), -1, 2)
    amplitude_to: float = option(0.3, _("The window's upper end; 0 is a usual end-exhale, 1 end-inhale."), -1, 2)
    phase_from: float = option(0.85, _("The phase at which the gate opens; 0 is end-exhale."), 0, 1)
    phase_to: float = option(0.15, _("The phase at which the gate closes; 0 is end-exhale."), 0, 1)
    cardiac_window: Numbers = option((), _("Gate on the heartbeat too: the cardiac phases from and to, 0 to 1."), 0, 1)
    boundary: float | None = option(
        None, _("Open while the first target is within so many mm, in place of a window."), 0.5, 50
    )
    boundary_at: Literal["placed", "end-exhale"] = option(
        "placed", _("The boundary's centre: where the target was placed, or where it is at the first end-exhale.")
    )
    drift_limit: float = option(5.0, _("A window's gate closes once the organ has drifted by so many mm."), 1, 100)
    pixel_size: float | None = option(None, _("mm per pixel. Unset: the stream's."), 0.001, 10)
    inhale_towards: Side = option("auto", INHALE_TOWARDS)
    still_probe: bool = option(
        False, _("Take all motion for the organs': for a still probe whose view has no body wall.")
    )
    latency: float = option(0.0, _("The system latency that the gate's prediction makes up for, in seconds."), 0, 1)
    build_volume: bool = option(False, _("Build a 3D volume from the tracked frames, as it is inside the gate."))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_cardiac_window(self.cardiac_window)
        if self.amplitude_from >= self.amplitude_to or self.phase_from == self.phase_to:
            raise InputError(_("The gate's window is empty. Move its two ends apart."))

    @property
    def window(self) -> tuple:
        """The settings that decide which frames are inside the gate."""
        if self.boundary:
            return self.boundary, self.boundary_at, self.cardiac_window
        if self.gate_by == "phase":
            return self.gate_by, self.phase_from, self.phase_to, self.cardiac_window
        return self.gate_by, self.amplitude_from, self.amplitude_to, self.cardiac_window


@dataclass(frozen=True, kw_only=True)
class ServerOptions(LiveOptions):
    """With where the panel gets its frames."""

    host: str = option("localhost", _("The machine that runs the OpenIGTLink server."))
    port: int = option(18944, _("The server's port."), 1, 65535)
