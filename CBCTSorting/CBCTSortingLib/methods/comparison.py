"""The measures by which Sabah and Dhou (2025) compare two volumes: an edge's profile, and

    MSE = mean of (reference - volume)²,    PSNR = 10 log10(peak² / MSE)

The mean is over the voxels that both have, and the peak is the reference's range.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from CBCTSortingLib.methods.constants import RANGE_PERCENTILES
from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.methods.geometry import KJI, Grid, Volume
from OrganMotionLib.methods.masks import holes_filled

PROFILE_MM = 30  # to either side of the edge
PROFILE_POINTS = 201
WALL_MM = 20  # under the skin, left out of the search for the largest change
SEARCH_VOXELS = 96  # along the longest side, at least: that search skips the others
SEARCH_SIGMA = (1, 2, 2)  # of those voxels, along k, j and i


def _along(volume: Volume, points: np.ndarray) -> np.ndarray:
    """(n,): the values at points, (n, 3) in RAS mm. NaN outside the volume."""
    return ndimage.map_coordinates(volume.values, volume.grid.places(points), float, order=1, cval=np.nan)


def _on(volume: Volume, grid: Grid) -> np.ndarray:
    """(k, j, i) on `grid`, with no smoothing, which would change the measure. NaN outside the volume."""
    if volume.grid.equals(grid):
        return volume.values.astype(np.float32)
    matrix = (np.linalg.inv(volume.ijk_to_ras) @ grid.ijk_to_ras)[np.ix_([*KJI, 3], [*KJI, 3])]
    return ndimage.affine_transform(volume.values, matrix, 0, grid.shape, np.float32, order=1, cval=np.nan)


@dataclass(frozen=True)
class Comparison:
    mse: float
    psnr_db: float | None  # None for equal volumes
    line: np.ndarray  # (2, 3): the profile's ends, in RAS mm
    profile: dict[str, np.ndarray]  # (points,) each


def compare(volume: Volume, reference: Volume, line: np.ndarray | None = None) -> Comparison:
    """line: (2, 3) in RAS mm. Without one, the profile runs along the body where the volumes differ most."""
    difference = _on(reference, volume.grid) - volume.values
    if not (shared := np.isfinite(difference)).any():
        raise InputError(_("The two volumes do not overlap. Choose volumes of one patient, in one frame of reference."))
    mse = float(np.mean(np.square(difference[shared], dtype=float)))
    peak = np.ptp(reference.values[np.isfinite(reference.values)].astype(float))
    if line is None:
        centre = most_changed(np.where(shared, difference, 0), volume)
        line = centre + np.outer([1, -1], [0, 0, PROFILE_MM])
    fraction = np.linspace(0, 1, PROFILE_POINTS)
    points = line[0] + np.outer(fraction, line[1] - line[0])
    profile = {
        "distance_mm": fraction * np.linalg.norm(line[1] - line[0]),
        "volume": _along(volume, points),
        "reference": _along(reference, points),
    }
    if not (inside := np.isfinite(profile["volume"] + profile["reference"])).any():
        raise InputError(_("The line lies outside the volumes. Draw it across an edge that both show."))
    psnr = float(10 * np.log10(peak**2 / mse)) if mse and peak else None
    return Comparison(mse, psnr, line, {name: values[inside] for name, values in profile.items()})


def most_changed(difference: np.ndarray, anatomy: Volume) -> np.ndarray:
    """(3,) in RAS mm: where in the body a difference, (k, j, i), is largest. Outside it, streaks can differ more."""
    stride = max(1, max(difference.shape) // SEARCH_VOXELS)
    strided = (slice(None, None, stride),) * 3
    change = np.abs(ndimage.gaussian_filter(difference[strided], SEARCH_SIGMA, mode="constant"))
    if (inside := _inside_body(anatomy.values[strided], stride * anatomy.grid.voxel_mm)).any():
        change *= inside
    return anatomy.grid.points_at(stride * np.array(np.unravel_index(change.argmax(), change.shape), float))


def _inside_body(values: np.ndarray, voxel_mm: float) -> np.ndarray:
    """(k, j, i): tissue and what it encloses in each slice, less the wall. Values may be in any unit."""
    values = ndimage.gaussian_filter(np.nan_to_num(values).astype(np.float32), 1)
    air, tissue = np.percentile(values, RANGE_PERCENTILES)
    body = holes_filled(values > (air + tissue) / 2)
    return ndimage.binary_erosion(body, iterations=max(1, round(WALL_MM / voxel_mm)))
