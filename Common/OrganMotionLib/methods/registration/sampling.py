"""Volumes read between their voxels, smoothed and resized. Every triple is in the arrays' order: k, j, i."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from scipy import ndimage

from OrganMotionLib.methods.parallel import chunks

Triple = Sequence[float] | np.ndarray
Shape = tuple[int, ...]

LONGEST_SIDE = 32_000  # OpenCV's remap takes no larger picture
LEAST_WEIGHT = 1e-4  # where a Gaussian is cut off


class Sampler:
    """Trilinear interpolation by OpenCV: the slices are tiles of one picture, in which a point is looked up twice."""

    def __init__(self, volume: np.ndarray) -> None:
        """volume: (k, j, i)."""
        self.shape = slices, rows, columns = volume.shape
        self._per_strip = min(slices, LONGEST_SIDE // rows - 1)
        strips = -(-slices // self._per_strip)
        self._tiles = np.zeros(((self._per_strip + 1) * rows, strips * columns), np.float32)
        for strip, part in enumerate(chunks(slices, self._per_strip)):
            tiles = volume[part.start : part.stop + 1].reshape(-1, columns)
            self._tiles[: len(tiles), strip * columns : (strip + 1) * columns] = tiles

    def __call__(self, places: np.ndarray) -> np.ndarray:
        """The values at (3, …) voxel coordinates. Beyond the volume, its edge goes on."""
        flat = places.reshape(3, -1)
        values = np.empty(flat.shape[1], np.float32)
        for part in chunks(len(values), LONGEST_SIDE):
            values[part] = self._row(flat[:, None, part])
        return values.reshape(places.shape[1:])

    def _row(self, places: np.ndarray) -> np.ndarray:
        k, j, i = (np.clip(along, 0, n - 1, dtype=np.float32) for along, n in zip(places, self.shape, strict=True))
        tile = np.floor(k)
        k -= tile
        if self._per_strip < self.shape[0]:
            strip = np.floor(tile / self._per_strip)
            tile -= strip * self._per_strip
            i += strip * self.shape[2]
        j += tile * self.shape[1]
        below = cv2.remap(self._tiles, i, j, cv2.INTER_LINEAR)
        above = cv2.remap(self._tiles[self.shape[1] :], i, j, cv2.INTER_LINEAR)
        return below + k * (above - below)


def read_exactly(volume: np.ndarray, places: np.ndarray) -> np.ndarray:
    """As `Sampler` reads a volume (k, j, i) at (3, …) voxel coordinates, but with no rounding of those."""
    return ndimage.map_coordinates(volume, places, np.result_type(volume, np.float32), order=1, mode="nearest")


def per_axis(values: Triple) -> np.ndarray:
    """Shaped to scale a field (3, k, j, i)."""
    return np.asarray(values, np.float32).reshape(3, 1, 1, 1)


def displaced(field: np.ndarray, spacing: Triple) -> np.ndarray:
    """(3, k, j, i): the voxel coordinates x + u(x), of a field of that shape in mm."""
    places = field / per_axis(spacing)
    for axis, along in enumerate(places):
        along += np.arange(along.shape[axis], dtype=np.float32).reshape(-1, *[1] * (2 - axis))
    return places


def within(places: np.ndarray, shape: Shape) -> np.ndarray:
    """Which voxel coordinates (3, …) lie in a volume of this shape."""
    return np.logical_and.reduce([(along >= -0.5) & (along <= n - 0.5) for along, n in zip(places, shape, strict=True)])


def compose(first: np.ndarray, then: np.ndarray, spacing: Triple) -> np.ndarray:
    """u(x) + v(x + u(x)), for the fields u `first` and v `then`. All are (3, k, j, i), in mm."""
    places = displaced(first, spacing)
    return first + np.array([Sampler(component)(places) for component in then])


def invert(field: np.ndarray, spacing: Triple, steps: int = 12) -> np.ndarray:
    """The inverse of a field (3, k, j, i) in mm, by fixed-point iteration. Half steps converge where volume doubles."""
    back = -field
    for _ in range(steps):
        back -= 0.5 * compose(back, field, spacing)
    return back


@lru_cache(maxsize=256)
def _weights(old: int, new: int, sigma: float) -> np.ndarray:
    """(new, old): a Gaussian of `sigma` old voxels, then a tent as wide as the larger of the two voxels."""
    ratio = old / new
    index = np.arange(old)
    centres = np.clip((np.arange(new) + 0.5) * ratio - 0.5, 0, old - 1)
    weights = np.maximum(1 - np.abs(centres[:, None] - index) / max(ratio, 1), 0)
    if sigma:
        gaussian = np.exp(-0.5 * ((index[:, None] - index) / sigma) ** 2)
        gaussian[gaussian < LEAST_WEIGHT] = 0
        weights = weights @ (gaussian / gaussian.sum(1, keepdims=True))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def resize(values: np.ndarray, shape: Shape, sigma: Triple = (0, 0, 0)) -> np.ndarray:
    """Values (…, k, j, i) on another grid over the same box, in float32. `sigma` is in the old grid's voxels."""
    values = np.asarray(values, np.float32)
    # Matrix products beat filters here. The axis that shrinks most goes first, to leave less for the others.
    for axis in sorted((-3, -2, -1), key=lambda axis: shape[axis] / values.shape[axis]):
        old = values.shape[axis]
        new = shape[axis]
        if old == new and not sigma[axis]:
            continue
        weights = _weights(old, new, float(sigma[axis]))
        result = list(values.shape)
        result[axis] = new
        if axis == -1:
            values = values.reshape(-1, old) @ weights.T
        else:
            values = weights @ values.reshape(-1, old, int(np.prod(values.shape[axis + 1 :])))
        values = values.reshape(result)
    return values


