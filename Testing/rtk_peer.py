"""RTK's answers, for tests and benchmarks to compare with. Importing this needs itk-rtk."""

import time

import itk
import numpy as np
from itk import RTK as rtk

IMAGE = itk.Image[itk.F, 3]


def geometry_of(orbit):
    geometry = rtk.ThreeDCircularProjectionGeometry.New()
    names = "source_distance detector_distance angle offset_u offset_v out_of_plane in_plane source_u source_v"
    for values in zip(*(getattr(orbit, name).tolist() for name in names.split()), strict=True):
        geometry.AddProjection(*values)
    return geometry


def matrices_of(geometry):
    return np.array([itk.array_from_matrix(geometry.GetMatrix(n)) for n in range(len(geometry.GetGantryAngles()))])


def fdk(frames, detector, geometry, grid, hann=False):
    """[k, j, i] on our grid, for a patient head first and supine; and the seconds that RTK took."""
    stack = itk.image_from_array(np.ascontiguousarray(frames, np.float32))
    stack.SetSpacing([*detector.pitch.tolist(), 1])
    stack.SetOrigin([*detector.origin.tolist(), 0])
    blank = itk.image_from_array(np.zeros([grid.size[axis] for axis in (1, 2, 0)], np.float32))
    blank.SetSpacing([grid.voxel_mm] * 3)
    blank.SetOrigin([float(grid.positions(axis)[0]) for axis in (0, 2, 1)])
    displaced = rtk.DisplacedDetectorImageFilter[IMAGE].New(Input=stack, Geometry=geometry)
    parker = rtk.ParkerShortScanImageFilter[IMAGE].New(Input=displaced.GetOutput(), Geometry=geometry)
    feldkamp = rtk.FDKConeBeamReconstructionFilter[IMAGE].New(Geometry=geometry)
    feldkamp.SetInput(0, blank)
    feldkamp.SetInput(1, parker.GetOutput())
    feldkamp.GetRampFilter().SetHannCutFrequency(float(hann))
    started = time.perf_counter()
    feldkamp.Update()
    seconds = time.perf_counter() - started
    return itk.array_from_image(feldkamp.GetOutput()).transpose(1, 0, 2)[:, :, ::-1], seconds


def read_projections(paths, air):
    """Line integrals, the pixel size and the first pixel's place."""
    reader = rtk.ProjectionsReader[IMAGE].New(FileNames=[str(path) for path in paths])
    reader.SetI0(air)
    reader.Update()
    image = reader.GetOutput()
    first = image.TransformIndexToPhysicalPoint(image.GetLargestPossibleRegion().GetIndex())
    return itk.array_from_image(image), np.array(image.GetSpacing())[:2], np.array(first)[:2]
