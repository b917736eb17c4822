"""The scene as a user sees it in the Data module."""

from OrganMotionLib.scene import folders, host


def is_listed(item):
    node = folders.tree().GetItemDataNode(item)
    return node is None or not node.GetHideFromEditors() or node.IsA("vtkMRMLFolderDisplayNode")


def tree():
    """The names at the top level, each with those below it."""
    name, top = folders.tree().GetItemName, folders.children(folders.tree().GetSceneItemID())
    return {name(item): [*map(name, filter(is_listed, folders.children(item)))] for item in filter(is_listed, top)}


def visible_nodes():
    return [node for node in host.nodes_of("vtkMRMLNode") if not node.GetHideFromEditors() and not node.IsSingleton()]
