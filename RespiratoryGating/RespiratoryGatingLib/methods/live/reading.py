"""What the live gate tells of each frame."""

from dataclasses import dataclass

import numpy as np

from RespiratoryGatingLib.methods.live.faults import STALLED
from RespiratoryGatingLib.methods.live.targets import Place


@dataclass(frozen=True)
class Reading:
    """`fault` says why the gate is held closed; without one, `open` follows the window."""

    open: bool = False
    fault: str = STALLED
    time: float = 0.0
    amplitude: float = 0.0
    phase: float = 0.0
    quality: float = 0.0
    held: bool = False  # the breath
    cardiac_phase: float = np.nan
    targets: tuple[Place, ...] = ()

    def as_transform(self) -> np.ndarray:
        """(4, 4)"""
        return _translation((self.amplitude, self.phase, self.quality))

    def transforms(self) -> dict[str, np.ndarray]:
        """(4, 4) each, by device name: all that go out. What is not known is not sent."""
        named = {f"Target{number + 1 if number else ''}": each.ras for number, each in enumerate(self.targets)}
        named["Heart"] = np.array([self.cardiac_phase, 0, 0])
        known = {name: _translation(values) for name, values in named.items() if np.isfinite(values).all()}
        return {"Breathing": self.as_transform(), **known}


def _translation(values: tuple[float, ...] | np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, 3] = values
    return matrix
