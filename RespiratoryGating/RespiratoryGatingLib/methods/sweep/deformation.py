"""The tissue's non-rigid motion in a sweep, as a function of the breathing, and the speckle that it is measured by.

Tissue that lies at pixel x at end-exhale lies at x + Σ b_k(n) B_k(x) in frame n. The basis b is the depth of the
breath; its speed, for hysteresis; and the depth times the first two Legendre polynomials of the place along the sweep.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from RespiratoryGatingLib.methods.frames import TINY, Box, Frames, grey, reduced, scaling
from RespiratoryGatingLib.methods.sweep.probe import normals
from RespiratoryGatingLib.methods.tracking.views import box_mean

PIXELS = 208 * 156
LEVELS = ((4, 3), (2, 1), (1, 2))  # by how much each is shrunk, and its Gauss–Newton steps
MIN_SLIDE = 0.002  # pixels
FULL_MOBILITY = 0.7  # of the median travel; tissue that moves as far is no body wall
SPECKLE_BOX = 7  # pixels of a level
SPECKLE_SIGMA = 0.8
CONTRAST_FLOOR = 0.3  # of the mean energy, so that quiet areas stay quiet
MIN_COVER = 0.99  # of a pixel, by the sector


@dataclass(frozen=True)
class Deformation:
    fields: np.ndarray  # (4, rows, columns, 2): the B_k, in their own pixels across and down
    to_frame: np.ndarray  # (4, 4): those pixels to the frames'
    states: np.ndarray  # (frames, 2): depth and speed
    along: np.ndarray  # (frames,): the place along the sweep, -1 to 1
    elevation_mm: float = 0.0  # along each frame's normal, for a depth of 1

    @cached_property
    def mobility(self) -> np.ndarray:
        """(rows, columns): from 0 in the body wall to 1 in tissue that moves with the breath."""
        travel = np.linalg.norm(self.fields[0], axis=2)
        return np.minimum(travel / (FULL_MOBILITY * np.median(travel) + TINY), 1).astype(np.float32)

    def rest_poses(self, poses: np.ndarray) -> np.ndarray:
        """(frames, 4, 4): the planes in which the frames' organs lie at end-exhale."""
        at_rest = poses.copy()
        at_rest[:, :3, 3] -= self.elevation_mm * self.states[:, :1] * normals(poses)
        return at_rest

    def basis(self, frames: np.ndarray, state: np.ndarray | None = None) -> np.ndarray:
        """(len(frames), 4), in their own states or all in one."""
        depth, speed = self.states[frames].T if state is None else np.tile(state, (len(frames), 1)).T
        along = self.along[frames]
        return np.column_stack([depth, speed, depth * along, depth * (along**2 - 1 / 3)]).astype(np.float32)

    def displacement(self, frame: int) -> np.ndarray:
        """(rows, columns, 2), from end-exhale, in the fields' pixels."""
        return (self._bases[frame] @ self.fields.reshape(len(self.fields), -1)).reshape(self.fields.shape[1:])

    def depth_field(self, frame: int) -> np.ndarray:
        """(rows, columns, 2): the displacement's derivative by the depth."""
        basis = self.basis(np.array([frame]), np.array([1.0, 0.0]))[0]
        return (basis @ self.fields.reshape(len(self.fields), -1)).reshape(self.fields.shape[1:])

    @cached_property
    def _bases(self) -> np.ndarray:
        return self.basis(np.arange(len(self.along)))


