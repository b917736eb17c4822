"""Pixel-based volume reconstruction: a voxel is Σ w I / Σ w over the pixels I near it, with linear weights w.

A plane crosses each column of voxels once. So a frame is smoothed to the voxel size, warped onto the columns, and
shared between the two voxels of each that it passes between: two writes a column, not eight a pixel.
"""

from __future__ import annotations

import cv2
import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Grid
from RespiratoryGatingLib.methods.frames import Box, Frames, grey
from RespiratoryGatingLib.methods.sweep.deformation import Deformation, pixel_grid
from RespiratoryGatingLib.methods.sweep.probe import corners, normals

AUTOMATIC_VOXELS = 5e6
MAX_VOXELS = 2e9  # over all the volumes of a job
MAX_EXTENT_MM = 2000
SAME_PLACE = 0.1  # voxels; frames this close are combined first and pasted once
MIN_WEIGHT = 0.02
MIN_SHARE_OF_MAXIMUM = 0.25


def swept_grid(poses: np.ndarray, box: Box, spacing: float | None, volumes: int = 1) -> Grid:
    """The grid round all frames, for so many volumes. poses: (frames, 4, 4), pixels to mm. spacing: mm."""
    points = corners(poses, box).swapaxes(1, 2).reshape(-1, 3)
    extent = np.ptp(points, axis=0)
    if spacing is None:
        pixel = np.linalg.norm(poses[0, :3, :2], axis=0).max()
        spacing = float(np.ceil(20 * max(pixel, np.cbrt(np.prod(extent + pixel) / AUTOMATIC_VOXELS))) / 20)
    grid = Grid.around(points, spacing)
    if np.prod(grid.size, dtype=float) * (volumes + 8) > MAX_VOXELS or extent.max() > MAX_EXTENT_MM:
        raise InputError(
            _(
                "The sweep spans {extent} mm, too much for voxels of {spacing:g} mm. Raise the spacing, or check the"
                " poses and the calibration."
            ).format(extent=" × ".join(f"{side:.0f}" for side in extent), spacing=spacing)
        )
    return grid


