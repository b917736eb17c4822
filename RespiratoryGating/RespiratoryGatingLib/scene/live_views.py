"""What a running session shows: its scrolling plot, and its targets and boundary on the image."""

from __future__ import annotations

import numpy as np

from OrganMotionLib.scene import folders, host, markups
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.signal import BLUE, GREY, ORANGE
from OrganMotionLib.scene.tables import set_chart, set_columns, set_series
from OrganMotionLib.scene.targets import MARKER_COLOUR
from RespiratoryGatingLib.options import LiveOptions

SHOWN_S = 20.0


def named(class_name: str, name: str) -> Node:
    """Receivers know these nodes by name, so each session uses the same ones."""
    found = (node for node in host.nodes_of(class_name) if node.GetName() == name)
    if (node := next(found, None)) is None:
        node = host.scene().AddNewNodeByClass(class_name, name)
        folders.put([node], folders.shared_folder("Live signals"))
    return node


def plot(seconds: np.ndarray, trace: dict[str, np.ndarray], options: LiveOptions) -> Node:
    """What the gate judges, between the ends of its window, above the gate's state.

    trace: the columns amplitude, phase, distance and open.
    """
    if options.boundary:
        name, title = "distance", "From the centre (mm)"
        ends, limits = (0.0, options.boundary), (0.0, 6 * options.boundary)
    elif options.gate_by == "phase":
        name, title = "phase", "Phase"
        ends, limits = (options.phase_from, options.phase_to), (0.0, 1.0)
    else:
        name, title = "amplitude", "Amplitude"
        ends, limits = (options.amplitude_from, options.amplitude_to), (-0.4, 1.6)
    low, high = limits
    bottom = low - 0.1 * (high - low)
    table, chart = named("vtkMRMLTableNode", "Live trace"), named("vtkMRMLPlotChartNode", "Live chart")
    set_columns(
        table, {"seconds": seconds, "value": trace[name], "gate": bottom + (0.02 + 0.05 * trace["open"]) * (high - low)}
    )
    window = named("vtkMRMLTableNode", "Live window")  # one line, whose return lies off the plot
    set_columns(window, {"seconds": np.array([1, -1, -1, 1]) * 2 * SHOWN_S, "value": np.repeat(ends, 2)})
    if chart.GetNumberOfPlotSeriesNodes() < 3:
        series = [named("vtkMRMLPlotSeriesNode", each) for each in ("Live breathing", "Gate open", "Window")]
        set_series(series[0], table, "seconds", "value", BLUE)
        set_series(series[1], table, "seconds", "gate", ORANGE)
        set_series(series[2], window, "seconds", "value", GREY)
        series[2].SetLineStyle(series[2].LineStyleDash)
        set_chart(chart, series, "Time (s)", title)
        chart.SetXAxisRangeAuto(False)
        chart.SetYAxisRangeAuto(False)
        chart.SetXAxisRange(-SHOWN_S, 0)
    chart.SetYAxisTitle(title)
    chart.SetYAxisRange(bottom, high)
    return chart


def draw(kind: str, name: str, points: np.ndarray) -> None:
    """Points in the world, (n, 3), as a markups node that is not saved. None of them hide it."""
    class_name = f"vtkMRMLMarkups{kind}Node"
    if not len(points) and name not in (node.GetName() for node in host.nodes_of(class_name)):
        return
    node = named(class_name, name)
    if node.GetSaveWithScene():
        node.SetSaveWithScene(False)
        node.SetLocked(True)
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetSaveWithScene(False)
        display.SetSelectedColor(MARKER_COLOUR if kind == "Fiducial" else ORANGE)
        display.SetPropertiesLabelVisibility(False)
        display.SetGlyphScale(2.5 if kind == "Fiducial" else 0.5)
        display.SetCurveLineSizeMode(display.UseLineDiameter)
        display.SetLineDiameter(0.6)
        display.SetSliceProjection(True)
    node.SetDisplayVisibility(bool(len(points)))
    if len(points) != node.GetNumberOfControlPoints():
        markups.set_points(node, points)
    elif len(points) and not np.allclose(markups.world_points(node), points):
        for number, point in enumerate(points.tolist()):
            node.SetNthControlPointPosition(number, *point)
