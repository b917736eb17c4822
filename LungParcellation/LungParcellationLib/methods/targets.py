"""Points and segments followed through the gates. Every task takes a lesion's path from here.

A path is the displacement at a point, or its mean over a segment. Its confidence is a Gaussian-weighted correlation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungParcellationLib.figures import LEAST_CONFIDENCE
from LungParcellationLib.methods.body import check_inside, floored_at_air
from LungParcellationLib.methods.images import Box, box_around, corners, cropped, on_one_grid
from LungParcellationLib.methods.motion import Motion
from LungParcellationLib.methods.nodules import attached_nodule, fit_rigidly
from LungParcellationLib.options import RegistrationOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.parallel import map_threads
from OrganMotionLib.methods.registration import register, smooth
from OrganMotionLib.methods.registration.cycle import smooth_in_time
from OrganMotionLib.methods.trajectory import Trajectory

CONTEXT_MM = 24.0  # of anatomy around a target, which is registered with it
CLOSE_VOXEL_MM = 1.5  # the finest at which that is done
CLOSE_VOXELS = 150_000
WORTH_REPEATING = 0.8  # times the voxel at which the whole body was registered; a larger one would show no more
MOST_POINTS = 20_000  # of a segment, for its mean displacement
WINDOW_CUT_OFF = 0.02  # of the Gaussian's peak
LEAST_VARIANCE = 1e-12  # for a flat image
WINDOW_MM = 6.0  # the Gaussian within which a target is compared between the gates
POINT_RESIDUAL_RATIO = 0.5  # for a point to be taken for a rigid tumour; vessels and ordinary pleura leave more


@dataclass(frozen=True, eq=False)
class Target:
    """A point, or a segment with its centroid. `mask` is boolean, on any grid."""

    name: str
    centre: np.ndarray
    mask: Volume | None = None

    @classmethod
    def segment(cls, name: str, mask: Volume) -> "Target":
        box = ndimage.find_objects(mask.values.view(np.uint8))[0]
        own = cropped(mask, box)
        return cls(name, own.grid.points_at(np.argwhere(own.values).mean(0)), own)

    @property
    def points(self) -> np.ndarray:
        """(n, 3): its centre, or the centres of a sample of its voxels."""
        if self.mask is None:
            return self.centre[None]
        places = np.argwhere(self.mask.values)
        return self.mask.grid.points_at(places[:: len(places) // MOST_POINTS * 2 + 1].T.astype(float))

    @property
    def outline(self) -> np.ndarray:
        """(n, 3): points whose box holds it."""
        return self.centre[None] if self.mask is None else corners(self.mask.grid)


@dataclass(frozen=True, eq=False)
class Followed:
    """`shifts` is (gate, k, j, i, 3) on `grid`, around the target: mm from its gate to each, in the scan's order."""

    target: Target
    grid: Grid
    shifts: np.ndarray
    path: Trajectory
    edge_difference_mm: float | None = None  # from a rigid fit of a point's edge, if that fits only a little better


def follow(
    gates: Sequence[Volume],
    motion: Motion,
    targets: Sequence[Target],
    given_on: int,
    options: RegistrationOptions,
    progress: Progress = SILENT,
) -> list[Followed]:
    """Along the whole body's motion, which is then corrected around each target where the scan shows more."""
    gates = on_one_grid(gates, gates[given_on].grid)
    centres = np.array([target.centre for target in targets]).reshape(-1, 3)
    if len(centres):
        check_inside(motion.body, motion.to_exhale(centres, given_on), _("Target"))
    parts = progress.parts(len(targets))
    return [_follow(gates, motion, each, given_on, options, part) for each, part in zip(targets, parts, strict=True)]


def lesion_paths(
    gates: Sequence[Volume], motion: Motion, lesions: np.ndarray, options: RegistrationOptions, progress: Progress
) -> list[Trajectory]:
    """Of points (n, 3) at end-exhale."""
    check_inside(motion.body, lesions)
    targets = [Target(str(number), lesion) for number, lesion in enumerate(lesions, 1)]
    return [each.path for each in follow(gates, motion, targets, motion.exhale_gate, options, progress)]


def shifts_along(paths: Sequence[Trajectory], exhale_gate: int) -> np.ndarray:
    """(gate, lesion, 3): mm from end-exhale, starting there."""
    for path in paths:
        if not path.found.all():
            raise InputError(
                _("Lesion {target} leaves the scan's view as it moves. Use a scan that holds it.").format(
                    target=path.target
                )
            )
    positions = np.roll(np.array([path.positions for path in paths]).swapaxes(0, 1), -exhale_gate, 0)
    return positions - positions[0]


