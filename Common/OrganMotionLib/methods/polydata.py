"""Triangle meshes as arrays, to and from VTK's."""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges2D, vtkFlyingEdges3D, vtkTriangleFilter


def to_points(points: np.ndarray) -> vtkPoints:
    """points: (n, 3)."""
    result = vtkPoints()
    result.SetData(numpy_to_vtk(np.asarray(points, float).reshape(-1, 3), deep=True))
    return result


def moved_by(transform: Any, points: np.ndarray) -> np.ndarray:
    """Points (n, 3) under any VTK transform."""
    moved = vtkPoints()
    moved.SetDataTypeToDouble()
    transform.TransformPoints(to_points(points), moved)
    return vtk_to_numpy(moved.GetData()).copy()


def to_polydata(points: np.ndarray, triangles: np.ndarray) -> vtkPolyData:
    """points: (n, 3). triangles: (m, 3), indices of points."""
    cells = vtkCellArray()
    mesh = vtkPolyData()
    cells.SetData(3, numpy_to_vtk(np.asarray(triangles, np.int64).ravel(), deep=True))
    mesh.SetPoints(to_points(points))
    mesh.SetPolys(cells)
    return mesh


def from_polydata(mesh: vtkPolyData | None) -> tuple[np.ndarray, np.ndarray]:
    """Copies of the points, (n, 3), and of the triangles, (m, 3). Other polygons are split; lines are left out."""
    if mesh is None or not mesh.GetNumberOfPoints():
        return np.empty((0, 3)), np.empty((0, 3), int)
    split = vtkTriangleFilter()
    split.SetInputData(mesh)
    split.Update()
    corners = vtk_to_numpy(split.GetOutput().GetPolys().GetConnectivityArray())
    return vtk_to_numpy(mesh.GetPoints().GetData()).astype(float), corners.astype(int).reshape(-1, 3)


def contour(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The points, as (i, j, k), and the triangles of the surface where a (k, j, i) array crosses `level`."""
    edges = vtkFlyingEdges3D()
    edges.ComputeNormalsOff()
    return from_polydata(_crossing(edges, values, level))


def isoline(image: np.ndarray, level: float) -> np.ndarray:
    """(2, n, 2): the columns and the rows of both ends of each straight piece where a 2D array crosses `level`."""
    line = _crossing(vtkFlyingEdges2D(), image[None], level)
    if not line.GetNumberOfLines():
        return np.empty((2, 0, 2))
    ends = vtk_to_numpy(line.GetLines().GetConnectivityArray()).reshape(-1, 2)
    return vtk_to_numpy(line.GetPoints().GetData()).T[:2, ends]


def _crossing(edges: Any, values: np.ndarray, level: float) -> vtkPolyData:
    image = vtkImageData()
    image.SetDimensions(values.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(values.astype(np.float32).ravel(), deep=True))
    edges.SetInputData(image)
    edges.SetValue(0, level)
    edges.Update()
    return edges.GetOutput()
