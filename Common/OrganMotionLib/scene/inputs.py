"""What the user loads: a folder for each, with a label that they can type.

A label is always one that we gave or the user typed. A node's own name is never taken: it may be the patient's.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeVar

from OrganMotionLib.job import Job, Progress
from OrganMotionLib.scene import folders, host, sequences
from OrganMotionLib.scene.host import Node

LABEL = "OrganMotion.Label"
INPUT = "Input"
Loaded = TypeVar("Loaded")


def free_label(label: str) -> str:
    taken = set(map(folders.tree().GetItemName, folders.children(folders.tree().GetSceneItemID())))
    return next(each for each in (label if n == 1 else f"{label} {n}" for n in count(1)) if each not in taken)


@contextmanager
def loading(label: str) -> Iterator[str]:
    """Yields the label, numbered if it is taken. The nodes added inside get it and its folder, or go on an error."""
    label = free_label(label)
    with host.added_nodes() as added:
        yield label
    folder = folders.add_folder(label, INPUT)
    folders.put(added, folder)
    for node in folders.nodes_in(folder):
        node.SetAttribute(LABEL, label)


def job(compute: Callable[[Progress], Any], add: Callable[[Any, str], Loaded], label: str) -> Job[Loaded]:
    """`compute` reads the files; `add(what it read, label)` makes the nodes."""

    def write(read: Any) -> Loaded:
        with loading(label) as free:
            return add(read, free)

    return Job(compute, write)


def label_of(nodes: Sequence[Node]) -> str:
    """Empty unless those of the nodes that have a label agree on it."""
    labels = {sequences.played_by(node).GetAttribute(LABEL) for node in nodes} - {None, ""}
    return labels.pop() if len(labels) == 1 else ""


def set_label(nodes: Sequence[Node], label: str) -> None:
    """What we loaded is renamed too. Other nodes keep their names and places."""
    for node in map(sequences.played_by, nodes):
        earlier, folder = node.GetAttribute(LABEL), folders.folder_of(node, INPUT)
        node.SetAttribute(LABEL, label)
        if not (folder and label and earlier and earlier != label):
            continue
        folders.tree().SetItemName(folder, label)
        for part in folders.nodes_in(folder):
            part.SetAttribute(LABEL, label)
            if part.GetName().startswith(earlier):
                part.SetName(label + part.GetName().removeprefix(earlier))


def file_beside(node: Node, others: Sequence[Node], label: str = "") -> None:
    """Into the first folder of inputs that one of `others` is in; failing that, into a new one if there is a label."""
    folder = next(filter(None, (folders.folder_of(sequences.played_by(each), INPUT) for each in others)), 0)
    if not folder and label:
        folder = folders.add_folder(free_label(label_of(others) or label), INPUT)
    if folder:
        folders.put([node], folder)
        node.SetAttribute(LABEL, folders.tree().GetItemName(folder))


def unload(node: Node) -> None:
    """Removes a node that we loaded, with all that was loaded with it."""
    folder = folders.folder_of(node, INPUT)
    sequences.remove_played(folders.nodes_in(folder) if folder else [node])
    if folder:
        folders.remove_folder(folder)