def _follow(
    gates: Sequence[Volume],
    motion: Motion,
    target: Target,
    given_on: int,
    options: RegistrationOptions,
    progress: Progress,
) -> Followed:
    box = box_around(gates[given_on].grid, target.outline, CONTEXT_MM)
    native = gates[given_on].grid.cropped(box)
    voxel = max(CLOSE_VOXEL_MM, float(np.prod(native.extent) / CLOSE_VOXELS) ** (1 / 3))
    grid = native.with_voxel(np.maximum(native.spacing, voxel))
    shifts = motion.in_scan_order(motion.at(motion.to_exhale(grid.points(), given_on)))
    shifts -= shifts[given_on].copy()
    confidence = _confidence(gates, target, grid, shifts, given_on)
    if grid.voxel_mm < WORTH_REPEATING * motion.compared_mm:
        travelled = np.array([grid.sample(each, target.points).mean(0) for each in shifts])
        close = _close_up(gates, box, grid, travelled, given_on, options, progress)
        close_confidence = _confidence(gates, target, grid, close, given_on)
        if np.delete(close_confidence - np.maximum(confidence, LEAST_CONFIDENCE), given_on).mean() > 0:
            shifts = close
            confidence = close_confidence
    travelled = np.array([grid.sample(each, target.points).mean(0) for each in shifts])
    edge_difference_mm = None
    nodule = attached_nodule(gates[given_on], target.outline, target.mask)
    if nodule and (rigid := fit_rigidly(gates, nodule, given_on, grid, shifts)):
        if target.mask is not None or rigid.residual_ratio < POINT_RESIDUAL_RATIO:
            travelled = rigid.shifts
            shifts[...] = rigid.shifts[:, None, None, None]
        else:
            edge_difference_mm = float(np.linalg.norm(rigid.shifts - travelled, axis=1).max())
    positions = target.centre + travelled
    is_seen = gates[given_on].grid.holds(positions)
    path = Trajectory(target.name, np.where(is_seen[:, None], positions, np.nan), confidence * is_seen)
    return Followed(target, grid, shifts, path, edge_difference_mm)


def _close_up(
    gates: Sequence[Volume],
    box: Box,
    grid: Grid,
    travelled: np.ndarray,
    given_on: int,
    options: RegistrationOptions,
    progress: Progress,
) -> np.ndarray:
    """Registers a box that travels with the target. It moves by whole voxels, so that no gate is blurred.

    The whole body is compared in larger voxels, in which a tumour shares its motion with the chest wall beside it.
    """
    scan = gates[given_on].grid
    steps = np.rint(scan.places(travelled) - scan.places(np.zeros((1, 3)))).astype(int).T
    parts = progress.side_by_side([1] * len(gates))

    def view(gate: int) -> Volume:
        indices = [np.arange(part.start, part.stop) + step for part, step in zip(box, steps[gate], strict=True)]
        values = gates[gate].values[np.ix_(*map(np.clip, indices, (0, 0, 0), np.subtract(scan.shape, 1)))]
        return floored_at_air(Volume(values, scan.cropped(box).ijk_to_ras)).resized(grid.shape)

    def shifts_to(gate: int) -> np.ndarray:
        moving = view(gate)
        by_voxels = scan.points_at(steps[gate].astype(float)) - scan.points_at(np.zeros(3))
        rest = np.zeros((*grid.shape, 3), np.float32)
        if gate != given_on and np.ptp(fixed.values) and np.ptp(moving.values):
            rest = register(
                fixed, moving, method=options.method, smoothness=options.smoothness, progress=parts[gate]
            ).values
        return (rest + by_voxels).astype(np.float32)

    fixed = view(given_on)
    shifts = np.roll(map_threads(shifts_to, range(len(gates))), -given_on, 0)
    shifts[1:] = smooth_in_time(shifts[1:])
    return np.roll(shifts, given_on, 0)


def _confidence(gates: Sequence[Volume], target: Target, grid: Grid, shifts: np.ndarray, given_on: int) -> np.ndarray:
    """(gate,): the correlation, around the target, between its own gate and each one carried back to it."""
    places = np.clip(np.rint(grid.places(target.points)).astype(int).T, 0, np.subtract(grid.shape, 1))
    occupied = np.zeros(grid.shape, np.float32)
    occupied[tuple(places.T)] = 1
    window = smooth(occupied, np.maximum(WINDOW_MM / grid.array_spacing, 1))
    is_near = window > WINDOW_CUT_OFF * window.max()
    read = []
    for gate, own in zip(gates, shifts, strict=True):
        there = grid.points()[is_near] + own[is_near]
        read.append(cropped(gate, box_around(gate.grid, there, 0)).at(there))
    covariance = np.cov(read, aweights=window[is_near])
    scales = np.sqrt(np.diag(covariance) * covariance[given_on, given_on])
    return np.clip(covariance[given_on] / np.maximum(scales, LEAST_VARIANCE), 0, 1)
