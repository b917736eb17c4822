"""The torso and its lungs in a CT or MR image, without couch or air.

Intensities are normalised to 0 in air and 1 in soft tissue, and thresholded. An opening in each slice removes the
couch; a closing and a filling give the torso; its large dark parts are the lungs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from LungParcellationLib.methods.view import in_view
from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.masks import IN_SLICE, convex_hull
from OrganMotionLib.methods.parallel import map_threads
from OrganMotionLib.methods.registration import smooth

USUAL_VOXEL_MM = 4.0
LEAST_VOXELS_ALONG = 64  # a small view gets smaller voxels
MOST_VOXELS = 4_000_000
AIR_HU = -1024  # scanners pad the corners with less
HISTOGRAM_VOXELS = 100_000  # about so many are enough for percentiles
RANGE_PERCENTILES = (2, 99.5)  # air, and the brightest tissue without metal
# Where in that range the search for soft tissue starts. In MR, fat is far brighter than it; in a cone beam, a low
# start would settle on the haze.
MR_TISSUE_START = 0.3
X_RAY_TISSUE_START = 0.8
TISSUE_ITERATIONS = 5
TISSUE_SHARE = 0.4  # of the way from air to the usual tissue
WALL_SHARE = 0.27  # lower, since MR shows muscle dark
X_RAY_WALL_SHARE = 0.55  # above the haze of a cone beam, which would join the couch to the back
THINNEST_MM = 10  # couch shells, blankets and leads are thinner
WIDEST_GAP_MM = 14  # in a body wall, where MR shows ribs and muscle dark
MARGIN_MM = 16  # around the torso, for the skin to move into
NOISE_VOXELS = 0.5  # SD of the Gaussian before thresholding
OUTLINE_VOXELS = 0.8  # SD of the Gaussian that joins the slices' outlines
FEWEST_TORSO_VOXELS = 100
ENCLOSED_SHARE = 0.6  # of a dark part that lies within the hull, for it to be in the body
COUCH_OVERHANG = 0.25  # of the body's width, by which a couch is wider than the back that rests on it
SMALLER_LUNG_SHARE = 0.15  # of the larger; what is smaller still is gas
LEAST_LUNG_SHARE = 0.02  # of the torso
NEAR_SKIN_SHARE = 0.25  # of a voxel that is torso, for a point beside it to count as inside
# A voxel counts as air in full below 0.25 of soft tissue, and not at all above 0.75.
AIR_RAMP_END = 0.75
AIR_RAMP_WIDTH = 0.5
EXHALE_TIE = 0.08  # of the air that a breath draws in: the lungs rest this long at end-exhale
BASAL_SHARE = 0.25  # of the air, from below: what the diaphragm displaces
AROUND = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])


@dataclass(frozen=True, eq=False)
class Body:
    """An image and its masks, all (k, j, i) on an upright grid. `seen` is the field of view."""

    grid: Grid
    image: np.ndarray
    torso: np.ndarray
    lungs: np.ndarray
    seen: np.ndarray

    @property
    def has_lungs(self) -> bool:
        return bool(self.lungs.sum() > LEAST_LUNG_SHARE * self.torso.sum())

    def centre(self, mask: np.ndarray) -> np.ndarray:
        """(3,): the centroid of a mask (k, j, i)."""
        return self.grid.points_at(np.argwhere(mask).mean(0))

    def voxel_numbers(self, within: np.ndarray) -> np.ndarray:
        """(k, j, i): for each voxel, the nearest one `within` a part of the torso, as its index among the torso's."""
        return (np.cumsum(self.torso).reshape(self.torso.shape) - 1)[nearest_within(within)]


def analysis_grid(volume: Volume, voxel: float | None = None) -> Grid:
    low, high = volume.grid.bounds
    voxel = voxel or max(min(USUAL_VOXEL_MM, (high - low).max() / LEAST_VOXELS_ALONG), volume.grid.voxel_mm)
    return Grid.within(low, high, max(voxel, (np.prod(high - low) / MOST_VOXELS) ** (1 / 3)))


