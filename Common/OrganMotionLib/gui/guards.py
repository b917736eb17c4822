"""Guards against two faults of Slicer 5.12 that would cost users their results, and older runs brought up to date."""

from typing import Any

import qt
import vtk

from OrganMotionLib.scene import host
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import readable_results
from OrganMotionLib.scene.runs import outputs_of, run_nodes
from OrganMotionLib.scene.sequences import browser_of

BEFORE_SLICER = 100  # an observer's priority


def guard(scene: host.Scene) -> None:
    scene.AddObserver(scene.EndImportEvent, _keep_series, BEFORE_SLICER)
    scene.AddObserver(scene.EndImportEvent, lambda *_event: qt.QTimer.singleShot(0, readable_results))
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _stop_playing)


def _keep_series(*_event: Any) -> None:
    """While it catches up with an opened scene, a plot view can take the first curve off its chart."""
    charts = [node for run in run_nodes() for node in outputs_of(run).values() if node.IsA("vtkMRMLPlotChartNode")]
    saved = {chart: host.references(chart, "plotSeries") for chart in charts}

    def restore() -> None:
        for chart, series in saved.items():
            if host.references(chart, "plotSeries") != series:
                host.set_references(chart, "plotSeries", series)

    qt.QTimer.singleShot(0, restore)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _stop_playing(scene: host.Scene, _event: str, node: Node) -> None:
    """Slicer can crash when a sequence is deleted while a browser still plays it."""
    if node.IsA("vtkMRMLSequenceNode") and not scene.IsClosing() and (browser := browser_of(node)):
        browser.RemoveSynchronizedSequenceNode(node.GetID())
