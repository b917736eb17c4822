"""The voxels of a reconstruction, and which of them the scan saw. Grids are upright, and centred on the isocentre."""

import numpy as np

from CBCTSortingLib.methods.geometry import RAS_TO_ROOM, Geometry
from OrganMotionLib.methods.geometry import Grid

USUAL_SPACING, FEWEST_ACROSS = 2.0, 128
WIDEST_PATIENT_MM = 250  # from the axis


def reconstruction_grid(geometry: Geometry, spacing: float | None = None, size: tuple[float, ...] = ()) -> Grid:
    """By default the field of view, whole."""
    width = 2 * geometry.radius
    usual = min(USUAL_SPACING, width / FEWEST_ACROSS)
    spacing = spacing or float(np.ceil(20 * (width / max(size[:2]) if size else usual)) / 20)
    height = 2 * np.abs(geometry.cone).max() * geometry.orbit.source_distance.min()
    return Grid.centred(size or np.ceil(np.array([width, width, height]) / spacing), spacing)


def crossed_grid(geometry: Geometry, spacing: float) -> Grid:
    """As high as the cone at the isocentre, and wide enough for a patient who reaches beyond the field of view."""
    radius = max(geometry.radius, min(WIDEST_PATIENT_MM, 2 * geometry.radius, geometry.orbit.source_distance.min() / 2))
    cone = np.multiply(geometry.cone, RAS_TO_ROOM[geometry.position][1, 2] * geometry.orbit.source_distance.min())
    return Grid.within(np.array([-radius, -radius, cone.min()]), np.array([radius, radius, cone.max()]), spacing)


def radii(grid: Grid) -> np.ndarray:
    """(j, i): mm from the axis of rotation."""
    return np.hypot(grid.positions(0), grid.positions(1)[:, None])


def field_of_view(grid: Grid, geometry: Geometry) -> np.ndarray:
    """(k, j, i): inside the fan and the cone at every angle."""
    nearest = geometry.orbit.source_distance.min() - radii(grid)
    along = (grid.positions(2) * RAS_TO_ROOM[geometry.position][1, 2])[:, None, None]
    low, high = geometry.cone
    return (radii(grid) <= geometry.radius) & (along >= low * nearest) & (along <= high * nearest)
