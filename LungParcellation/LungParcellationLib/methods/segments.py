"""Segments carried to every gate, and the internal target volume (ITV): their union over the breath.

A segment is the positive part of a smooth level set, which is read through the inverse of each gate's displacement.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungParcellationLib.methods.body import nearest_within
from LungParcellationLib.methods.images import Box, box_around, corners, cropped
from LungParcellationLib.methods.targets import Followed, Target
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.registration import smooth

STAIRCASE_VOXELS = 0.6  # a Gaussian of this width takes the steps out of a segment's surface
ALLOWANCE_MM = 0.8  # by which the volume is widened, for the errors of registration and of whole voxels
MOST_GROWTH = 0.15  # of the volume, by that allowance: it would swell a small tumour by far more
# A segment n voxels across fixes its surface, and its motion, only to about this many voxels over n. From 8 voxels on,
# the allowance above covers that.
COARSENESS_VOXELS = 1.6
MOST_COARSENESS_VOXELS = 0.75
STIFF_MM = 6.0  # the Gaussian within which a segment moves as one
LONGEST_STEP_MM = 2.5  # between two places of the sweep
INVERSE_STEPS = 6
INVERSE_RELAXATION = 0.7  # of each fixed-point step
LEAST_WEIGHT = 1e-9  # far from a segment, a Gaussian holds none of it
SPHERE_VOXELS = 24  # across the sphere around a point
VOLUME_PROBES = 300_000
CLEAR = 0.02  # of the level: keeps each given voxel on its own side of the surface
PADDING = 3  # voxels
CLEAR_SEPARATION = 2.0  # standard deviations between a segment and its rim, at which it outlines something
CLEARLY_BETTER = 1.1  # times the separation in the usual gate
RIM_VOXELS = 2
LEAST_SPREAD = 1e-6  # for a flat image


@dataclass(frozen=True, eq=False)
class Carried:
    """Masks in `box` of the scan's grid: the segment in each gate, and what it sweeps in the breath and the window."""

    name: str
    box: Box
    gates: np.ndarray
    whole_breath: np.ndarray
    in_window: np.ndarray


def sphere(centre: np.ndarray, diameter_mm: float) -> Volume:
    """A mask about a point (3,)."""
    grid = Grid.centred((SPHERE_VOXELS + 1,) * 3, diameter_mm / SPHERE_VOXELS)
    inside = np.linalg.norm(grid.points(), axis=-1) <= diameter_mm / 2
    placement = grid.ijk_to_ras.copy()
    placement[:3, 3] += centre
    return Volume(inside, placement)


def gate_outlined(gates: Sequence[Volume], targets: Sequence[Target], usual: int) -> int:
    """The gate in which the segments stand out from their rims, if they clearly do so more than in the `usual` one."""
    separations = np.zeros(len(gates))
    for mask in (_padded(target.mask) for target in targets if target.mask is not None):
        rim = ndimage.binary_dilation(mask.values, iterations=RIM_VOXELS) & ~mask.values
        points = mask.grid.points()
        own = []
        for gate in gates:
            values = cropped(gate, box_around(gate.grid, corners(mask.grid), 0)).at(points)
            spread = np.sqrt((values[mask.values].var() + values[rim].var()) / 2)
            own.append(abs(values[mask.values].mean() - values[rim].mean()) / max(spread, LEAST_SPREAD))
        if max(own) > CLEAR_SEPARATION:
            separations += own
    return int(separations.argmax()) if separations.max() > CLEARLY_BETTER * separations[usual] else usual