def tissue_share(image: np.ndarray, is_x_ray: bool = False) -> np.ndarray:
    """An image (k, j, i) in any unit, scaled to 0 in air and 1 in the median tissue."""
    values = np.maximum(image.ravel()[:: image.size // HISTOGRAM_VOXELS * 2 + 1], AIR_HU)
    air, bright = np.percentile(values, RANGE_PERCENTILES)
    if bright <= air:
        return np.zeros_like(image)
    tissue = air + (X_RAY_TISSUE_START if is_x_ray else MR_TISSUE_START) * (bright - air)
    for __ in range(TISSUE_ITERATIONS):
        tissue = np.median(values[values > air + TISSUE_SHARE * (tissue - air)])
    return ((np.maximum(image, AIR_HU) - air) / (tissue - air)).astype(np.float32)


def floored_at_air(volume: Volume) -> Volume:
    return Volume(np.maximum(volume.values, np.int16(AIR_HU)), volume.ijk_to_ras)


def find_body(volume: Volume, voxel: float | None = None, progress: Progress = SILENT) -> Body:
    grid = analysis_grid(volume, voxel)
    step = grid.voxel_mm
    image = np.maximum(volume.on(grid).values, AIR_HU)
    progress(0.15)
    seen = in_view(volume, grid)
    progress(0.3)
    is_padding = volume.grid.holds(grid.points()) & ~seen
    is_x_ray = is_padding.any() or image.min() < 0  # MR has neither
    share = smooth(tissue_share(image, is_x_ray), (NOISE_VOXELS,) * 3)
    tissue = (share > (X_RAY_WALL_SHARE if is_x_ray else WALL_SHARE)) & ~is_padding
    solid = _without_couch(_in_slices(tissue, cv2.MORPH_OPEN, THINNEST_MM / step))
    if (core := _largest_part(solid & seen)).sum() < FEWEST_TORSO_VOXELS:
        raise InputError(_("No torso was found in an image. Choose a CT or MR scan of the chest or abdomen."))
    # Thin stretches of the body wall went with the couch. Those that lie between its thick ones come back.
    wall = core | (tissue & _hulls(core))
    progress(0.6)
    torso = _filled(_in_slices(wall, cv2.MORPH_CLOSE, WIDEST_GAP_MM / step))
    torso = _largest_part(_filled(smooth(torso, (OUTLINE_VOXELS,) * 3) > 0.5) & seen)
    progress(0.8)
    lungs = _large_parts(ndimage.binary_opening(torso & (share < TISSUE_SHARE)), SMALLER_LUNG_SHARE)
    lungs = _in_slices(lungs, cv2.MORPH_CLOSE, WIDEST_GAP_MM / step) & torso  # with their vessels
    margin = round(MARGIN_MM / step)
    box = tuple(
        slice(max(part.start - margin, 0), min(part.stop + margin, count))
        for part, count in zip(ndimage.find_objects(torso.view(np.uint8))[0], grid.shape, strict=True)
    )
    return Body(grid.cropped(box), image[box], torso[box], lungs[box], seen[box])


def find_exhale(gates: Sequence[Volume], progress: Progress = SILENT) -> int:
    """Of the gates with about the least air within the torso, the one with the least at the diaphragm."""
    body = find_body(gates[0], progress=progress.part(0, 0.3))
    depth = max(round(MARGIN_MM / body.grid.voxel_mm), 2)  # or the air in front of a sinking belly would count
    inner = ndimage.binary_erosion(body.torso, IN_SLICE, iterations=depth, border_value=1)

    def air_by_slice(gate: Volume) -> np.ndarray:
        share = tissue_share(gate.on(body.grid).values)
        return (np.clip((AIR_RAMP_END - share) / AIR_RAMP_WIDTH, 0, 1) * inner).sum((1, 2), dtype=float)

    profiles = np.array(map_threads(air_by_slice, gates, progress.part(0.3, 1)))
    air = profiles.sum(1)
    below = np.cumsum(profiles.mean(0))
    basal_air = profiles[:, below <= BASAL_SHARE * below[-1]].sum(1)
    is_emptiest = air <= air.min() + EXHALE_TIE * np.ptp(air)
    return int(np.argmin(np.where(is_emptiest, basal_air, np.inf)))


def solid_part(volume: Volume) -> Volume:
    """A mask of where a registration is judged: the torso, or the whole of an image that shows none."""
    try:
        body = find_body(volume)
    except InputError:
        return Volume(np.ones_like(volume.values, bool), volume.ijk_to_ras)
    around = tuple(slice(-1, count + 1) for count in body.grid.shape)
    return Volume(np.pad(body.torso, 1), body.grid.cropped(around).ijk_to_ras)


def check_inside(body: Body, points: np.ndarray, what: str = _("Lesion")) -> None:
    """points: (n, 3). A marker on the skin counts as inside."""
    near = points[:, None] + body.grid.voxel_mm * AROUND
    inside = body.grid.holds(points) & (body.grid.sample(body.torso, near).max(1) > NEAR_SKIN_SHARE)
    if not inside.all():
        raise InputError(
            _("{what} {number} lies outside the torso. Place it on the patient's image.").format(
                what=what, number=inside.argmin() + 1
            )
        )


def nearest_within(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each voxel of a mask (k, j, i), the index of the nearest one that is set."""
    return tuple(ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True))


def _in_slices(mask: np.ndarray, operation: int, diameter: float) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(2 * round((diameter - 1) / 2) + 1, 3),) * 2)
    edge = {"borderType": cv2.BORDER_REPLICATE}
    return np.array([cv2.morphologyEx(plane.view(np.uint8), operation, disc, **edge) for plane in mask], bool)


def _without_couch(mask: np.ndarray) -> np.ndarray:
    """From the back forwards a body only widens. A solid couch shows as a wide part behind a waist."""
    widths = np.median(mask.sum(2), 0)
    behind = widths[: int(np.searchsorted(np.cumsum(widths), widths.sum() / 3))]
    if not len(behind):
        return mask
    narrowing = np.maximum.accumulate(behind) - behind
    waist = int(narrowing.argmax())
    extent = np.median(_hulls(mask[:, waist : waist + 1]).sum(2))  # lungs narrow the tissue, but not the outline
    if behind[: waist + 1].max() - extent > COUCH_OVERHANG * widths.max():
        mask[:, :waist] = False
    return mask


def _hulls(mask: np.ndarray) -> np.ndarray:
    return np.array([convex_hull(plane) for plane in mask])


def _filled(wall: np.ndarray) -> np.ndarray:
    """With the dark parts that lie mostly within each slice's hull: lungs, even where the view cuts them open."""
    parts, count = ndimage.label(~wall, IN_SLICE)
    sizes = np.bincount(parts.ravel(), minlength=count + 1)
    enclosed = np.bincount(parts[_hulls(wall)], minlength=count + 1)
    return wall | (enclosed > ENCLOSED_SHARE * sizes)[parts]


def _large_parts(mask: np.ndarray, share_of_largest: float) -> np.ndarray:
    parts = ndimage.label(mask)[0]
    sizes = np.bincount(parts[mask], minlength=1)
    return mask & (sizes >= share_of_largest * sizes.max())[parts]


def _largest_part(mask: np.ndarray) -> np.ndarray:
    return _large_parts(mask, 1)
