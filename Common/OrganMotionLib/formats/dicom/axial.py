"""Volumes laid out as a CT scanner gives them, which is the only way that some planning systems take."""

from itertools import permutations

import numpy as np

from OrganMotionLib.methods.geometry import KJI, Grid, Volume

# Whether i, j and k run towards R, A and S (1) or away (-1), by how the patient lies. Each is right-handed.
DIRECTIONS = {"HFS": (-1, -1, 1), "HFP": (1, 1, 1), "FFS": (1, -1, -1), "FFP": (-1, 1, -1)}
SHEAR_TOLERANCE = 1e-4  # the cosine between two axes: 0.05 mm across a patient


def axial(volume: Volume, position: str = "") -> Volume:
    """The same voxels (k, j, i, ...) in the same places, reordered. Only a sheared grid is resampled."""
    cosines = volume.ijk_to_ras[:3, :3] / volume.grid.spacing
    order = list(max(permutations(range(3)), key=lambda axes: np.abs(cosines[:, axes].diagonal()).sum()))
    values = np.moveaxis(volume.values, [KJI[axis] for axis in order], KJI)
    ijk_to_ras = volume.ijk_to_ras[:, [*order, 3]]
    signs = np.where(ijk_to_ras.diagonal()[:3] < 0, -1, 1) * DIRECTIONS.get(position, DIRECTIONS["HFS"])
    for axis in np.flatnonzero(signs < 0):
        values = np.flip(values, KJI[axis])
        ijk_to_ras[:, 3] += (values.shape[KJI[axis]] - 1) * ijk_to_ras[:, axis]
        ijk_to_ras[:, axis] *= -1
    turned = Volume(values, ijk_to_ras)
    return turned if np.allclose(cosines.T @ cosines, np.eye(3), atol=SHEAR_TOLERANCE) else _unsheared(turned)


def _unsheared(volume: Volume) -> Volume:
    """On the same planes, with rows enough to hold them all. Beyond an image is its lowest value."""
    axes, steps = np.linalg.qr(volume.ijk_to_ras[:3, :3])
    ijk_to_ras = volume.ijk_to_ras.copy()
    ijk_to_ras[:3, :3] = axes * steps.diagonal()
    square = Grid(volume.grid.shape, ijk_to_ras)
    grid = square.cropped(box_holding(volume.grid, square))
    points = grid.points()
    values = volume.at(points, exact=True).astype(np.float32, copy=False)
    if values.ndim == 3:
        values[~volume.grid.holds(points)] = volume.values.min()
    return Volume(values, grid.ijk_to_ras)


def box_holding(inner: Grid, outer: Grid) -> tuple[slice, ...]:
    """Of `outer`'s voxels, which it may overstep."""
    corners = inner.to_ras(np.indices((2, 2, 2)).reshape(3, -1).T * inner.size - 0.5)
    places = outer.places(corners)
    return tuple(slice(int(np.ceil(axis.min())), int(np.floor(axis.max())) + 1) for axis in places)