class Paster:
    """Pastes any choice of the frames. A canvas holds value and weight as one complex number, to halve the writes.

    Canvases have a border of one voxel, and the axis that the frames mostly face comes first, so that a frame's
    voxels lie together in memory.
    """

    def __init__(self, frames: Frames, poses: np.ndarray, mask: np.ndarray, grid: Grid, maximum: bool) -> None:
        """poses: (frames, 4, 4), pixels to mm. mask: (rows, columns). maximum: in place of the mean."""
        self._frames = frames
        self._maximum = maximum
        self._box = Box(*cv2.boundingRect(mask.view(np.uint8)))
        self._mask = mask[self._box.slices].astype(np.float32)
        to_voxel = np.linalg.inv(grid.ijk_to_ras) @ poses
        to_voxel[:, :3, 3] += 1
        facing = np.abs(np.cross(to_voxel[:, :3, 0], to_voxel[:, :3, 1])).argmax(1)
        known = np.isfinite(poses).all((1, 2))
        counts = np.bincount(facing[known], minlength=3)
        self._order = np.argsort(counts, kind="stable")[::-1]
        self.crossed_axes = [axis for axis in range(3) if counts[self._order[axis]]]
        self._facing = np.argsort(self._order)[facing]
        self._corners = corners(to_voxel, self._box)[:, self._order]
        normals_in_voxels = normals(poses) @ np.linalg.inv(grid.ijk_to_ras)[:3, :3].T  # a millimetre long
        self._normals = normals_in_voxels[:, self._order]
        self._shape = np.take(grid.size, self._order) + 2
        self._strides = np.array([self._shape[1] * self._shape[2], self._shape[2], 1])
        pixels_per_voxel = 1 / np.median(np.linalg.norm(to_voxel[known, :3, :2], axis=1), 0)
        pixels_per_voxel = np.minimum(pixels_per_voxel, (self._box.width, self._box.height))
        self._kernels = [_tent(ratio) for ratio in pixels_per_voxel]
        self._footprint = np.ones(np.rint(pixels_per_voxel[::-1]).astype(int) | 1, np.uint8)
        self._weights = self._smooth(self._mask)

    def canvas(self) -> np.ndarray:
        """(a, b, c), complex: empty."""
        return np.zeros(self._shape, np.complex64)

    def paste(self, chosen: np.ndarray, progress: Progress = SILENT, motion: Deformation | None = None) -> np.ndarray:
        """A canvas of the frames numbered `chosen`, (n,). With `motion`, each is moved to end-exhale."""
        canvas = self.canvas()
        places = np.rint(self._corners[chosen].reshape(-1, 12) / SAME_PLACE)
        _, group, sizes = np.unique(places, axis=0, return_inverse=True, return_counts=True)
        groups = np.split(chosen[np.argsort(group.ravel(), kind="stable")], np.cumsum(sizes))[:-1]
        groups = list(chosen[:, None]) if motion else groups
        for done, members in enumerate(groups):
            self._paste_together(canvas.ravel(), members, motion)
            progress(done / len(groups))
        return canvas

    def merge(self, canvas: np.ndarray, other: np.ndarray) -> None:
        """Into the first of two arrays made by `canvas`."""
        if self._maximum:
            np.maximum(canvas, other, out=canvas)
        else:
            canvas += other

    def develop(self, canvas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values, and which of them were measured: (a, b, c) each, in the canvas's order of axes."""
        inner = canvas[1:-1, 1:-1, 1:-1]
        if self._maximum:
            return inner.imag * inner.real, inner.real > 0
        measured = inner.imag > MIN_WEIGHT
        return np.divide(inner.real, inner.imag, out=np.zeros(inner.shape, np.float32), where=measured), measured

    def as_kji(self, volume: np.ndarray) -> np.ndarray:
        """(k, j, i), of a volume in the canvas's order of axes."""
        return np.ascontiguousarray(volume.transpose(np.argsort(self._order)[::-1]))

    def _smooth(self, image: np.ndarray) -> np.ndarray:
        return cv2.sepFilter2D(image, cv2.CV_32F, *self._kernels, borderType=cv2.BORDER_CONSTANT)

    def _combined(self, members: np.ndarray) -> np.ndarray:
        images = (grey(self._frames[index][self._box.slices]) for index in members)
        total = next(images).astype(np.float32)
        for image in images:
            (np.maximum if self._maximum else np.add)(total, image, out=total)
        total *= self._mask
        return cv2.dilate(total, self._footprint) if self._maximum else self._smooth(total)

    def _on_columns(
        self, field: np.ndarray, motion: Deformation, warp: np.ndarray, size: tuple[int, int]
    ) -> np.ndarray:
        """(rows, columns, ...): a field of `motion` at each column of voxels. warp: (2, 3), to the box's pixels."""
        zoom = np.diag(motion.to_frame)[:2]
        in_frame = warp + np.outer(np.subtract((self._box.left, self._box.top), motion.to_frame[:2, 3]), (0, 0, 1))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(field, in_frame / zoom[:, None], size, None, flags, cv2.BORDER_REPLICATE)

    def _paste_together(self, canvas: np.ndarray, members: np.ndarray, motion: Deformation | None) -> None:
        points = self._corners[members].mean(0)
        normal = self._facing[members[0]]
        down, across = (axis for axis in range(3) if axis != normal)
        low = np.floor(points.min(1)).astype(int).clip(0)
        size = np.minimum(np.ceil(points.max(1)).astype(int) + 1, self._shape) - low
        steps = (points[:, 1:3] - points[:, :1]) / (self._box.width - 1, self._box.height - 1)
        to_pixel = np.linalg.inv(steps[[across, down]])
        warp = np.column_stack([to_pixel, to_pixel @ (low - points[:, 0])[[across, down]]])

        rows = np.arange(size[down])[:, None]
        columns = np.arange(size[across])
        slope_across, slope_down, level = steps[normal] @ warp + (0, 0, points[normal, 0])
        height = (slope_down * rows + level).astype(np.float32) + (slope_across * columns).astype(np.float32)
        extent = (size[across], size[down])
        places = None
        if motion:
            shift = self._on_columns(motion.displacement(members[0]), motion, warp, extent)
            places = cv2.transform(pixel_grid(*extent[::-1]), warp) + cv2.transform(shift, motion.to_frame[:2, :2])
            if motion.elevation_mm:  # the column meets the tissue where that was at end-exhale, off the plane
                mobility = self._on_columns(motion.mobility, motion, warp, extent)
                elevation = mobility * np.float32(motion.elevation_mm * motion.states[members[0], 0])
                unit = self._normals[members[0]]
                aside = to_pixel @ unit[[across, down]]
                places += elevation[..., None] * aside.astype(np.float32)
                height += elevation * np.float32(steps[normal] @ aside - unit[normal])

        def onto_columns(image: np.ndarray, interpolation: int) -> np.ndarray:
            if places is not None:
                return cv2.remap(image, places, None, interpolation)
            return cv2.warpAffine(image, warp, extent, flags=interpolation | cv2.WARP_INVERSE_MAP)

        below = np.floor(height).clip(0, int(self._shape[normal]) - 2)  # a NumPy integer would widen the type
        upper = (height - below).clip(0, 1)
        index = below.astype(np.intp) * self._strides[normal] + (low[down] + rows) * self._strides[down]
        index += (low[across] + columns) * self._strides[across]

        image = self._combined(members)
        if self._maximum:
            # Complex numbers are ordered by their real part first: 1 for measured, then the value.
            inside = onto_columns(self._mask, cv2.INTER_NEAREST)
            samples = inside + 1j * onto_columns(image, cv2.INTER_NEAREST) * inside
            for share, voxels in ((1 - upper, index), (upper, index + self._strides[normal])):
                canvas[voxels] = np.maximum(canvas[voxels], samples * (share >= MIN_SHARE_OF_MAXIMUM))
            return
        weights = onto_columns(self._weights, cv2.INTER_LINEAR) * len(members)
        samples = cv2.merge([onto_columns(image, cv2.INTER_LINEAR), weights]).view(np.complex64)[..., 0]
        above = samples * upper
        canvas[index] += samples - above
        canvas[self._strides[normal] :][index] += above


def _tent(pixels_per_voxel: float) -> np.ndarray:
    """With the bilinear warp that follows, as wide as one voxel's linear weight."""
    width = np.sqrt(max(pixels_per_voxel**2 - 0.5, 1))
    taps = np.maximum(0, 1 - np.abs(np.arange(-int(width), int(width) + 1)) / width)
    return (taps / taps.sum()).astype(np.float32)


def fill_gaps(values: np.ndarray, known: np.ndarray, axis: int, widest: int) -> np.ndarray:
    """Interpolates, in place, across gaps of up to `widest` voxels along `axis`. Returns what is known then.

    All are (a, b, c). A gap has measured voxels on both sides, so nothing is made up beyond the sweep.
    """
    filled = known.copy()
    rows: np.ndarray
    columns: np.ndarray
    gaps: np.ndarray
    values, known, marks = (np.moveaxis(array, axis, 0) for array in (values, known, filled))
    last = np.full(known.shape[1:], -widest - 2, np.int32)
    for level in range(len(values)):
        gap = level - last
        rows, columns = np.nonzero(known[level] & (gap > 1) & (gap <= widest + 1))
        gaps = gap[rows, columns]
        end = values[level, rows, columns]
        slope = (values[level - gaps, rows, columns] - end) / gaps
        for back in range(1, gaps.max(initial=0)):
            open_ = gaps > back
            rows, columns, gaps, end, slope = (array[open_] for array in (rows, columns, gaps, end, slope))
            values[level - back, rows, columns] = end + back * slope
            marks[level - back, rows, columns] = True
        last[known[level]] = level
    return filled
