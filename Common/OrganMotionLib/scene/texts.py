"""A file's bytes in a text node, which is saved with the scene."""

import base64

from OrganMotionLib.errors import InputError
from OrganMotionLib.scene.host import Node

TEXT = "vtkMRMLTextNode"


def set_bytes(node: Node, data: bytes) -> Node:
    node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
    node.SetText(base64.b64encode(data).decode("ascii"))
    return node


def bytes_of(node: Node, damaged: str) -> bytes:
    try:
        return base64.b64decode(node.GetText())
    except (ValueError, AttributeError) as error:
        raise InputError(damaged) from error