def carry(followed: Followed, mask: Volume, scan: Grid, window: Sequence[int], progress: Progress) -> Carried:
    """`window` lists neighbouring gates. A tumour also passes every place between two of them."""
    radius = np.cbrt(1000 * mask.grid.voxel_ml * mask.values.sum() * 3 / (4 * np.pi))
    level = _level_set(mask, 0)
    growth = min(3 * ALLOWANCE_MM / radius, MOST_GROWTH)
    widened = _level_set(mask, growth)
    offsets = _coarseness_offsets(scan, mask.grid, radius, growth * radius / 3)
    grid = followed.grid
    shifts = _own_shifts(followed, level)
    reach = np.array([shifts.min((0, 1, 2, 3)), shifts.max((0, 1, 2, 3))])
    margin = mask.grid.spacing.max() + ALLOWANCE_MM + np.linalg.norm(offsets, axis=1).max()
    box = box_around(scan, corners(mask.grid)[:, None] + reach, float(margin))
    points = scan.cropped(box).points()

    def holds(surface: Volume, field: np.ndarray) -> np.ndarray:
        origins = points - field.mean((0, 1, 2), dtype=float).astype(np.float32)
        for _ in range(INVERSE_STEPS):
            origins += INVERSE_RELAXATION * (points - origins - grid.sample(field, origins))
        probes = origins[..., None, :] + (offsets if surface is widened else 0)
        values = surface.at(probes, exact=True).max(-1)  # rounding would move the surface's voxels
        return values >= min(values.max(), 0)  # a segment smaller than a voxel still gets one

    count = len(shifts)
    gates = []
    places = []
    passages = []
    for gate, (here, there) in enumerate(zip(shifts, np.roll(shifts, -1, 0), strict=True)):
        progress(gate / count)
        gates.append(holds(level, here))
        places.append(holds(widened, here) | gates[-1])
        moves = int(np.ceil(np.linalg.norm(there - here, axis=-1).mean() / LONGEST_STEP_MM))
        passages.append(np.zeros_like(gates[-1]))
        for share in np.arange(1, moves) / moves:
            progress((gate + share) / count)
            passages[-1] |= holds(widened, here + np.float32(share) * (there - here))
    whole_breath = np.any([*places, *passages], 0)
    in_window = np.any([*(places[gate] for gate in window), *(passages[gate] for gate in window[:-1])], 0)
    return Carried(
        followed.target.name, box, np.array(gates), whole_breath, in_window if len(window) < count else whole_breath
    )


def _coarseness_offsets(scan: Grid, mask: Grid, radius_mm: float, allowed_mm: float) -> np.ndarray:
    """(n, 3), RAS mm: the ellipsoid by which a segment of few voxels is dilated, beyond the `allowed_mm` that it has.

    It has the proportions of a voxel: the scan's, or the segment's if those are larger.
    """
    grid = max(scan, mask, key=lambda each: each.voxel_ml)
    voxels_across = 2 * radius_mm / grid.spacing.max()
    needed = min(COARSENESS_VOXELS / voxels_across, MOST_COARSENESS_VOXELS)
    semi_axes = np.maximum(needed - allowed_mm / grid.spacing, 0)
    neighbours = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    directions = neighbours / np.maximum(np.linalg.norm(neighbours, axis=1, keepdims=True), 1)
    return np.unique(directions * semi_axes @ grid.ijk_to_ras[:3, :3].T, axis=0).astype(np.float32)


def _own_shifts(followed: Followed, level: Volume) -> np.ndarray:
    """The segment's motion, evened out within it and continued beyond it.

    What lies around it may slide past, and must not tear it. And a union over the gates would keep every ripple.
    """
    depth = level.at(followed.grid.points())
    inside = depth >= min(depth.max(), 0)
    sigma = STIFF_MM / followed.grid.array_spacing
    sums = smooth(np.moveaxis(followed.shifts, -1, 1) * inside, sigma)
    means = np.moveaxis(sums / np.maximum(smooth(inside, sigma), LEAST_WEIGHT), 1, -1)
    nearest = nearest_within(inside)
    return np.array([each[nearest] for each in means])


def _padded(mask: Volume) -> Volume:
    box = tuple(slice(-PADDING, count + PADDING) for count in mask.grid.shape)
    return Volume(np.pad(mask.values, PADDING), mask.grid.cropped(box).ijk_to_ras)


def _level_set(mask: Volume, growth: float) -> Volume:
    """Positive within a smooth surface around all the segment's voxels, whose volume is theirs times 1 + `growth`."""
    padded = _padded(mask)
    blurred = smooth(padded.values, (STAIRCASE_VOXELS,) * 3)
    anywhere = np.random.default_rng(0).uniform(-0.5, np.subtract(blurred.shape, 0.5), (VOLUME_PROBES, 3))
    share_inside = padded.values.mean() * (1 + growth)
    probed = padded.grid.sample(blurred, padded.grid.points_at(anywhere.T), exact=True)
    level = blurred - np.quantile(probed, max(1 - share_inside, 0))
    outside = level if growth else np.minimum(level, -CLEAR)
    return Volume(np.where(padded.values, np.maximum(level, CLEAR), outside), padded.ijk_to_ras)
