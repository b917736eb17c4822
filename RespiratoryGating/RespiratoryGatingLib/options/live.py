"""Options of live gating."""

from dataclasses import dataclass
from typing import Literal

from OrganMotionLib.errors import InputError
from OrganMotionLib.options import option
from RespiratoryGatingLib.options.clips import RegionOptions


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
