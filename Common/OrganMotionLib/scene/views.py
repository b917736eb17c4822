"""What the views show. All of it is MRML, so a scene saved without a desktop opens laid out."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import slicer

from OrganMotionLib.scene import host
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.volumes import matrix_from, to_vtk

COLOURS = {"Red": (0.953, 0.29, 0.2), "Green": (0.431, 0.69, 0.294), "Yellow": (0.929, 0.835, 0.298)}
# Screen right and screen up of the sagittal, coronal and axial views.
STANDARD_VIEWS = np.array([[(0, -1, 0), (0, 0, 1)], [(-1, 0, 0), (0, 0, 1)], [(-1, 0, 0), (0, 1, 0)]], float)

Direction = tuple[float, float, float] | np.ndarray

UPPER, LOWER = "", "+"  # what Slicer adds to the names of the slice views in each of two rows
_row: ContextVar[str | None] = ContextVar("row", default=None)


@contextmanager
def drawing_in(row: str) -> Iterator[None]:
    """Inside, the layout is three views over three, and Red, Green and Yellow mean those of one row."""
    _use_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutThreeOverThreeView)
    token = _row.set(row)
    try:
        yield
    finally:
        _row.reset(token)


def confine(display: Node, row: str | None) -> None:
    """To one row of slice views; with None, back to where it was drawn: everywhere, or in the red view alone."""
    red = [f"vtkMRMLSliceNodeRed{each}" for each in (UPPER, LOWER)]
    rows = [[f"vtkMRMLSliceNode{name}{each}" for name in COLOURS] for each in (UPPER, LOWER)]
    now, which = list(display.GetViewNodeIDs()), int(row == LOWER)
    if len(now) == 1 and now[0] in red:
        display.SetViewNodeIDs([red[which]])
    elif now in ([], *rows):
        display.SetViewNodeIDs([] if row is None else rows[which])


def _singleton(class_name: str, tag: str) -> Node:
    node = host.scene().GetSingletonNode(tag, class_name)
    if node is None:
        node = getattr(slicer, class_name)()
        node.SetSingletonTag(tag)
        if node.IsA("vtkMRMLSliceNode"):
            node.SetName(tag)
            node.SetLayoutLabel(tag[0] + LOWER * tag.endswith(LOWER))
            node.SetLayoutColor(COLOURS[tag.removesuffix(LOWER)])
            node.SetDimensions(560, 420, 1)
        node = host.scene().AddNode(node)
    return node


def _use_layout(arrangement: int) -> None:
    if _row.get() is not None:
        return
    layout = _singleton("vtkMRMLLayoutNode", "vtkMRMLLayoutNode")
    if not layout.IsLayoutDescription(arrangement):  # only the desktop has them, and a scene keeps just the number
        layout.AddLayoutDescription(arrangement, "<layout/>")
    layout.SetViewArrangement(arrangement)


def use_plot_layout(chart: Node | None) -> None:
    """Red beside the plot, above Green and Yellow."""
    _use_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpPlotView)
    plot(chart)


def use_3d_layout(chart: Node | None = None) -> None:
    """The 3D view and the three slice views; with a chart, a plot too."""
    layouts = slicer.vtkMRMLLayoutNode
    _use_layout(layouts.SlicerLayoutConventionalPlotView if chart else layouts.SlicerLayoutFourUpView)
    if chart:
        plot(chart)


def look_at(points: np.ndarray, towards: Direction = (0, -1, 0), up: Direction = (0, 0, 1)) -> None:
    """Fills the 3D view with these points, seen along `towards`: by default, from the front."""
    view = _singleton("vtkMRMLViewNode", "1")
    view.SetLayoutLabel("1")
    view.SetBoxVisible(False)
    view.SetAxisLabelsVisible(False)
    centre = (points.min(0) + points.max(0)) / 2
    radius = max(float(np.linalg.norm(points - centre, axis=1).max()), 1.0)
    camera = _singleton("vtkMRMLCameraNode", "1")
    distance = radius / np.sin(np.radians(camera.GetViewAngle() / 2))
    camera.SetFocalPoint(*centre)
    camera.SetPosition(*(centre - distance * np.divide(towards, np.linalg.norm(towards))))
    camera.SetViewUp(*up)
    camera.SetParallelScale(radius)
    camera.GetCamera().SetClippingRange(distance / 100, distance * 10)


def slice_view(name: str) -> Node:
    return _singleton("vtkMRMLSliceNode", name + (_row.get() or UPPER))


def volume_in(name: str) -> Node | None:
    return host.scene().GetNodeByID(_singleton("vtkMRMLSliceCompositeNode", name).GetBackgroundVolumeID() or "none")


def show_volume(name: str, volume: Node | None, axis: int | None = None, point: np.ndarray | None = None) -> None:
    """Fills the view with a standard section across `axis`, through `point`; with no axis, with an upright frame."""
    layers = _singleton("vtkMRMLSliceCompositeNode", name + (_row.get() or UPPER))
    layers.SetBackgroundVolumeID(volume.GetID() if volume else None)
    layers.SetForegroundVolumeID(None)
    layers.SetLabelVolumeID(None)
    if volume is None or volume.GetImageData() is None:
        return
    to_world = matrix_from(volume.GetIJKToRASMatrix)
    if (parent := volume.GetParentTransformNode()) and parent.IsTransformToWorldLinear():
        to_world = matrix_from(parent.GetMatrixTransformToWorld) @ to_world
    size = np.array(volume.GetImageData().GetDimensions())
    centre = (to_world @ [*(size - 1) / 2, 1])[:3]
    right, up = (to_world[:3, 0], -to_world[:3, 1]) if axis is None else STANDARD_VIEWS[axis]
    normal = np.cross(right, up)
    axes = np.array([vector / np.linalg.norm(vector) for vector in (right, np.cross(normal, right), normal)])
    if point is not None:
        centre += axes[2] * (axes[2] @ (point - centre))
    place_slice(name, axes, centre, np.abs(axes[:2] @ to_world[:3, :3]) @ size)


def show_frames(volume: Node | None, chart: Node | None = None) -> None:
    """In the red view, with the other two empty."""
    use_plot_layout(chart)
    for view in COLOURS:
        show_volume(view, volume if view == "Red" else None)


def plot(chart: Node | None) -> None:
    _singleton("vtkMRMLPlotViewNode", "PlotView1").SetPlotChartNodeID(chart.GetID() if chart else None)


def show_sections(volume: Node | None, point: np.ndarray | None = None) -> None:
    """Axial, coronal and sagittal, as Slicer starts out."""
    for view, axis in zip(COLOURS, (2, 1, 0), strict=True):
        show_volume(view, volume, axis, point)


def place_slice(name: str, axes: np.ndarray, centre: np.ndarray, extent: np.ndarray | float) -> None:
    """The rows of `axes` are screen right, screen up and the normal. The view shows `extent` mm along the first two."""
    placement = np.eye(4)
    placement[:3] = np.column_stack([*axes, centre])
    view = slice_view(name)
    pixels = np.array(view.GetDimensions()[:2])
    millimetres = pixels * np.max(extent / pixels)
    view.GetSliceToRAS().DeepCopy(to_vtk(placement))
    view.SetXYZOrigin(0, 0, 0)
    view.SetFieldOfView(*millimetres, view.GetFieldOfView()[2])
    view.UpdateMatrices()
