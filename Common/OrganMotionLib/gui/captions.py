"""In each slice view that shows a result: the label of its run, and the phase if it plays."""

from typing import Any

import qt
import slicer
import vtk

from OrganMotionLib.scene import host, sequences
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import owner_of
from OrganMotionLib.scene.runs import run_nodes

WATCHED = ("vtkMRMLSliceCompositeNode", sequences.BROWSER, "vtkMRMLSubjectHierarchyNode")

_actors: dict[str, Any] = {}  # by the view's name
_pending: list[bool] = []


def watch(scene: host.Scene) -> None:
    @vtk.calldata_type(vtk.VTK_OBJECT)
    def added(_scene: host.Scene, _event: str, node: Node) -> None:
        if any(map(node.IsA, WATCHED)):
            event = getattr(node, "SubjectHierarchyItemModifiedEvent", vtk.vtkCommand.ModifiedEvent)
            node.AddObserver(event, _soon)

    scene.AddObserver(scene.NodeAddedEvent, added)
    for kind in WATCHED:
        for node in host.nodes_of(kind):
            added(scene, "", node)


def caption_in(view: str) -> str:
    return (_actors[view].GetInput() or "") if view in _actors else ""


def _soon(*_event: Any) -> None:
    if not _pending:
        _pending.append(True)
        qt.QTimer.singleShot(0, _update)


def _update() -> None:
    _pending.clear()
    manager = slicer.app.layoutManager()
    if manager is None or host.scene().IsBatchProcessing() or not (_actors or run_nodes()):
        return
    for name in manager.sliceViewNames():
        widget = manager.sliceWidget(name)
        if (text := _caption(widget.sliceLogic().GetBackgroundLayer().GetVolumeNode())) != caption_in(name):
            _actor(name, widget.sliceView()).SetInput(text)
            widget.sliceView().scheduleRender()


def _caption(volume: Node | None) -> str:
    if volume is None or (results := owner_of(volume)) is None:
        return ""
    sequence = sequences.sequence_behind(volume)
    phase = [results.item_in_words(sequences.browser_of(sequence))] if sequence else []
    # VTK would typeset what stands between two dollar signs.
    return "\n".join([results.label, *phase]).replace("$", "\\$")


def _actor(name: str, view: Any) -> Any:
    if name not in _actors:
        actor = _actors[name] = vtk.vtkTextActor()
        actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
        actor.SetPosition(0.5, 0.985)
        style = actor.GetTextProperty()
        style.SetJustificationToCentered()
        style.SetVerticalJustificationToTop()
        style.SetFontSize(round(14 * view.devicePixelRatio()))
        style.SetBackgroundOpacity(0.6)
        view.renderWindow().GetRenderers().GetFirstRenderer().AddViewProp(actor)
    return _actors[name]
