"""Whether the patient lies as the scan is read.

Supine or prone: the spine, the largest bone that runs through every slice, lies behind the body's centroid.
Head or feet first: the edges that move, as the diaphragm does, have lung on the side of the head (signal.py).
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from CBCTSortingLib.methods.calibration import TISSUE
from CBCTSortingLib.methods.signal import LEAST_QUALITY, Signal
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.masks import holes_filled

LUNG_CM2 = 40  # in the slice where they are largest; gas in the gut and the sinuses are smaller
BONE_RANGE = (1.08, 1.6)  # of the soft tissue: the upper limit keeps metal from counting for more
SPINE_SIGMA_MM = 10
LEAST_SPINE_CONTRAST = 0.04  # of the soft tissue, along the whole scan
SPINE_DEPTH_MM = 28  # under the skin. Shallower is the sternum, in a field of view that misses the spine
RIM_VOXELS = 12  # of the field of view's edge, from tissue on, that count as closing a lung
LEAST_SPINE_OFFSET_MM = 20  # from the centroid; a nearer spine decides nothing
SIDEWAYS_ASPECT = 1.15  # a chest that is so much deeper than wide may lie on its side
LEAST_POLARITY = 0.3  # of Signal.lungs_above, to decide between head and feet
LEAST_POLARITY_IF_FAINT = 0.65


@dataclass(frozen=True)
class Anatomy:
    """In the axes that the scan was read in. What it does not show is None."""

    spine_behind_mm: float | None = None  # from the body's centroid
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
    """Only a chest tells where the spine should be. survey: μ/μ_water, and NaN outside the field of view."""
    grid = survey.grid
    body = _body(survey.values)
    lungs = ndimage.binary_opening(body & (survey.values <= TISSUE), np.ones((1, 3, 3), bool))
    is_chest = lungs.sum((1, 2)).max() * grid.voxel_mm**2 >= 100 * LUNG_CM2
    spine = spine_column(survey) if is_chest else None
    if spine is None:
        return Anatomy()
    front, right = (spine - np.argwhere(body)[:, 1:].mean(0)) * grid.voxel_mm
    depth, width = np.argwhere(body.any(0)).std(0)
    is_sideways = bool(depth > SIDEWAYS_ASPECT * width and abs(right) > max(LEAST_SPINE_OFFSET_MM, 2 * abs(front)))
    is_decisive = abs(front) > LEAST_SPINE_OFFSET_MM and not is_sideways
    return Anatomy(float(-front) if is_decisive else None, is_sideways)


def spine_column(volume: Volume) -> np.ndarray | None:
    """(j, i) of the largest bone that runs through every slice, if there is one.

    volume: μ/μ_water, and NaN outside the field of view.
    """
    values = volume.values
    voxel_mm = volume.grid.voxel_mm
    seen = np.isfinite(values)
    tissue = values > TISSUE
    if not tissue.any():
        return None
    relative = np.nan_to_num(values) / np.median(values[tissue])
    clear_of_rim = ndimage.binary_erosion(seen, np.ones((1, 5, 5), bool))
    bone = (np.clip(relative, *BONE_RANGE) - BONE_RANGE[0]) * clear_of_rim
    contrast = ndimage.gaussian_filter(np.median(bone[seen.any((1, 2))], 0), SPINE_SIGMA_MM / voxel_mm)
    if contrast.max() < LEAST_SPINE_CONTRAST:
        return None
    spine = np.array(np.unravel_index(contrast.argmax(), contrast.shape))
    air = np.sum(seen & ~_body(values), 0) > np.sum(seen, 0) / 2
    is_sternum = air.any() and np.linalg.norm(np.argwhere(air) - spine, axis=1).min() * voxel_mm < SPINE_DEPTH_MM
    return None if is_sternum else spine


def _body(values: np.ndarray) -> np.ndarray:
    """(k, j, i): tissue, and what it encloses in each slice."""
    closed = (
        plane | (_rim(seen) & ndimage.binary_dilation(plane, iterations=RIM_VOXELS))
        for plane, seen in zip(values > TISSUE, np.isfinite(values), strict=True)
    )
    return holes_filled(np.array(list(closed)))


def _rim(seen: np.ndarray) -> np.ndarray:
    """The field of view's edge, which closes a lung that it cuts."""
    return seen & ~ndimage.binary_erosion(seen)


def lungs_above(signal: Signal | None) -> float | None:
    """The signal's own `lungs_above`, or None if that is too near 0 to decide."""
    if signal is None:
        return None
    least = LEAST_POLARITY if signal.quality >= LEAST_QUALITY else LEAST_POLARITY_IF_FAINT
    return signal.lungs_above if abs(signal.lungs_above) >= least else None
