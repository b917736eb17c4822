"""Livers in any pose, aligned and given the same points."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from FetalVolumePDMLib.methods import pose
from FetalVolumePDMLib.methods.mesh import Mesh, moved
from FetalVolumePDMLib.methods.model import ShapeModel
from FetalVolumePDMLib.methods.sections import area_vector, resample
from FetalVolumePDMLib.methods.voxels import grid_around, isosurface, voxelise
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.parallel import map_threads

POINTS = 1100
TEMPLATE_LIVERS = 16
STIFFNESS = (400, 0.15)  # first and last
SLICES, POINTS_PER_SLICE = 25, 10
FACING = 0.06  # lengths of the liver that a unit of difference between normals counts for


def upright(mesh: Mesh) -> Mesh:
    """About the origin, with length 1 along x."""
    centre, axes = mesh.frame
    return mesh.at((mesh.points - centre) @ axes.T / mesh.length)


def align(mesh: Mesh, target: pose.Target) -> np.ndarray:
    return pose.search(target, *mesh.sample(400), turns=180)[0][0]


def even_mesh(density: np.ndarray, level: float, ijk_to_world: np.ndarray, points: int = POINTS) -> Mesh:
    """The isosurface with about this many points, evenly spread."""
    fine = isosurface(density, level, ijk_to_world)
    grid = grid_around(fine.points, np.sqrt(1.5 * fine.areas.sum() / points))
    to_fine = np.linalg.inv(ijk_to_world) @ grid.ijk_to_ras
    coarse = ndimage.affine_transform(density.T, to_fine, output_shape=grid.size, order=1, mode="nearest").T
    return isosurface(coarse, level, grid.ijk_to_ras).largest_part().relaxed(20).with_volume(fine.volume)


def template_of(meshes: Sequence[Mesh], progress: Progress = SILENT) -> Mesh:
    """The surface around the space that most of the first livers fill, once they are aligned."""
    meshes = meshes[:TEMPLATE_LIVERS]
    fullness = [mesh.volume / mesh.length**3 for mesh in meshes]
    template = upright(meshes[np.argsort(fullness)[len(meshes) // 2]])
    grid = grid_around(np.array([[-0.8] * 3, [0.8] * 3]), 0.02)
    for number in range(2):
        target, filled, volumes = pose.Target(template), np.zeros(grid.shape, np.float32), []
        for index, mesh in enumerate(meshes):
            progress((number + index / len(meshes)) / 2)
            aligned = mesh.at(moved(align(mesh, target), mesh.points))
            filled += voxelise(aligned, grid)
            volumes.append(aligned.volume)
        density = np.pad(ndimage.gaussian_filter(filled, 1)[1:-1, 1:-1, 1:-1], 1)
        level = np.quantile(density, 1 - np.mean(volumes) / np.linalg.det(grid.ijk_to_ras) / density.size)
        template = upright(even_mesh(density, float(level), grid.ijk_to_ras))
    return template


def wrap(template: Mesh, mesh: Mesh) -> np.ndarray:
    """The template's points on an aligned liver. Stiff at first, it is drawn to the liver and the liver to it."""
    points, normals = mesh.sample(8000)
    liver, count = KDTree(np.c_[points, FACING * normals]), len(template.points)
    pullers, puller_normals = points[::4], normals[::4]
    laplacian = sparse.diags_array(template.neighbours.sum(1)) - template.neighbours
    bending, current = (laplacian @ laplacian / 3 + laplacian * 0.1).tocsc(), template
    for stiffness in np.geomspace(*STIFFNESS, 10):
        solver = splu((stiffness * bending + sparse.eye_array(count) * 2).tocsc(), "MMD_AT_PLUS_A")
        for _ in range(3):
            own = np.c_[current.points, FACING * current.normals]
            nearest = liver.query(own, eps=0.5)[1]
            pull = normals[nearest] * np.vecdot(points[nearest] - current.points, normals[nearest])[:, None]
            pulled = KDTree(own).query(np.c_[pullers, FACING * puller_normals], eps=0.5)[1]
            # The part along the surface spreads the points into lobes and over edges.
            draws = np.column_stack([np.bincount(pulled, part, count) for part in (pullers - current.points[pulled]).T])
            share = count / len(pullers)
            pull = 2 * (pull + share * draws) / np.maximum(1 + share * np.bincount(pulled, minlength=count), 2)[:, None]
            current = template.at(template.points + solver.solve(2 * (current.points - template.points) + pull))
    nearest = liver.query(np.c_[current.points, FACING * current.normals])[1]
    gaps = np.clip(np.vecdot(points[nearest] - current.points, current.normals), -0.01, 0.01)
    return current.at(current.points + current.normals * gaps[:, None]).with_volume(mesh.volume).points