@lru_cache(maxsize=64)
def _spline_weights(old: int, new: int) -> np.ndarray:
    """(new, old): cubic spline interpolation."""
    return ndimage.zoom(np.eye(old, dtype=np.float32), (new / old, 1), order=3, mode="nearest", grid_mode=True)


def enlarge(values: np.ndarray, shape: Shape) -> np.ndarray:
    """As `resize` for (k, j, i), but by cubic splines along the axes that grow: a tent would blur the detail."""
    values = resize(values, tuple(np.minimum(values.shape, shape)))
    for axis, (old, new) in enumerate(zip(values.shape, shape, strict=True)):
        if new > old:
            values = np.moveaxis(np.tensordot(_spline_weights(old, new), values, (1, axis)), 0, axis)
    return np.ascontiguousarray(values)


def smooth(values: np.ndarray, sigma: Triple) -> np.ndarray:
    """Values (…, k, j, i) under a Gaussian of `sigma` voxels, in float32."""
    return resize(values, values.shape[-3:], sigma)


def shape_at(extent: np.ndarray, voxel: float, finest: Shape) -> Shape:
    """A grid over a box of `extent` (3,) mm with voxels of about this size, but no finer than `finest`."""
    return tuple(int(n) for n in np.minimum(np.maximum(np.rint(extent / voxel), 3), finest))


def gradient(values: np.ndarray, spacing: Triple) -> np.ndarray:
    """(3, k, j, i), per mm: central differences of values (k, j, i), one-sided at the faces."""
    result = np.zeros((3, *values.shape), np.float32)
    for axis, step in enumerate(spacing):
        if values.shape[axis] > 1:
            source = values.swapaxes(0, axis)
            target = result[axis].swapaxes(0, axis)
            np.subtract(source[2:], source[:-2], out=target[1:-1])
            target[0] = 2 * (source[1] - source[0])
            target[-1] = 2 * (source[-1] - source[-2])
            target *= np.float32(0.5 / step)
    return result


def jacobian(field: np.ndarray, spacing: Triple) -> np.ndarray:
    """(k, j, i): det(I + ∇u) of a field (3, k, j, i) in mm. At or below zero, the field folds."""
    a, b, c = rows = [gradient(component, spacing) for component in field]
    for axis, row in enumerate(rows):
        row[axis] += 1
    return a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0]) + a[2] * (b[0] * c[1] - b[1] * c[0])
