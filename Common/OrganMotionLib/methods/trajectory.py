"""Where a target goes: its path, the figures of that path, and the table of all paths."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import TargetFigures
from OrganMotionLib.i18n import tr as _

MOST_TARGETS = 50


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A row for each frame, projection or gate. Rows in which the target was lost are NaN; what is unknown is None.

    positions: (n, 3), RAS mm. pixels: (n, 2), column and row in 2D frames. times: (n,), s. confidence: (n,), 0 to 1.
    """

    target: str
    positions: np.ndarray | None
    confidence: np.ndarray
    times: np.ndarray | None = None
    pixels: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.confidence)

    @property
    def found(self) -> np.ndarray:
        """(n,): the rows in which the target has a place."""
        places = self.pixels if self.positions is None else self.positions
        assert places is not None
        return np.isfinite(places).all(1)

    @property
    def unit(self) -> str:
        """Of `shifts`."""
        return "pixels" if self.positions is None else "mm"

    def shifts(self) -> dict[str, np.ndarray]:
        """From the mean position: (n,) for each direction, in `unit`."""
        names = ("column", "row") if self.positions is None else "RAS"
        places = self.pixels if self.positions is None else self.positions
        assert places is not None
        mean = places[self.found].mean(0) if self.found.any() else 0
        return dict(zip(names, (places - mean).T, strict=True))

    def figures(self, in_window: np.ndarray | None = None, amplitude: np.ndarray | None = None) -> TargetFigures:
        """in_window: (n,), the rows inside the gate. amplitude: (n,), the breathing, to tell it from drift."""
        found = self.found
        share = 100 * float(found.mean())
        if not found.any():
            return TargetFigures(target=self.target, found_percent=share)
        travel_pixels = None if self.pixels is None else np.ptp(self.pixels[found], axis=0).tolist()
        if self.positions is None:
            return TargetFigures(target=self.target, found_percent=share, travel_pixels=travel_pixels)
        places = self.positions[found]
        main_direction = np.linalg.svd(places - places.mean(0), full_matrices=False)[2][0]
        gated = places[:0] if in_window is None else places[in_window[found]]
        return TargetFigures(
            target=self.target,
            found_percent=share,
            travel_mm=np.ptp(places, axis=0).tolist(),
            travel_3d_mm=float(np.ptp(places @ main_direction)),
            travel_pixels=travel_pixels,
            mean_position_ras=places.mean(0).tolist(),
            drift_mm=self._drift(amplitude),
            travel_in_window_mm=np.ptp(gated, axis=0).tolist() if len(gated) else None,
        )

    def _drift(self, amplitude: np.ndarray | None) -> list[float | None] | None:
        """The b of the least-squares fit x(t) = a + b t / T + c amplitude(t), over the time T in which it was found.

        Without the last term, a breath that the recording cuts off would count as drift.
        """
        found = self.found
        if self.times is None or self.positions is None or found.sum() <= 3:
            return None
        elapsed = self.times[found] - self.times[found][0]
        terms = [elapsed / elapsed[-1], np.ones(len(elapsed)), *([] if amplitude is None else [amplitude[found]])]
        return np.linalg.lstsq(np.column_stack(terms), self.positions[found])[0][0].tolist()

    def binned(self, bins: np.ndarray, count: int) -> "Trajectory":
        """Its mean place in each of `count` bins. bins: (n,), with -1 for a rejected row."""
        assert self.positions is not None
        members = (bins == np.arange(count)[:, None]) & self.found
        sizes = members.sum(1, keepdims=True)
        weights = members / np.maximum(sizes, 1)
        positions = np.where(sizes > 0, weights @ np.nan_to_num(self.positions), np.nan)
        return Trajectory(self.target, positions, weights @ self.confidence)


def target_names(labels: Sequence[str]) -> list[str]:
    """Each target's label, or its number from 1 if it has none or shares it."""
    if len(labels) > MOST_TARGETS:
        raise InputError(
            _("There are {count} targets, and the limit is {most_targets}. Use fewer.").format(
                count=len(labels), most_targets=MOST_TARGETS
            )
        )
    labels = [" ".join(label.replace('"', "'").split()) for label in labels]  # a saved table splits on quotes and tabs
    names = [label if label and labels.count(label) == 1 else str(number) for number, label in enumerate(labels, 1)]
    return names if len(set(names)) == len(names) else [str(number + 1) for number in range(len(labels))]


def table_of(trajectories: Sequence[Trajectory]) -> dict[str, np.ndarray]:
    """The columns (row,) of trajectory.csv, one target after another. All are of the same frames."""

    def columns(path: Trajectory) -> dict[str, np.ndarray]:
        return {
            "frame": np.arange(len(path)),
            **({} if path.times is None else {"time_s": path.times}),
            "target": np.full(len(path), path.target),
            **({} if path.positions is None else dict(zip("ras", path.positions.T, strict=True))),
            "confidence": path.confidence,
            **({} if path.pixels is None else dict(zip(("column", "row"), path.pixels.T, strict=True))),
        }

    tables = [columns(path) for path in trajectories]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def from_table(table: dict[str, np.ndarray]) -> list[Trajectory]:
    """The reverse of `table_of`, from columns (row,)."""

    def path(target: str) -> Trajectory:
        rows = {name: values[table["target"] == target] for name, values in table.items()}

        def stacked(*names: str) -> np.ndarray | None:
            return np.column_stack([rows[name] for name in names]).astype(float) if names[0] in rows else None

        times = rows["time_s"].astype(float) if "time_s" in rows else None
        return Trajectory(target, stacked(*"ras"), rows["confidence"], times, stacked("column", "row"))

    return [path(target) for target in dict.fromkeys(table["target"].tolist())]
