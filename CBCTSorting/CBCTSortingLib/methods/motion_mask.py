"""Where breathing can move tissue along the body, and where it cannot: a motion mask, from the reconstructed volume.

The lungs and the liver slide along the chest wall. Only what lies between lung and skin, in that slice or below it,
counts as wall, and the spine with it. So a scan that shows little or no lung leaves the rest to the
motion model's own search for sliding surfaces.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from CBCTSortingLib.methods.anatomy import spine_column
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.masks import convex_hull, holes_filled
from OrganMotionLib.methods.registration.sampling import resize

TISSUE = 0.6  # of water: halfway from lung to muscle
VERTEBRA = 1.08  # of the soft tissue
SMALLEST_LUNG_ML = 150  # in view; gas in the gut is less
SECTORS = 90  # round the body
MEDIASTINUM_SECTORS = 15  # the gap between the lungs, at the sternum and at the spine, that is bridged
NEAREST_PLEURA = 0.45  # of the farthest from the body's axis. Behind a nearer lung lies the mediastinum
SPINE_RADIUS_MM = 35
VERTEBRAL_BODY_MM = 15  # farther to the front, since the densest column can be that of the arches
SKIN_TRAVEL_MM = 12


@dataclass(frozen=True, eq=False)
class MotionMask:
    """(k, j, i) booleans. wall: from the pleura outwards, and the spine. room: air and couch, clear of the skin."""

    wall: np.ndarray
    spine: np.ndarray
    room: np.ndarray

    @classmethod
    def of(cls, volume: np.ndarray, seen: np.ndarray, grid: Grid, nodes: Grid) -> MotionMask:
        """volume: (k, j, i) on `grid`, in units of water, with k towards the head. The mask is on `nodes`.

        seen: (k, j, i), the field of view. Beside it the volume is too poor to tell lung from wall.
        """
        tissue = volume > TISSUE
        in_view = seen.any(0)
        body = holes_filled(tissue)
        wall = _beyond_pleura(_lungs(body & ~tissue & in_view, grid), body) & in_view
        spine = _vertebrae(volume, seen, grid)
        # A lung that the field of view cuts open is no hole in the body, yet it lies within the body's hull.
        room = ~ndimage.binary_dilation(convex_hull(np.max(body, 0)), iterations=round(SKIN_TRAVEL_MM / grid.voxel_mm))
        on_nodes = resize(np.array([wall | spine, spine]), nodes.shape) > 0.5
        return cls(on_nodes[0], on_nodes[1], np.broadcast_to(room, nodes.shape))


def _vertebrae(volume: np.ndarray, seen: np.ndarray, grid: Grid) -> np.ndarray:
    """(k, j, i): thick bone round the spine's column."""
    in_view = Volume(np.where(seen, volume, np.nan), grid.ijk_to_ras)
    column = spine_column(in_view)
    if column is None:
        return np.zeros(grid.shape, bool)
    front, right = (np.indices(grid.shape[1:]) - column[:, None, None]) * grid.voxel_mm
    distance = np.hypot(front - np.clip(front, 0, VERTEBRAL_BODY_MM), right)
    soft_tissue = np.median(volume[seen & (volume > TISSUE)])
    return ndimage.grey_opening(volume, 2) * (distance < SPINE_RADIUS_MM) > VERTEBRA * soft_tissue


def _lungs(cavities: np.ndarray, grid: Grid) -> np.ndarray:
    parts = ndimage.label(cavities)[0]
    millilitres = np.bincount(parts.ravel()) * grid.voxel_mm**3 / 1000
    return cavities & (millilitres > SMALLEST_LUNG_ML)[parts]


def _beyond_pleura(lungs: np.ndarray, body: np.ndarray) -> np.ndarray:
    """(k, j, i): farther from the body's axis than the farthest lung in that direction, in this slice or above."""
    k, j, i = np.nonzero(lungs)
    if not len(k):
        return np.zeros_like(lungs)
    axis = ndimage.center_of_mass(body.sum(0))
    forward, sideways = np.indices(body.shape[1:]) - np.reshape(axis, (2, 1, 1))
    radius = np.hypot(forward, sideways)
    sector = np.floor(np.arctan2(forward, sideways) / (2 * np.pi) * SECTORS).astype(int) % SECTORS
    pleura = np.zeros((len(body), SECTORS))
    np.maximum.at(pleura, (k, sector[j, i]), radius[j, i])
    pleura = np.maximum.accumulate(pleura[::-1])[::-1]
    pleura = ndimage.grey_closing(pleura, (1, MEDIASTINUM_SECTORS), mode="wrap")
    pleura[(pleura == 0) | (pleura[0] < NEAREST_PLEURA * pleura.max())] = np.inf
    return radius > pleura[:, sector]
