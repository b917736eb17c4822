"""A row for each frame of a session, kept in a temporary file so that a long session takes no more memory."""

import tempfile

import numpy as np

from RespiratoryGatingLib.methods.live.reading import Reading

NUMBERS = ("time_s", "amplitude", "phase", "quality", "cardiac_phase", "r", "a", "s", "confidence", "column", "row")
WHOLE = ("open", "held")


class Log:
    """The place is the first target's."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._faults = {"": 0}

    def __del__(self) -> None:
        self._file.close()

    def add(self, reading: Reading, is_measured: bool) -> None:
        first = reading.targets[0] if reading.targets else None
        place = [*first.ras, first.confidence, *first.pixel] if first else [np.nan] * 6
        breath = (reading.amplitude, reading.phase) if is_measured else (np.nan, np.nan)
        fault = self._faults.setdefault(reading.fault, len(self._faults))
        row = [reading.time, *breath, reading.quality, reading.cardiac_phase, *place, reading.open, reading.held, fault]
        self._file.write(np.array(row, float).tobytes())

    def columns(self) -> dict[str, np.ndarray]:
        """(frames,) each, without those that are unknown throughout."""
        self._file.seek(0)
        *values, faults = np.frombuffer(self._file.read()).reshape(-1, len(NUMBERS) + len(WHOLE) + 1).T
        named = dict(zip(NUMBERS + WHOLE, values, strict=True))
        known = {
            name: each.astype(int) if name in WHOLE else each for name, each in named.items() if np.isfinite(each).any()
        }
        return {"frame": np.arange(len(faults)), **known, "fault": np.array(list(self._faults))[faults.astype(int)]}
