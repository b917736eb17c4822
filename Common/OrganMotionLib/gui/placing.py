"""Clicks in the views that place the points of a markups node."""

import slicer

from OrganMotionLib.scene.host import Node


def interaction() -> Node:
    return slicer.app.applicationLogic().GetInteractionNode()


def is_placing() -> bool:
    return interaction().GetCurrentInteractionMode() == interaction().Place


def start_placing(node: Node) -> None:
    """One point, a line's two, or a curve's until a right click. The markups logic's own way places only points."""
    node.SetDisplayVisibility(True)
    slicer.modules.markups.logic().SetActiveList(node)
    interaction().SwitchToSinglePlaceMode()
