"""Gauss–Newton registration whose smoothness gives way where organs slide.

The field lives on nodes a few voxels apart. The images are visited once a step, to sum each node's normal equations;
the many iterations that balance those against smoothness touch only the nodes.
"""

import numpy as np

from OrganMotionLib.job import Progress
from OrganMotionLib.methods.parallel import map_threads
from OrganMotionLib.methods.registration import slips
from OrganMotionLib.methods.registration.level import Estimate, Level, Stage
from OrganMotionLib.methods.registration.sampling import gradient, jacobian, resize, shape_at, smooth

STIFFNESS = 0.12
CLOSE_STIFFENING = 1.5  # once the slips are in place, what is left to resist is noise
ELASTIC_STRAIN = 0.02  # smaller strains are charged by their square, larger ones by their size: total variation
SLIP_STRAIN = 0.2  # and beyond this by their logarithm, so that a slip stays sharp
OUTLIER_RESIDUAL = 0.5
DAMPING = 0.003
STRIDE = 1.2  # summing by node overstates the Hessian, so a step may go further than it says
SOLVER_ITERATIONS = 15
LEAST_JACOBIAN = 0.15
THREADED_VOXELS = 200_000  # on fewer, starting threads costs more than it saves
NODE_VOXELS = 3
WALL_MM = 7.0  # voxels smaller than this show the body wall apart from the organs


def solve(level: Level, estimate: Estimate, stage: Stage, progress: Progress) -> Estimate:
    nodes = shape_at(level.extent, NODE_VOXELS * level.voxel, level.shape)
    field = resize(estimate.field, nodes)
    rivals = estimate.rivals
    is_last = stage.number == stage.count - 1
    if stage.slides and level.voxel < WALL_MM and (not is_last or level.voxel > WALL_MM / 2):
        rivals = rivals or slips.rigid_rivals(level)
        starts = [(field, stage.smoothness, 2), *((resize(each, nodes), 3 * stage.smoothness, 3) for each in rivals)]
        parts = progress.part(0, 0.4).side_by_side([1] * len(starts))
        field, *refined = map_threads(lambda n: refine(level, *starts[n], parts[n]), range(len(starts)))
        rivals = tuple(refined)
        field = slips.choose(level, field, rivals, progress.part(0.4, 0.6))
        progress = progress.part(0.6, 1)
    is_close = stage.number >= max(stage.count - 2, 2)
    field = refine(level, field, stage.smoothness, stage.steps, progress, slides=stage.slides, is_close=is_close)
    return Estimate(unfold(field, level.extent / nodes) if is_last else field, rivals)


def refine(
    level: Level,
    field: np.ndarray,
    smoothness: float,
    steps: int,
    progress: Progress,
    *,
    slides: bool = True,
    is_close: bool = False,
) -> np.ndarray:
    """A better `field`, on the same nodes."""
    nodes = field.shape[1:]
    node_spacing, reach = level.extent / nodes, 2 * level.voxel
    stiffness = STIFFNESS * smoothness / level.voxel * (CLOSE_STIFFENING if is_close else 1)
    for step in range(steps):
        progress(step / steps)
        hessian, data_gradient = np.zeros((3, 3, *nodes), np.float32), np.zeros((3, *nodes), np.float32)
        moved, trust = level.warped(field)
        for fixed, warped in zip(level.fixed, moved, strict=True):
            progress(step / steps)
            # The mean of both gradients reaches further; the moving one's alone ends nearer the optimum.
            image_gradient = gradient(warped if is_close else (warped + fixed) / 2, level.spacing)
            _add_normal_equations(hessian, data_gradient, warped - fixed, image_gradient, trust)
        hessian[range(3), range(3)] += DAMPING / level.voxel**2
        weights = _irls_weights(field, node_spacing, stiffness, slides)
        change = _conjugate_gradients(hessian / STRIDE, weights, -data_gradient - _penalty_gradient(field, weights))
        field = unfold(field + np.clip(change, -reach, reach), node_spacing, rounds=2)
    return field


def _add_normal_equations(
    hessian: np.ndarray, data_gradient: np.ndarray, residual: np.ndarray, image_gradient: np.ndarray, trust: np.ndarray
) -> None:
    """Adds w ∇I ∇Iᵀ, (3, 3, nodes), and w r ∇I, (3, nodes), each averaged around a node. w is the IRLS weight of r."""
    weight = trust / np.sqrt(1 + (residual / OUTLIER_RESIDUAL) ** 2)
    nodes = data_gradient.shape[1:]

    def add_row(row: int) -> None:
        weighted = image_gradient[row] * weight
        data_gradient[row] += resize(weighted * residual, nodes)
        for column in range(row, 3):
            hessian[row, column] += resize(weighted * image_gradient[column], nodes)
            hessian[column, row] = hessian[row, column]

    if residual.size > THREADED_VOXELS:
        map_threads(add_row, range(3))
    else:
        for row in range(3):
            add_row(row)


def _irls_weights(field: np.ndarray, spacing: np.ndarray, stiffness: float, slides: bool) -> list[np.ndarray]:
    """Between neighbours along each axis. Where organs may slide, they weaken as they stretch."""
    weights = []
    for axis, step in enumerate(spacing.tolist()):
        squared = ((np.diff(field, axis=axis + 1) / step) ** 2).sum(0) * slides
        weights.append(stiffness / step**2 / np.sqrt((squared + ELASTIC_STRAIN**2) * (1 + squared / SLIP_STRAIN**2)))
    return weights


def _ends(axis: int) -> tuple[tuple, tuple]:
    after = (slice(None),) * (2 - axis)
    return (..., slice(-1), *after), (..., slice(1, None), *after)


def _penalty_gradient(field: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    force = np.zeros_like(field)
    for axis, weight in enumerate(weights):
        low, high = _ends(axis)
        pull = weight * (field[high] - field[low])
        force[low] -= pull
        force[high] += pull
    return force


def _conjugate_gradients(hessian: np.ndarray, weights: list[np.ndarray], force: np.ndarray) -> np.ndarray:
    """Solves the normal equations, with Jacobi's preconditioner."""
    diagonal = hessian[range(3), range(3)]
    for axis, weight in enumerate(weights):
        for end in _ends(axis):
            diagonal[end] += weight
    change, direction, before = np.zeros_like(force), np.zeros_like(force), 1.0
    for _ in range(SOLVER_ITERATIONS):
        scaled = force / diagonal
        if (size := float(np.vdot(force, scaled))) < 1e-12:
            break
        direction, before = scaled + size / before * direction, size
        response = np.einsum("ab...,b...->a...", hessian, direction) + _penalty_gradient(direction, weights)
        length = size / float(np.vdot(direction, response))
        change += length * direction
        force = force - length * response
    return change


def unfold(field: np.ndarray, spacing: np.ndarray, rounds: int = 20) -> np.ndarray:
    """Smooths the field where it comes near to folding, and only there."""
    for _ in range(rounds):
        if not (squeezed := jacobian(field, spacing) < LEAST_JACOBIAN).any():
            break
        field = field + np.minimum(6 * smooth(squeezed, (0.8,) * 3), 1) * (smooth(field, (0.8,) * 3) - field)
    return field
