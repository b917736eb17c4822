"""Sequences, their times and their browsers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import slicer

from OrganMotionLib.errors import InputError
from OrganMotionLib.options import BinningOptions
from OrganMotionLib.scene import host
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.volumes import set_voxels, to_vtk
from OrganMotionLib.units import SECONDS_PER


def items(sequence: Node) -> list[Node]:
    return [sequence.GetNthDataNode(index) for index in range(sequence.GetNumberOfDataNodes())]


def seconds_per_index(sequence: Node) -> float | None:
    """None if the index is not a time."""
    return SECONDS_PER.get(sequence.GetIndexUnit().strip().lower())


def index_values(sequence: Node) -> np.ndarray:
    """In seconds if the index is a time. An index of words counts the items."""
    count, scale = sequence.GetNumberOfDataNodes(), seconds_per_index(sequence) or 1
    try:
        return np.array([sequence.GetNthIndexValue(n) for n in range(count)], float) * scale
    except ValueError:
        if seconds_per_index(sequence):
            raise InputError(
                "The sequence's times are not numbers. Clear its index unit, and give the frame rate."
            ) from None
        return np.arange(count, dtype=float)


def browser_of(sequence: Node) -> Node:
    return host.module_logic("Sequences").GetFirstBrowserNodeForSequenceNode(sequence)


def sequence_behind(proxy: Node) -> Node | None:
    browser = host.module_logic("Sequences").GetFirstBrowserNodeForProxyNode(proxy)
    return browser.GetSequenceNode(proxy) if browser else None


def proxy_of(sequence: Node) -> Node | None:
    browser = browser_of(sequence)
    return browser.GetProxyNode(sequence) if browser else None


def played_by(node: Node) -> Node:
    """The sequence that `node` plays, if it is a proxy or a browser; otherwise itself."""
    if node.IsA("vtkMRMLSequenceBrowserNode"):
        return node.GetMasterSequenceNode() or node
    return sequence_behind(node) or node


def shown_node(node: Node) -> Node | None:
    """A sequence's proxy; any other node itself."""
    return proxy_of(node) if node.IsA("vtkMRMLSequenceNode") else node


def load_sequence(path: Path, name: str) -> Node:
    sequence = host.module_logic("Sequences").AddSequence(str(path))
    if sequence is None:
        raise InputError("The file is cut short, damaged, or no sequence. Save it from Slicer again.")
    sequence.SetName(name)
    host.remove_node(sequence.GetStorageNode())  # it holds the file's name, which may be the patient's
    return sequence


@contextmanager
def _refilled(sequence: Node, name: str, unit: str) -> Iterator[None]:
    state = sequence.StartModify()
    sequence.RemoveAllDataNodes()
    sequence.SetIndexName(name)
    sequence.SetIndexUnit(unit)
    sequence.SetNumericIndexValueTolerance(1e-6)
    try:
        yield
    finally:
        sequence.EndModify(state)


def _append(sequence: Node, blank: Node, value: float) -> Node:
    blank.SetName(f"{sequence.GetIndexName()} {value:g}")
    return sequence.SetDataNodeAtValue(blank, np.format_float_positional(value, 6, trim="-"))


def set_volumes(
    sequence: Node, volumes: Iterable[np.ndarray], ijk_to_ras: np.ndarray, index: Sequence[float], name: str, unit: str
) -> None:
    """Items go in empty and get their voxels afterwards, since a sequence copies whatever it is given."""
    blank = slicer.vtkMRMLScalarVolumeNode()
    with _refilled(sequence, name, unit):
        for values, value in zip(volumes, index, strict=True):
            set_voxels(_append(sequence, blank, value), values, ijk_to_ras)


def set_bins(sequence: Node, volumes: Sequence[np.ndarray], ijk_to_ras: np.ndarray, options: BinningOptions) -> None:
    percent = np.linspace(0, 100, options.bins, endpoint=options.sort_by == "amplitude").round(2).tolist()
    set_volumes(sequence, volumes, ijk_to_ras, percent, options.sort_by, "%")


def set_transforms(sequence: Node, matrices: np.ndarray, index: Sequence[float], name: str, unit: str) -> None:
    transform = slicer.vtkMRMLLinearTransformNode()
    with _refilled(sequence, name, unit):
        for matrix, value in zip(matrices, index, strict=True):
            transform.SetMatrixTransformToParent(to_vtk(matrix))
            _append(sequence, transform, value)


def browse(browser: Node, sequence: Node, name: str) -> Node:
    """Puts `sequence` under `browser`, and returns its proxy."""
    if not browser.IsSynchronizedSequenceNode(sequence, True):
        browser.AddSynchronizedSequenceNode(sequence)
    host.module_logic("Sequences").UpdateProxyNodesFromSequences(browser)
    proxy = browser.GetProxyNode(sequence)
    browser.SetOverwriteProxyName(sequence, False)
    proxy.SetName(name)
    return proxy
