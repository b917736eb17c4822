"""Closed surfaces to and from voxels."""

import numpy as np
from scipy import ndimage
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

from FetalVolumePDMLib.methods.mesh import Mesh, moved
from OrganMotionLib.methods.polydata import contour, to_polydata


def isosurface(values: np.ndarray, level: float, ijk_to_world: np.ndarray) -> Mesh:
    """Around what exceeds `level` in a [k, j, i] array, whose border must lie below it."""
    points, triangles = contour(values, level)
    mesh = Mesh(moved(ijk_to_world, points), triangles)
    return mesh if mesh.volume > 0 else Mesh(mesh.points, triangles[:, ::-1])


def cropped(mask: np.ndarray, ijk_to_world: np.ndarray, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """A mask that is not empty, cut down to what it holds and a margin; and its new matrix."""
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    placement = ijk_to_world.copy()
    placement[:3, 3] = moved(ijk_to_world, np.array([side.start - margin for side in box[::-1]]))
    return np.pad(mask[box], margin), placement


def surface_of(mask: np.ndarray, ijk_to_world: np.ndarray) -> Mesh:
    """A smooth surface that holds as much as the voxels do."""
    mask, placement = cropped(mask, ijk_to_world, 3)
    mesh = isosurface(ndimage.gaussian_filter(mask.astype(np.float32), 0.6), 0.4999, placement)
    volume = np.count_nonzero(mask) * abs(np.linalg.det(ijk_to_world))
    return mesh.with_volume(volume) if len(mesh.triangles) else mesh


def grid_around(points: np.ndarray, spacing: float, margin: int = 2) -> tuple[tuple[int, ...], np.ndarray]:
    """The [k, j, i] shape and the matrix of an upright grid."""
    ijk_to_world = np.diag([spacing, spacing, spacing, 1.0])
    ijk_to_world[:3, 3] = points.min(0) - margin * spacing
    return tuple((np.ceil(np.ptp(points, axis=0) / spacing).astype(int) + 2 * margin + 1)[::-1].tolist()), ijk_to_world


def voxelise(mesh: Mesh, shape: tuple[int, ...], ijk_to_world: np.ndarray) -> np.ndarray:
    stencil, image = vtkPolyDataToImageStencil(), vtkImageStencilToImage()
    stencil.SetInputData(to_polydata(moved(np.linalg.inv(ijk_to_world), mesh.points), mesh.triangles))
    stencil.SetOutputWholeExtent(0, shape[2] - 1, 0, shape[1] - 1, 0, shape[0] - 1)
    image.SetInputConnection(stencil.GetOutputPort())
    image.SetOutputScalarTypeToUnsignedChar()
    image.Update()
    return vtk_to_numpy(image.GetOutput().GetPointData().GetScalars()).reshape(shape) > 0
