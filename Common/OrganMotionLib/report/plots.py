"""Panels and figures that several reports have."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from OrganMotionLib.figures import BreathFigures
from OrganMotionLib.methods.trajectory import Trajectory
from OrganMotionLib.report.figure import BLUE, DARK, GREEN, RED, Area, Dots, Figure, Line, Mark, Panel, Picture, Scale

MOST_TARGETS = 8  # in a report; the table has them all
MOST_NUMBERED = 17  # ticks on an axis that counts


def signal_panel(signal: Mapping[str, np.ndarray], breaths: BreathFigures) -> Panel:
    elapsed = signal["time_s"] - signal["time_s"][0]
    amplitude = signal["amplitude"]
    inhaled = breaths.end_inhale_frames
    exhaled = breaths.end_exhale_frames
    marks: list[Mark | Picture] = [
        Line(elapsed, amplitude, label="breathing"),
        Dots(elapsed[inhaled], amplitude[inhaled], DARK, "end-inhale", 7, "up"),
        Dots(elapsed[exhaled], amplitude[exhaled], DARK, "end-exhale", 7, "down"),
    ]
    if (rejected := signal["bin"] < 0).any():
        marks.append(Dots(elapsed[rejected], amplitude[rejected], RED, "rejected", 4))
    return Panel(marks, x_label="Time (s)", y_label="Amplitude", x_limits=(0, elapsed[-1]))


def trajectory_figure(trajectories: Sequence[Trajectory]) -> Figure:
    """A panel for each target, on one scale. A gap is where it was lost."""
    panels: list[Panel] = []
    for path in trajectories[:MOST_TARGETS]:
        across = np.arange(len(path)) if path.times is None else path.times - path.times[0]
        panel = Panel([], title=f"Target {path.target}", y_label=f"From mean ({path.unit})")
        for (name, values), colour in zip(path.shifts().items(), (RED, GREEN, BLUE), strict=False):
            panel.marks.append(Line(across, values, colour, "" if panels else name))
            if path.times is None:
                panel.marks.append(Dots(across, values, colour, size=5))
                panel.x_ticks = numbered(range(len(path)))
        panels.append(panel)
    panels[-1].x_label = "Frame" if trajectories[0].times is None else "Time (s)"
    return Figure(panels, 200, same_limits=True)


def numbered(numbers: Sequence[int]) -> dict[float, str]:
    """Ticks for an axis that counts."""
    return {number: str(number) for number in numbers[:: len(numbers) // MOST_NUMBERED + 1]}


def bars(x: ArrayLike, heights: ArrayLike, colour: str = BLUE, label: str = "", width: float = 0.8) -> Area:
    return Area(
        np.add.outer(x, width * np.array([-0.5, -0.5, 0.5, 0.5])),
        np.outer(np.asarray(heights), [0, 1, 1, 0]),
        colour,
        label,
    )


def error_bars(x: ArrayLike, y: ArrayLike, errors: ArrayLike, colour: str = DARK) -> Line:
    return Line(np.reshape(x, (-1, 1)), np.reshape(y, (-1, 1)) + np.outer(np.asarray(errors), [-1, 1]), colour)


def bins_panel(values: Sequence[float], label: str) -> Panel:
    bins = range(len(values))
    return Panel([bars(bins, values)], x_label="Bin", y_label=label, x_ticks=numbered(bins))


def full_range(*images: np.ndarray) -> Scale:
    return Scale(min(map(np.nanmin, images)), max(map(np.nanmax, images)))


def image_panel(image: np.ndarray, title: str, scale: Scale | None = None, **style: Any) -> Panel:
    """Its x and y are the columns and rows."""
    x = (-0.5, image.shape[1] - 0.5)
    y = (-0.5, image.shape[0] - 0.5)
    return picture_panel(Picture(image, scale or full_range(image), x, y), title=title, **style)


def picture_panel(picture: Picture, to_scale: bool = True, **style: Any) -> Panel:
    """Which the picture fills."""
    top, bottom = picture.y
    return Panel([picture], x_limits=picture.x, y_limits=(bottom, top), has_axes=False, to_scale=to_scale, **style)


def section(volume: np.ndarray, axis: int, index: int) -> np.ndarray:
    """A section of a [k, j, i] volume on RAS axes, turned as Slicer's standard views show it."""
    return volume.take(np.clip(index, 0, volume.shape[2 - axis] - 1), 2 - axis)[::-1, ::-1]
