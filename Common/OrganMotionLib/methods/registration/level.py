"""One level of the pyramid: what registration compares there, in place of raw intensities."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from OrganMotionLib.methods.registration.sampling import Sampler, Shape, displaced, per_axis, resize, smooth, within

BLUR_VOXELS = 0.5
WINDOW_VOXELS = 1.2
NOISE_SHARE = 0.15  # of the mean local contrast: what is fainter than this is not amplified


def _noise_floor(variance: np.ndarray) -> float:
    return (NOISE_SHARE * float(np.sqrt(variance).mean())) ** 2 + 1e-20


def local_contrast(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """[1, k, j, i]: zero mean and unit variance everywhere, so that a vessel counts as much as the skin."""
    sigma, image = WINDOW_VOXELS * spacing.min() / spacing, smooth(image, (BLUR_VOXELS,) * 3)
    detail = image - smooth(image, sigma)
    variance = smooth(detail * detail, sigma)
    return (detail / np.sqrt(variance + _noise_floor(variance)))[None]


def self_similarity(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """[6, k, j, i]: how like its neighbours each patch is, which modalities share. MIND, of Heinrich et al. 2012."""
    padded, distances = np.pad(image, 1, "edge"), []
    for axis in range(3):
        for start in (0, 2):
            neighbour = tuple(slice(start, start + n) if a == axis else slice(1, -1) for a, n in enumerate(image.shape))
            distances.append((image - padded[neighbour]) ** 2)
    patches = smooth(np.array(distances), 0.8 * spacing.min() / spacing)
    variance = patches.mean(0)
    return np.exp((patches.min(0) - patches) / (variance + _noise_floor(variance)))


@dataclass(frozen=True)
class Stage:
    """What a solver is to do at level `number` of `count`, counted from 0 at the coarsest."""

    number: int
    count: int
    steps: int
    smoothness: float
    slides: bool


def _rest() -> np.ndarray:
    return np.zeros((3, 1, 1, 1), np.float32)


@dataclass(frozen=True, eq=False)
class Estimate:
    """What one level hands to the next: fields (3, k, j, i) in mm, on any grid over the box."""

    field: np.ndarray = field(default_factory=_rest)
    rivals: tuple[np.ndarray, ...] = ()  # other motions, which the coarse levels have not dragged along


@dataclass
class Level:
    """Features [channel, k, j, i]. The fixed ones fill a box of `extent` mm.

    `to_moving`, (3, 4), leads from their voxel coordinates to the moving ones', if those lie on another grid.
    """

    fixed: np.ndarray
    moving: np.ndarray
    extent: np.ndarray
    weight: np.ndarray | None = None
    has_unit_contrast: bool = False
    to_moving: np.ndarray | None = None

    @property
    def shape(self) -> Shape:
        return self.fixed.shape[1:]

    @property
    def spacing(self) -> np.ndarray:
        return self.extent / self.shape

    @property
    def voxel(self) -> float:
        return float(self.spacing.min())

    def warped(self, field: np.ndarray, restore_contrast: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The moving features under a field on any grid over the box, and how far each voxel can be trusted."""
        places = displaced(resize(field, self.shape), self.spacing)
        if self.to_moving is not None:
            places = np.tensordot(self.to_moving[:, :3], places, 1) + per_axis(self.to_moving[:, 3])
        warped = np.array([sampler(places) for sampler in self._samplers])
        seen = within(places, self.moving.shape[1:])
        if restore_contrast and self.has_unit_contrast:
            # Interpolation flattens detail, which would draw the field to points halfway between slices.
            warped *= self._fixed_contrast / self._contrast(warped)
        return warped, seen if self.weight is None else seen * self.weight

    @cached_property
    def _samplers(self) -> list[Sampler]:
        return [Sampler(channel) for channel in self.moving]

    @cached_property
    def _fixed_contrast(self) -> np.ndarray:
        return self._contrast(self.fixed)

    def _contrast(self, features: np.ndarray) -> np.ndarray:
        return np.sqrt(smooth(features * features, 1.5 * self.voxel / self.spacing) + 0.02)
