"""Feldkamp's reconstruction. OpenCV moves a whole plane of voxels at a time."""

import cv2
import numpy as np
from scipy.sparse import csr_array

from CBCTSortingLib.methods.filtering import RampFilter
from CBCTSortingLib.methods.projections import Images
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Grid
from OrganMotionLib.methods.parallel import chunks, map_threads

BATCH = 16  # views that pass over a slab of slices while it is in the cache
SLAB, CHANNELS = 8, 4
STEPS_PER_ROW, FEWEST_STEPS = 1.5, 6  # in nearness; between them, rows are interpolated a second time
LINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def fdk(
    projections: Images,
    ramp: RampFilter,
    grid: Grid,
    views: np.ndarray | None = None,
    shares: np.ndarray | None = None,
    progress: Progress = SILENT,
) -> np.ndarray:
    """[k, j, i] from some views, or all. Unless `shares` says otherwise, they stand for the whole arc."""
    chosen = np.arange(len(projections)) if views is None else views
    weights = ramp.geometry.shares(chosen) if shares is None else shares
    to_filtered = np.array([[1, 0, ramp.margins[0]], [0, 1, 0], [0, 0, 1]])
    matrices = to_filtered @ ramp.geometry.matrices[chosen] @ grid.ijk_to_ras
    slabs = np.zeros((-(-grid.size[2] // SLAB), SLAB // CHANNELS, *grid.shape[1:], CHANNELS), np.float32)

    def prepare(number: int) -> _UprightView | _TiltedView:
        view, matrix = int(chosen[number]), matrices[number]
        kind = _TiltedView if np.abs(matrix[[0, 2], 2]).max() > 1e-9 else _UprightView
        return kind(ramp(projections[view], view, weights[number]), matrix, grid)

    batches = chunks(len(chosen), BATCH)
    for batch, part in zip(batches, progress.parts(len(batches)), strict=True):
        _back_project(slabs, map_threads(prepare, range(batch.start, batch.stop)), part)
    volume = slabs.reshape(-1, *grid.shape[1:])
    for slab, slices in zip(slabs, chunks(len(volume), SLAB), strict=True):
        volume[slices] = np.moveaxis(slab, -1, 1).copy().reshape(SLAB, *grid.shape[1:])
    return volume[: grid.size[2]]


def _middle_slice(row: np.ndarray, grid: Grid) -> np.ndarray:
    """[j, i]: one row of a matrix, applied to the voxels."""
    i, j = (np.arange(side, dtype=np.float32) for side in grid.size[:2])
    return np.float32(row[0]) * i + (np.float32(row[1]) * j + np.float32(row[2] * grid.size[2] / 2 + row[3]))[:, None]


def _nearness(matrix: np.ndarray, grid: Grid) -> np.ndarray:
    return 1 / np.maximum(_middle_slice(matrix[2], grid), np.float32(0.3))


class _UprightView:
    """A filtered projection whose columns are parallel to the axis.

    A voxel's row then follows from its slice and its nearness to the source. With each slice's rows laid out by
    nearness, all slices share one map, and OpenCV looks up four channels in the time of one.
    """

    def __init__(self, image: np.ndarray, matrix: np.ndarray, grid: Grid) -> None:
        nearness = _nearness(matrix, grid)
        column = np.clip(_middle_slice(matrix[0], grid) * nearness, 0, image.shape[1] - 1)
        first = int(column.min())
        self._image, self._column = np.ascontiguousarray(image[:, first : int(column.max()) + 2]), column - first
        self._farthest, self._range = float(nearness.min()), float(np.ptp(nearness))
        self._share = (nearness - self._farthest) / self._range
        self._level_row = matrix[1, :2] @ matrix[2, :2] / (matrix[2, :2] @ matrix[2, :2])
        self._rise, self._start = matrix[1, 2], matrix[1, 3] - self._level_row * matrix[2, 3]

    def add_to(self, slab: np.ndarray, first: int, scratch: np.ndarray) -> None:
        heights, last = self._start + self._rise * np.arange(first, first + SLAB), len(self._image) - 1
        # Beyond the cone the last row stands in, so that tissue which moves out of view is not lost.
        spans = np.clip(self._level_row + np.outer(heights, [self._farthest, self._farthest + self._range]), 0, last)
        steps = FEWEST_STEPS + int(STEPS_PER_ROW * self._range * np.abs(heights).max()) * bool(np.ptp(spans))
        nearness = self._farthest + self._range / steps * np.arange(steps + 1)
        rows = np.clip(self._level_row + heights[:, None] * nearness, 0, last - 1e-6)
        below, weights = rows.astype(np.int32), np.empty((*rows.shape, 2), np.float32)
        weights[..., 1] = (rows - below) * nearness**2
        weights[..., 0] = nearness**2 - weights[..., 1]
        pairs = np.stack([below, below + 1], -1).ravel(), np.arange(0, weights.size + 1, 2, dtype=np.int32)
        tables = csr_array((weights.ravel(), *pairs), (rows.size, last + 1)) @ self._image
        places = self._share * steps
        for total, planes in zip(slab, tables.reshape(len(slab), CHANNELS, steps + 1, -1), strict=True):
            cv2.remap(cv2.merge(list(planes)), self._column, places, cv2.INTER_LINEAR, scratch, cv2.BORDER_REPLICATE)
            total += scratch


class _TiltedView:
    """Any other filtered projection: each slice sees it in a perspective of its own."""

    def __init__(self, image: np.ndarray, matrix: np.ndarray, grid: Grid) -> None:
        self._image, self._weight = image, _nearness(matrix, grid) ** 2
        self._maps = _plane_maps(matrix, 2, grid.size[2] + SLAB)

    def add_to(self, slab: np.ndarray, first: int, scratch: np.ndarray) -> None:
        for k, to_panel in enumerate(self._maps[first : first + SLAB]):
            warped = cv2.warpPerspective(
                self._image, to_panel, scratch.shape[1::-1], None, LINEAR, cv2.BORDER_REPLICATE
            )
            slab[k // CHANNELS, :, :, k % CHANNELS] += warped * self._weight


def _plane_maps(matrix: np.ndarray, axis: int, count: int) -> np.ndarray:
    maps = np.tile(np.delete(matrix, axis, 1), (count, 1, 1))
    maps[:, :, 2] += np.arange(count)[:, None] * matrix[:, axis]
    return maps


def _back_project(slabs: np.ndarray, views: list[_UprightView | _TiltedView], progress: Progress) -> None:
    def fill(number: int) -> None:
        scratch = np.empty_like(slabs[0, 0])
        for view in views:
            view.add_to(slabs[number], number * SLAB, scratch)

    map_threads(fill, range(len(slabs)), progress)
