"""Clicks in the views that place the points of a markups node."""

from collections.abc import Callable
from typing import Any

import slicer

from OrganMotionLib.scene import host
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


def undo_point(node: Node) -> None:
    """The last one that was placed, not the one under the pointer."""
    numbers = range(node.GetNumberOfControlPoints())
    for number in [n for n in numbers if node.GetNthControlPointPositionStatus(n) == node.PositionDefined][-1:]:
        node.RemoveNthControlPoint(number)


class Placer:
    """The buttons place_<role> and undo_<role>, beside the selector `role`."""

    def __init__(self, page: Any, role: str, kind: str, name: str, show_image: Callable[[], object]) -> None:
        """`kind` is Fiducial, Line or ROI. `show_image` puts what the points belong on into the views."""
        self._page, self._role, self._kind, self._name, self._show_image = page, role, kind, name, show_image
        self._watched: Node | None = None
        page.on_click(**{f"place_{role}": self._place, f"undo_{role}": self._undo})

    def show_state(self, has_image: bool) -> None:
        """The page refreshes whenever a point is placed or removed, which can decide whether Apply is ready."""
        node, page = self._page.binder.chosen(self._role), self._page
        if node is not self._watched:
            page.removeObservers(self._points_changed)
            self._watched = node
            for event in (node.PointPositionDefinedEvent, node.PointRemovedEvent) if node else ():
                page.addObserver(node, event, self._points_changed)
        getattr(page.ui, f"place_{self._role}").enabled = has_image
        can_undo = node and not node.GetLocked() and node.GetNumberOfDefinedControlPoints()
        getattr(page.ui, f"undo_{self._role}").enabled = bool(can_undo)

    def _points_changed(self, *_event: Any) -> None:
        self._page.refresh()

    def _place(self) -> None:
        """Points join the chosen list. A whole line or box is left as it is, since a run may have used it."""
        node = self._page.binder.chosen(self._role)
        if node is None or node.GetLocked() or (self._kind != "Fiducial" and node.GetControlPointPlacementComplete()):
            if node:
                node.SetDisplayVisibility(False)
            node = host.add_node(f"vtkMRMLMarkups{self._kind}Node", self._name)
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetPropertiesLabelVisibility(False)
            node.GetDisplayNode().SetFillOpacity(0.05)
            self._page.add_input(self._role, node)
        self._show_image()
        start_placing(node)

    def _undo(self) -> None:
        node = self._page.binder.chosen(self._role)
        if self._kind == "ROI":  # a box keeps only its centre
            interaction().SwitchToViewTransformMode()
            node.SetDisplayVisibility(False)
            self._page.binder.choose(self._role, [])
        else:
            undo_point(node)
