"""A surrogate-driven motion model (McClelland et al. 2017): V(x, t) = V0(x + sum over n of s_n(t) D_n(x))."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from CBCTSortingLib.methods.projector import linear_weights
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import KJI, Grid
from OrganMotionLib.methods.parallel import chunks, map_threads
from OrganMotionLib.methods.registration.sampling import Sampler, displaced

INVERSION_STEPS = 2
VOXELS_AT_ONCE = 250_000
GROUPS = 16  # of views that are moved as one


@dataclass(frozen=True, eq=False)
class Motion:
    """signals: (views, n), uncorrelated, of mean 0 and variance 1; so V0 is the patient at the mean position.

    fields: (n, 3, k, j, i) on `nodes`, in mm along k, j and i for a unit of each signal.
    """

    signals: np.ndarray
    fields: np.ndarray
    nodes: Grid

    def with_signals(self, signals: np.ndarray) -> Motion:
        """Whitened, with the fields changed to make up for that."""
        white, mixing = whitened(signals)
        return replace(self, signals=white, fields=np.tensordot(mixing.astype(np.float32), self.fields, 1))

    def on(self, nodes: Grid) -> Motion:
        return Motion(self.signals, resampled(self.fields, self.nodes, nodes), nodes)

    def groups(self) -> list[np.ndarray]:
        """All views, by k-means of their states, with each signal scaled to the motion that it causes."""
        sizes = np.sqrt(np.mean(self.fields.reshape(len(self.fields), -1) ** 2, 1, dtype=float))
        states = self.signals * (sizes + np.array([1e-6, 3e-7])[: len(sizes)])
        centres = states[np.argsort(states[:, 0], kind="stable")[np.linspace(0, len(states) - 1, GROUPS).astype(int)]]
        for _ in range(12):
            labels = np.linalg.norm(states[:, None] - centres, axis=2).argmin(1)
            groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
            centres = np.array([states[views].mean(0) for views in groups])
        return groups

    def to_reference(self, views: np.ndarray) -> np.ndarray:
        """(3, k, j, i): from each place at these views' mean state to where its tissue lies in V0."""
        return np.tensordot(self.signals[views].mean(0).astype(np.float32), self.fields, 1)

    def from_reference(self, views: np.ndarray) -> np.ndarray:
        """The inverse, by fixed-point iteration."""
        field = self.to_reference(views)
        sampler, inverse = ChannelSampler(field), -field
        for _ in range(INVERSION_STEPS):
            inverse = -sampler(displaced(inverse, self.nodes.array_spacing))
        return inverse

    def warped(self, volume: Sampler, grid: Grid, field: np.ndarray, progress: Progress = SILENT) -> np.ndarray:
        """What the volume on `grid` holds where the field points. By slabs: a whole field would take three volumes."""
        along_k, along_j, along_i = _interpolation(self.nodes, grid)
        voxels, result = field / np.float32(grid.voxel_mm), np.empty(grid.shape, np.float32)
        k, j, i = (np.arange(side, dtype=np.float32) for side in grid.shape)
        is_fine = grid.shape[1:] == self.nodes.shape[1:] and grid.voxel_mm == self.nodes.voxel_mm

        def fill(slab: slice) -> None:
            places = (along_k[slab] @ voxels.reshape(3, len(voxels[0]), -1)).reshape(3, -1, *voxels.shape[2:])
            places = places if is_fine else along_j @ places @ along_i.T
            places[0] += k[slab, None, None]
            places[1] += j[:, None]
            places[2] += i
            result[slab] = volume(places)

        slices = len(k) if is_fine else max(1, VOXELS_AT_ONCE // (len(j) * len(i)))
        map_threads(fill, chunks(len(k), slices), progress)
        return result

    def vectors_at(self, points: np.ndarray) -> np.ndarray:
        """(signals, ..., 3): the fields at points, in RAS."""
        return np.array([self.nodes.sample(np.moveaxis(field[KJI], 0, -1), points) for field in self.fields])


class ChannelSampler:
    """Up to four coarse volumes read at the same places, which OpenCV does in the time of one."""

    def __init__(self, volumes: np.ndarray) -> None:
        """volumes: (channels, k, j, i), with k × j under 32,000."""
        self._shape = volumes.shape[1:]
        self._tiles = cv2.merge(list(volumes.reshape(len(volumes), -1, self._shape[2])))

    def __call__(self, places: np.ndarray) -> np.ndarray:
        """places: (3, k, j, i) voxel coordinates. Beyond the volumes, their edge goes on."""
        slices, rows, columns = self._shape
        k, j, i = (
            np.clip(along, 0, side - 1.001).reshape(-1, columns)
            for along, side in zip(places, self._shape, strict=True)
        )
        tile = np.floor(k)
        k -= tile
        j += tile * rows
        below = cv2.remap(self._tiles, i, j, cv2.INTER_LINEAR)
        above = cv2.remap(self._tiles[rows:], i, j, cv2.INTER_LINEAR)
        return np.array(cv2.split(cv2.blendLinear(below, above, 1 - k, k))).reshape(-1, slices, rows, columns)


def whitened(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By Gram-Schmidt, so that the first keeps its shape; and the matrix that mixes them back."""
    orthogonal, triangle = np.linalg.qr(signals - signals.mean(0))
    signs, scale = np.where(np.diag(triangle) < 0, -1, 1), np.sqrt(len(signals))
    return orthogonal * signs * scale, triangle * signs[:, None] / scale


def resampled(values: np.ndarray, old: Grid, new: Grid) -> np.ndarray:
    """(..., k, j, i) from one upright grid to another, linearly. Beyond the old one, its edge goes on."""
    along_k, along_j, along_i = _interpolation(old, new)
    planes = along_j @ values @ along_i.T
    return (along_k @ planes.reshape(*planes.shape[:-2], -1)).reshape(*values.shape[:-3], *new.shape)


def _interpolation(old: Grid, new: Grid) -> list[np.ndarray]:
    return [linear_weights(new.positions(axis), old.positions(axis)) for axis in KJI]
