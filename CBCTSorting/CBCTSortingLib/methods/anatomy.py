"""Whether the patient lies as the scan is read: the spine is behind the lungs, and the lungs above what moves them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from CBCTSortingLib.methods.calibration import TISSUE
from CBCTSortingLib.methods.signal import LEAST_QUALITY, Signal
from OrganMotionLib.methods.geometry import Volume

LUNG_CM2 = 40  # in the slice where they are largest; gas in the gut and the sinuses are smaller
BONE = (1.08, 1.6)  # of the soft tissue: the upper limit keeps metal from counting for more
SPINE_MM = 10  # sigma
LEAST_SPINE = 0.04  # of the soft tissue, by which it stands out along the whole scan
SPINE_DEPTH_MM = 28  # under the skin. Shallower is the sternum, in a field of view that misses the spine
CLEAR_MM = 20
CLEAR_STEP, CLEAR_STEP_IF_FAINT = 0.3, 0.65


@dataclass(frozen=True)
class Anatomy:
    """In the axes that the scan was read in. What it does not show is None."""

    spine_behind_mm: float | None = None  # the body's centre
    is_sideways: bool = False
    lungs_above: float | None = None  # 1 if all moving edges have their light side towards the head, -1 if none has

    @property
    def is_turned_over(self) -> bool:
        return self.spine_behind_mm is not None and self.spine_behind_mm < 0

    @property
    def is_end_for_end(self) -> bool:
        return self.lungs_above is not None and self.lungs_above < 0

    @property
    def agrees(self) -> bool:
        return not (self.is_sideways or self.is_turned_over or self.is_end_for_end)

    def position(self, read_as: str) -> str:
        is_head_first = (read_as[0] == "H") != self.is_end_for_end
        is_supine = (read_as[2] == "S") != self.is_turned_over
        return ("HF" if is_head_first else "FF") + ("S" if is_supine else "P")


def find_spine(survey: Volume) -> Anatomy:
    """In a chest, the spine is the largest bone that runs through every slice. survey: in units of water."""
    grid, seen = survey.grid, np.isfinite(survey.values)
    tissue = survey.values > TISSUE
    body = np.array(
        [
            ndimage.binary_fill_holes(plane | (_rim(inside) & ndimage.binary_dilation(plane, iterations=12)))
            for plane, inside in zip(tissue, seen, strict=True)
        ]
    )
    lungs = ndimage.binary_opening(body & seen & ~tissue, np.ones((1, 3, 3), bool))
    if lungs.sum((1, 2)).max() * grid.voxel_mm**2 < 100 * LUNG_CM2 or not tissue.any():
        return Anatomy()
    relative = np.nan_to_num(survey.values) / np.median(survey.values[tissue])
    bone = (np.clip(relative, *BONE) - BONE[0]) * ndimage.binary_erosion(seen, np.ones((1, 5, 5), bool))
    along = ndimage.gaussian_filter(np.median(bone[seen.any((1, 2))], 0), SPINE_MM / grid.voxel_mm)
    if along.max() < LEAST_SPINE:
        return Anatomy()
    spine = np.array(np.unravel_index(along.argmax(), along.shape))
    air = np.sum(seen & ~body, 0) > np.sum(seen, 0) / 2
    if air.any() and np.linalg.norm(np.argwhere(air) - spine, axis=1).min() * grid.voxel_mm < SPINE_DEPTH_MM:
        return Anatomy()
    places = np.argwhere(body.any(0))
    front, right = (spine - np.argwhere(body)[:, 1:].mean(0)) * grid.voxel_mm
    depth, width = places.std(0)
    is_sideways = bool(depth > 1.15 * width and abs(right) > max(CLEAR_MM, 2 * abs(front)))
    return Anatomy(float(-front) if abs(front) > CLEAR_MM and not is_sideways else None, is_sideways)


def _rim(seen: np.ndarray) -> np.ndarray:
    """The field of view's edge, which closes a lung that it cuts."""
    return seen & ~ndimage.binary_erosion(seen)


def lungs_above(signal: Signal | None) -> float | None:
    if signal is None:
        return None
    least = CLEAR_STEP if signal.quality >= LEAST_QUALITY else CLEAR_STEP_IF_FAINT
    return signal.lungs_above if abs(signal.lungs_above) >= least else None
