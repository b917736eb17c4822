"""A breathing signal in the scene: its table, its plot and the plot's cursor."""

from __future__ import annotations

import numpy as np

from OrganMotionLib import methods
from OrganMotionLib.scene.results import Results
from OrganMotionLib.scene.tables import columns_of, set_chart, set_columns, set_series

SIGNAL_COLUMNS = ("frame", "time_s", "amplitude", "phase", "bin")
BLUE, GREY, RED, ORANGE = (0.12, 0.42, 0.72), (0.55, 0.55, 0.55), (0.82, 0.18, 0.16), (0.95, 0.6, 0.1)


def write_signal(results: Results, breathing: methods.phase.Breathing, trace: np.ndarray | None, cursor: bool) -> None:
    elapsed = breathing.times - breathing.times[0]
    table = results.output("signal", "vtkMRMLTableNode", "Breathing signal")
    set_columns(
        table,
        {
            "frame": np.arange(len(elapsed)),
            "time_s": [f"{time:.6f}" for time in breathing.times],
            "elapsed_s": elapsed,
            "amplitude": breathing.amplitude,
            "phase": np.minimum(breathing.phase, 0.999999),
            "bin": breathing.bin,
        },
    )
    series = [results.output("signal_series", "vtkMRMLPlotSeriesNode", "Breathing")]
    set_series(series[0], table, "elapsed_s", "amplitude", BLUE)

    def plot(role: str, name: str, times: np.ndarray, values: np.ndarray, colour: tuple, dots: bool = False) -> None:
        points = results.output(role, "vtkMRMLTableNode", f"{name} points")
        set_columns(points, {"elapsed_s": times, "amplitude": values})
        series.append(results.output(f"{role}_series", "vtkMRMLPlotSeriesNode", name))
        set_series(series[-1], points, "elapsed_s", "amplitude", colour, dots)

    if trace is not None:
        plot("trace", "External trace", elapsed[np.isfinite(trace)], trace[np.isfinite(trace)], GREY)
    if (rejected := breathing.bin < 0).any():
        plot("rejected", "Rejected", elapsed[rejected], breathing.amplitude[rejected], RED, dots=True)
    if cursor:
        plot("cursor", "Current frame", np.zeros(2), np.percentile(breathing.amplitude, (0, 100)), ORANGE)
    set_chart(results.output("chart", "vtkMRMLPlotChartNode", "Breathing chart"), series, "Time (s)", "Amplitude")


def read_signal(results: Results, *more: str) -> dict[str, np.ndarray]:
    """The columns of signal.csv; empty if the job found no signal. `more` are columns of whole numbers."""
    if results["signal"] is None:
        return {}
    columns = columns_of(results["signal"])
    whole = ("frame", "bin", *more)
    return {name: columns[name].astype(int if name in whole else float) for name in (*SIGNAL_COLUMNS, *more)}


def move_cursor(results: Results, elapsed: float) -> None:
    if (cursor := results["cursor"]) is not None:
        column = cursor.GetTable().GetColumnByName("elapsed_s")
        column.Fill(elapsed)
        column.Modified()
        cursor.GetTable().Modified()