class Textures:
    """Small frames reduced to their speckle, which is 0 outside the sector."""

    def __init__(self, frames: Frames, poses: np.ndarray, sector: np.ndarray) -> None:
        """poses: (frames, 4, 4), pixels to mm. sector: (rows, columns)."""
        self._frames = frames
        self.box = Box(*cv2.boundingRect(sector.view(np.uint8)))
        width, height = self.box.scaled_to(PIXELS)
        self._size = 4 * round(width / 4), 4 * round(height / 4)  # so that each level is half of the next
        self._sector = sector[self.box.slices].astype(np.float32)
        self._kept_images = dict[int, np.ndarray]()  # by frame
        self._kept_textures = dict[tuple[int, int], np.ndarray]()  # by frame and level
        self.to_frame = scaling(np.divide((self.box.width, self.box.height), self._size), (self.box.left, self.box.top))
        self._planes = (np.nan_to_num(poses) @ self.to_frame)[:, :3][:, :, [0, 1, 3]]
        self._to_pixels = np.linalg.pinv(self._planes[:, :, :2])

    @cached_property
    def masks(self) -> dict[int, np.ndarray]:
        """By level, (rows, columns): 1 in the sector."""
        shares = {level: reduced(self._sector, (self._size[0] // level, self._size[1] // level)) for level, _ in LEVELS}
        return {level: (share > MIN_COVER).astype(np.float32) for level, share in shares.items()}

    @cached_property
    def _norms(self) -> dict[int, np.ndarray]:
        return {level: mask / (box_mean(mask, SPECKLE_BOX) + 1e-6) for level, mask in self.masks.items()}

    def of(self, frame: int, level: int, keep: bool = False) -> np.ndarray:
        """(rows, columns), at one of the `LEVELS`. keep: for a frame that will be asked for again."""
        if (texture := self._kept_textures.get((frame, level))) is not None:
            return texture
        if (image := self._kept_images.get(frame)) is None:
            image = _shrunk(grey(self._frames[frame][self.box.slices]), self._size)
        texture = self._filtered(image, level)
        if keep:
            self._kept_images[frame] = image
            self._kept_textures[frame, level] = texture
        return texture

    def forget(self) -> None:
        """Frees what was kept."""
        self._kept_images.clear()
        self._kept_textures.clear()

    def _filtered(self, image: np.ndarray, level: int) -> np.ndarray:
        mask = self.masks[level]
        norm = self._norms[level]
        small = reduced(image, mask.shape[::-1]) * mask
        band = cv2.GaussianBlur(small - box_mean(small, SPECKLE_BOX) * norm, (5, 5), SPECKLE_SIGMA)
        energy = np.abs(box_mean(band * band, SPECKLE_BOX))
        return band * mask / np.sqrt(energy + (CONTRAST_FLOOR * cv2.mean(energy)[0] + TINY))

    def compensated(self, frame: int, onto: int, level: int, model: Deformation) -> np.ndarray:
        """(rows, columns): a frame's texture at end-exhale, laid over the frame `onto`."""
        displacement = cv2.resize(model.displacement(frame), self.masks[level].shape[::-1]) / level
        places = displacement + pixel_grid(*displacement.shape[:2])
        return resampled(self.of(frame, level, keep=True), places, self.slide(onto, frame, level))

    def slide(self, start: int, end: int, level: int) -> np.ndarray | None:
        """(2, 3): one frame's pixels to the nearest ones of another; None if they stay where they are."""
        matrix = self._to_pixels[end] @ (self._planes[start] - self._planes[end] * (0, 0, 1))
        if (np.abs(matrix - np.eye(2, 3)) @ (*self._size, 1)).max() < MIN_SLIDE:
            return None
        matrix[:, 2] = (matrix[:, 2] + (matrix[:, :2].sum(1) - 1) * (level - 1) / 2) / level
        return matrix


def resampled(texture: np.ndarray, places: np.ndarray, slide: np.ndarray | None = None) -> np.ndarray:
    """(rows, columns): read at `places`, (rows, columns, 2), and laid over another frame by their `slide`, (2, 3)."""
    return cv2.remap(texture, places if slide is None else cv2.transform(places, slide), None, cv2.INTER_LINEAR)


def _shrunk(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """By way of a whole multiple of `size`, from which area means are several times as fast."""
    factor = max(1, round(image.shape[1] / size[0]))
    return cv2.resize(cv2.resize(image, (factor * size[0], factor * size[1])), size, interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=8)
def pixel_grid(rows: int, columns: int) -> np.ndarray:
    """(rows, columns, 2): each pixel's column and row."""
    return np.dstack(np.meshgrid(np.arange(columns, dtype=np.float32), np.arange(rows, dtype=np.float32)))
