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


def _stack(frames, detector):
    stack = itk.image_from_array(np.ascontiguousarray(frames, np.float32))
    stack.SetSpacing([*detector.pitch.tolist(), 1])
    stack.SetOrigin([*detector.origin.tolist(), 0])
    return stack


def _volume(values, grid):
    """Of a centred grid, for a patient head first and supine."""
    volume = itk.image_from_array(np.ascontiguousarray(values[:, :, ::-1].transpose(1, 0, 2), np.float32))
    volume.SetSpacing([grid.voxel_mm] * 3)
    volume.SetOrigin([float(grid.positions(axis)[0]) for axis in (0, 2, 1)])
    return volume


def project(values, grid, detector, geometry):
    """[view, row, column] by Joseph's method, and the seconds that RTK took."""
    projector = rtk.JosephForwardProjectionImageFilter[IMAGE, IMAGE].New(Geometry=geometry)
    projector.SetInput(0, _stack(np.zeros((len(geometry.GetGantryAngles()), *detector.size[::-1])), detector))
    projector.SetInput(1, _volume(values, grid))
    started = time.perf_counter()
    projector.Update()
    return itk.array_from_image(projector.GetOutput()), time.perf_counter() - started


def rooster(frames, detector, orbit, grid, phase, bins):
    """[bin, k, j, i] by 4D ROOSTER with ten rounds of four conjugate-gradient steps; and the seconds that RTK took."""
    series = itk.image_from_array(np.zeros([bins, *(grid.size[axis] for axis in (1, 2, 0))], np.float32))
    series.SetSpacing([*[grid.voxel_mm] * 3, 1])
    series.SetOrigin([*(float(grid.positions(axis)[0]) for axis in (0, 2, 1)), 0])
    order = np.argsort(np.round(phase, 2) % 1, kind="stable")  # RTK takes runs of one phase at once
    phase = (np.round(phase, 2) % 1)[order]
    apart = np.abs((bins * phase - np.arange(bins)[:, None] + bins / 2) % bins - bins / 2)
    weights = itk.Array2D[itk.F](*apart.shape)
    for (number, view), distance in np.ndenumerate(apart):
        weights.SetElement(number, view, max(1 - float(distance), 0))
    solver = rtk.FourDROOSTERConeBeamReconstructionFilter[type(series), IMAGE].New()
    solver.SetInputVolumeSeries(series)
    solver.SetInputProjectionStack(_stack(np.asarray(frames)[order], detector))
    solver.SetGeometry(geometry_of(orbit[order]))
    solver.SetWeights(weights)
    solver.SetSignal(phase.tolist())
    solver.SetMainLoop_iterations(10)
    solver.SetCG_iterations(4)
    solver.SetTV_iterations(10)
    solver.SetPerformPositivity(True)
    solver.SetPerformMotionMask(False)
    solver.SetPerformTVSpatialDenoising(True)
    solver.SetGammaTVSpace(0.00005)
    solver.SetPerformTVTemporalDenoising(True)
    solver.SetGammaTVTime(0.0002)
    started = time.perf_counter()
    solver.Update()
    return itk.array_from_image(solver.GetOutput()).transpose(0, 2, 1, 3)[..., ::-1], time.perf_counter() - started


def fdk(frames, detector, geometry, grid, hann=False):
    """[k, j, i] on our grid, for a patient head first and supine; and the seconds that RTK took."""
    stack, blank = _stack(frames, detector), _volume(np.zeros(grid.shape), grid)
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
