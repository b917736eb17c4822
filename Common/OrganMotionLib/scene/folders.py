"""Folders in the subject hierarchy, which the Data module shows. A folder is its item's ID, and 0 is none."""

from collections.abc import Iterable

from vtkmodules.vtkCommonCore import vtkIdList

from OrganMotionLib.scene import host
from OrganMotionLib.scene.host import Node

PURPOSE = "OrganMotion.Folder"
PARTS_OF_NODES = ("vtkMRMLDisplayNode", "vtkMRMLStorageNode", "vtkMRMLSubjectHierarchyNode")


def tree() -> Node:
    return host.scene().GetSubjectHierarchyNode()


def add_folder(name: str, purpose: str) -> int:
    """Closed, so that the tree lists runs and inputs, not their parts."""
    folder = tree().CreateFolderItem(tree().GetSceneItemID(), name)
    tree().SetItemAttribute(folder, PURPOSE, purpose)
    tree().SetItemExpanded(folder, False)
    return folder


def shared_folder(name: str) -> int:
    """The one folder with this purpose."""
    found = (item for item in children(tree().GetSceneItemID()) if tree().GetItemAttribute(item, PURPOSE) == name)
    return next(found, 0) or add_folder(name, name)


def folder_of(node: Node, purpose: str) -> int:
    item = tree().GetItemByDataNode(node)
    parent = item and tree().GetItemParent(item)
    return parent if parent and tree().GetItemAttribute(parent, PURPOSE) == purpose else 0


def put(nodes: Iterable[Node], folder: int) -> None:
    """Hidden nodes go in too, so that deleting the folder in the Data module leaves none behind."""
    for node in nodes:
        if not host.is_present(node) or any(map(node.IsA, PARTS_OF_NODES)):
            continue
        if item := tree().GetItemByDataNode(node):
            tree().SetItemParent(item, folder)
        else:
            tree().CreateItem(folder, node)


def children(folder: int) -> list[int]:
    tree().GetItemChildren(folder, items := vtkIdList())
    return [items.GetId(number) for number in range(items.GetNumberOfIds())]


def nodes_in(folder: int) -> list[Node]:
    return list(filter(None, map(tree().GetItemDataNode, children(folder))))


def remove_folder(folder: int) -> None:
    """Whatever it still holds moves up."""
    for item in children(folder):
        tree().SetItemParent(item, tree().GetItemParent(folder))
    tree().RemoveItem(folder, True, False)
