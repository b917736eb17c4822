"""The scene and its logics: the desktop's, or our own where there is no desktop."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import slicer
from vtkmodules.util.misc import calldata_type
from vtkmodules.util.vtkConstants import VTK_OBJECT

Node = Any
Scene = Any


def give_cache(bare: Scene, folder: str) -> None:
    """A scene needs a folder to unpack bundles in."""
    cache_manager, io_manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache_manager.SetRemoteCacheDirectory(folder)
    io_manager.SetCacheManager(cache_manager)
    bare.SetDataIOManager(io_manager)
    bare.SetCacheManager(cache_manager)


class _Headless:
    """What the desktop sets up at its start. MRML does not own the logics, so they are kept here."""

    def __init__(self) -> None:
        self.scene, self.application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
        self.application.SetMRMLScene(self.scene)
        self._folder = tempfile.TemporaryDirectory(prefix="organmotion-")
        self.application.SetTemporaryPath(self._folder.name)
        give_cache(self.scene, self._folder.name)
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
        self.scene.GetSubjectHierarchyNode()  # which makes it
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
    scene().GetSubjectHierarchyNode()


def module_logic(name: str) -> Any:
    return (slicer.app.applicationLogic() if on_desktop() else _headless().application).GetModuleLogic(name)


def free_name(name: str) -> str:
    return scene().GenerateUniqueName(name) if scene().GetFirstNodeByName(name) else name


def add_node(class_name: str, name: str) -> Node:
    return scene().AddNewNodeByClass(class_name, free_name(name))


def is_present(node: Node | None) -> bool:
    return node is not None and bool(scene().IsNodePresent(node))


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
    """With its display and storage nodes."""
    if node is None or not scene().IsNodePresent(node):
        return
    parts = references(node, "display") + references(node, "storage")
    tree = scene().GetSubjectHierarchyNode()
    if not on_desktop() and (item := tree.GetItemByDataNode(node)):  # the desktop sees to this itself
        tree.RemoveItem(item, False, False)
    scene().RemoveNode(node)
    for part in parts:
        remove_node(part)


@contextmanager
def added_nodes() -> Iterator[list[Node]]:
    """Yields a list that fills with the nodes added inside. If that ends in an error, they are removed again."""
    added: list[Node] = []

    @calldata_type(VTK_OBJECT)
    def note(_scene: Scene, _event: str, node: Node) -> None:
        if not node.IsSingleton():
            added.append(node)

    observer = scene().AddObserver(scene().NodeAddedEvent, note)
    try:
        yield added
    except BaseException:
        # Browsers go first, or they would make their proxies anew.
        for node in sorted(added, key=lambda node: not node.IsA("vtkMRMLSequenceBrowserNode")):
            remove_node(node)
        raise
    finally:
        scene().RemoveObserver(observer)
