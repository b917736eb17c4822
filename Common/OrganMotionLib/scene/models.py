"""Model nodes as points and triangles."""

from collections.abc import Mapping

import numpy as np
import slicer
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform
from vtkmodules.vtkFiltersCore import vtkPolyDataNormals

from OrganMotionLib.methods.polydata import from_polydata, moved_by, to_polydata
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.tables import Colour


def to_world(node: Node, points: np.ndarray) -> np.ndarray:
    """Points of a node, moved by its parent transforms, linear or not."""
    if node.GetParentTransformNode() is None or not len(points):
        return points
    transform = vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return moved_by(transform, points)


def set_mesh(
    node: Node, points: np.ndarray, triangles: np.ndarray, scalars: Mapping[str, np.ndarray] | None = None
) -> None:
    """`points` are (n, 3). `scalars` have a value for each point."""
    normals = vtkPolyDataNormals()
    normals.SetInputData(to_polydata(points, triangles))
    normals.SplittingOff()
    normals.ConsistencyOff()
    normals.Update()
    mesh = normals.GetOutput()
    for name, values in (scalars or {}).items():
        array = numpy_support.numpy_to_vtk(values.astype(np.int32 if values.dtype.kind in "biu" else float), deep=True)
        array.SetName(name)
        mesh.GetPointData().AddArray(array)
    node.SetAndObservePolyData(mesh)


def mesh_of(node: Node) -> tuple[np.ndarray, np.ndarray]:
    """Points in the world, and triangles. Both are empty if the node holds no surface."""
    points, triangles = from_polydata(node.GetPolyData())
    return to_world(node, points), triangles


def point_scalars(node: Node, name: str) -> np.ndarray | None:
    array = node.GetPolyData().GetPointData().GetArray(name) if node.GetPolyData() else None
    return None if array is None else numpy_support.vtk_to_numpy(array).copy()


def show_surface(node: Node, colour: Colour, opacity: float = 1, outline: bool = True) -> None:
    """In one colour. `outline` draws it where it meets the slice views."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetColor(colour)
    display.SetOpacity(opacity)
    display.SetScalarVisibility(False)
    display.SetVisibility2D(outline)
    display.SetSliceIntersectionThickness(2)


def set_ramp(table: Node, colours: np.ndarray, stops: np.ndarray | None = None) -> Node:
    """Our own, since the ramps that Slicer reads from files are missing without the desktop."""
    stops = np.linspace(0, 1, len(colours)) if stops is None else stops
    state = table.StartModify()
    table.SetTypeToUser()
    table.SetNumberOfColors(256)
    for shade in range(256):
        table.SetColor(shade, str(shade), *(np.interp(shade / 255, stops, part) for part in colours.T), 1)
    table.EndModify(state)
    return table


def colour_by(node: Node, name: str, low: float, high: float, colours: str) -> None:
    """By the point scalars `name`, through the colour node whose ID is `colours`."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetActiveScalar(name, 0)
    display.SetAndObserveColorNodeID(colours)
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(float(low), float(high))
    display.SetScalarVisibility(True)