def slice_triangles() -> np.ndarray:
    ring, around = np.arange(SLICES - 1)[:, None] * POINTS_PER_SLICE, np.arange(POINTS_PER_SLICE)
    here, beside = (ring + around).ravel(), (ring + np.roll(around, -1)).ravel()
    cap = np.column_stack([np.zeros(POINTS_PER_SLICE - 2, int), around[1:-1], around[2:]])
    sides = [
        np.c_[here, beside, beside + POINTS_PER_SLICE],
        np.c_[here, beside + POINTS_PER_SLICE, here + POINTS_PER_SLICE],
    ]
    return np.vstack([*sides, cap[:, ::-1], cap + (SLICES - 1) * POINTS_PER_SLICE])


def slice_points(mesh: Mesh) -> np.ndarray:
    """The paper's points on an aligned liver: ten around each of 25 slices across its own long axis.

    Rings of ten cut corners, so they are moved out until they hold the liver's volume.
    """
    axis = mesh.frame[1][0] * np.sign(mesh.frame[1][0, 0])
    sideways, heights, rings = np.cross([0, 0, 1], axis), mesh.points @ axis, []
    for height in heights.min() + (np.arange(SLICES) + 0.5) / SLICES * np.ptp(heights):
        loop = max(mesh.cut(axis * height, axis).loops(), key=lambda loop: abs(area_vector(loop) @ axis))
        loop = resample(loop if area_vector(loop) @ axis > 0 else loop[::-1], 20 * POINTS_PER_SLICE)
        # Of all places to start, the one that brings the ring closest to a circle that starts sideways.
        harmonic = np.fft.fft(loop @ (sideways + 1j * np.cross(axis, sideways)))[1]
        rings.append(np.roll(loop, round(np.angle(harmonic) / (2 * np.pi) * len(loop)), 0)[::20])
    return Mesh(np.vstack(rings), slice_triangles()).with_volume(mesh.volume).points


def correspond(meshes: Sequence[Mesh], dense: bool, progress: Progress = SILENT) -> tuple[np.ndarray, np.ndarray]:
    """The livers' points, [liver, point, xyz] in mm and turned alike, and the triangles that they share."""
    template = template_of(meshes, progress.part(0, 0.2))
    target, triangles = pose.Target(template), template.triangles if dense else slice_triangles()

    def points_of(mesh: Mesh, target: pose.Target = target) -> np.ndarray:
        matrix = align(mesh, target)
        aligned = mesh.at(moved(matrix, mesh.points))
        return (wrap(target.mesh, aligned) if dense else slice_points(aligned)) / pose.scale_of(matrix)

    shapes = np.array(map_threads(points_of, meshes, progress.part(0.2, 0.95)))
    # A rigid template can take an unusual liver the wrong way round. One that bends as the others do is surer.
    oddness = ShapeModel(shapes, triangles).oddness
    odd = oddness > 2 * np.median(oddness)
    if dense and odd.any() and np.count_nonzero(~odd) > 2:
        supple = ShapeModel(shapes[~odd], triangles).target
        for index in np.flatnonzero(odd).tolist():
            progress(0.95)
            shapes[index] = points_of(meshes[index], supple)
    return shapes, triangles
