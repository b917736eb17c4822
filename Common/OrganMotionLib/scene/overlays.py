"""Surfaces, segmentations and points, which views draw over whatever they show: so only the shown run's are visible."""

from OrganMotionLib.scene import views
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.runs import inputs_of, outputs_of, run_nodes

DRAWN = ("vtkMRMLSegmentationNode", "vtkMRMLMarkupsNode")


def overlays_of(run: Node) -> list[Node]:
    """Its own, and the contours and points that it was made from."""
    drawn = [node for nodes in inputs_of(run).values() for node in nodes if any(map(node.IsA, DRAWN))]
    return drawn + [node for node in outputs_of(run).values() if any(map(node.IsA, (*DRAWN, "vtkMRMLModelNode")))]


def hide_overlays() -> None:
    show_overlays()


def show_overlays(*shown: Node) -> None:
    """Of no run, of one, or of two that each have a row of views."""
    rows: dict[Node, list[str]] = {node: [] for run in run_nodes() for node in overlays_of(run)}
    for run, row in zip(shown, (views.UPPER, views.LOWER), strict=False):
        for node in overlays_of(run):
            rows[node].append(row)
    for node, own in rows.items():
        if display := node.GetDisplayNode():
            node.SetDisplayVisibility(bool(own))
            views.confine(display, own[0] if len(shown) == 2 and len(own) == 1 else None)
