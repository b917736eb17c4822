"""Plots that several reports have."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from OrganMotionLib.figures import BreathFigures
from OrganMotionLib.methods.trajectory import Trajectory

WIDTH_INCHES = 10
MOST_TARGETS = 8  # in a report; the table has them all


def panels(height: float, rows: int = 1, columns: int = 1, **grid: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH_INCHES, height), layout="tight")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **grid).ravel())


def plot_signal(axes: Axes, signal: Mapping[str, np.ndarray], breaths: BreathFigures) -> None:
    elapsed, amplitude = signal["time_s"] - signal["time_s"][0], signal["amplitude"]
    axes.plot(elapsed, amplitude, color="tab:blue", linewidth=1.2, label="breathing")
    turns = ("end-inhale", "^", breaths.end_inhale_frames), ("end-exhale", "v", breaths.end_exhale_frames)
    for name, marker, frames in turns:
        axes.plot(elapsed[frames], amplitude[frames], marker, color="0.2", markersize=4, label=name)
    if (rejected := signal["bin"] < 0).any():
        axes.plot(elapsed[rejected], amplitude[rejected], ".", color="tab:red", markersize=3, label="rejected")
    axes.set(xlabel="Time (s)", ylabel="Amplitude", xlim=(0, elapsed[-1]))


def trajectory_figure(trajectories: Sequence[Trajectory]) -> Figure:
    """A plot for each target, on one scale. A gap is where it was lost."""
    shown = trajectories[:MOST_TARGETS]
    figure, plots = panels(0.8 + 1.8 * len(shown), rows=len(shown), sharex=True, sharey=True)
    for axes, path in zip(plots, shown, strict=True):
        across = np.arange(len(path)) if path.times is None else path.times - path.times[0]
        for (name, values), colour in zip(path.shifts().items(), ("tab:red", "tab:green", "tab:blue"), strict=False):
            axes.plot(across, values, ".-" if path.times is None else "-", color=colour, linewidth=1.2, label=name)
        axes.set_title(f"Target {path.target}", fontsize=10, loc="left", parse_math=False)
        axes.set_ylabel(f"From mean ({path.unit})")
    plots[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    plots[-1].set_xlabel("Frame" if shown[0].times is None else "Time (s)")
    return figure


def plot_bins(axes: Axes, values: Sequence[float], label: str) -> None:
    axes.bar(range(len(values)), values, color="tab:blue")
    axes.set(xlabel="Bin", ylabel=label, xticks=range(0, len(values), len(values) // 17 + 1))


def plot_image(axes: Axes, image: np.ndarray, title: str, **style: Any) -> None:
    axes.imshow(image, cmap="gray", **style)
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()


def section(volume: np.ndarray, axis: int, index: int) -> np.ndarray:
    """A section of a [k, j, i] volume on RAS axes, turned as Slicer's standard views show it."""
    return volume.take(np.clip(index, 0, volume.shape[2 - axis] - 1), 2 - axis)[::-1, ::-1]
