"""The scene and its logics: the desktop's, or our own where there is no desktop."""

import tempfile
from collections.abc import Sequence
from functools import cache
from typing import Any

import slicer

Node = Any
Scene = Any


class _Headless:
    """What the desktop sets up at its start. MRML does not own the logics, so they are kept here."""

    def __init__(self) -> None:
        self.scene, self.application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
        self.application.SetMRMLScene(self.scene)
        self._folder = tempfile.TemporaryDirectory(prefix="organmotion-")
        self.application.SetTemporaryPath(self._folder.name)
        cache_manager, io_manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache_manager.SetRemoteCacheDirectory(self._folder.name)
        io_manager.SetCacheManager(cache_manager)
        self.scene.SetDataIOManager(io_manager)
        self.scene.SetCacheManager(cache_manager)
        self._logics = {
            "Colors": slicer.vtkMRMLColorLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
            **{
                name: getattr(slicer, f"vtkSlicer{name}Logic")()
                for name in ("Volumes", "Models", "Markups", "Sequences")
            },
        }
        for name, logic in self._logics.items():
            logic.SetMRMLApplicationLogic(self.application)
            self.application.SetModuleLogic(name, logic)
            logic.SetMRMLScene(self.scene)
        self._logics["Colors"].AddDefaultColorNodes()
        slicer.mrmlScene = self.scene  # for the helpers in slicer.util


@cache
def _headless() -> _Headless:
    return _Headless()


def on_desktop() -> bool:
    return hasattr(slicer, "app")


def scene() -> Scene:
    return slicer.mrmlScene if on_desktop() else _headless().scene


def clear() -> None:
    scene().Clear(False)


def module_logic(name: str) -> Any:
    return (slicer.app.applicationLogic() if on_desktop() else _headless().application).GetModuleLogic(name)


def add_node(class_name: str, name: str) -> Node:
    taken = scene().GetFirstNodeByName(name) is not None
    return scene().AddNewNodeByClass(class_name, scene().GenerateUniqueName(name) if taken else name)


def nodes_of(class_name: str) -> list[Node]:
    return [
        scene().GetNthNodeByClass(index, class_name) for index in range(scene().GetNumberOfNodesByClass(class_name))
    ]


def references(node: Node, role: str) -> list[Node]:
    return list(filter(None, (node.GetNthNodeReference(role, n) for n in range(node.GetNumberOfNodeReferences(role)))))


def set_references(node: Node, role: str, targets: Sequence[Node | None]) -> None:
    """To those of `targets` that are in the scene."""
    state = node.StartModify()
    node.RemoveNodeReferenceIDs(role)
    for target in filter(scene().IsNodePresent, filter(None, targets)):
        node.AddNodeReferenceID(role, target.GetID())
    node.Modified()
    node.EndModify(state)


def remove_node(node: Node) -> None:
    """With its display and storage nodes; a browser, with its sequences and their proxies."""
    if node is None or not scene().IsNodePresent(node):
        return
    parts = references(node, "display") + references(node, "storage")
    if node.IsA("vtkMRMLSequenceBrowserNode"):
        sequences = [each for each in nodes_of("vtkMRMLSequenceNode") if node.IsSynchronizedSequenceNode(each, True)]
        parts += [*map(node.GetProxyNode, sequences), *sequences]
    scene().RemoveNode(node)
    for part in parts:
        remove_node(part)
