"""The motion model, fitted to the measured projections, as in SMEIR and in Huang et al. 2024.

    minimise over V0, s and D:  sum over views v of | ramp(p_v - P_v V0(x + sum over n of s_n(v) D_n(x))) |²
                                + TV(V0) + R(D)

p_v is the measured projection, P_v the projector and V0 the reference volume. s are the surrogate signals and D their
displacement fields (motion.py). TV is the total variation and R a smoothness that lets organs slide (regularisers.py).

Each iteration projects the moving volume, and then updates s and D by Gauss-Newton steps and V0 by motion-compensated
FDK of the residuals. Views in one state of breathing form a group, and are warped as one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from CBCTSortingLib.methods.autofocus import small_bodies
from CBCTSortingLib.methods.constants import TINY
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.motion import ChannelSampler, Motion, resampled, whitened
from CBCTSortingLib.methods.motion_mask import MotionMask
from CBCTSortingLib.methods.regularisers import gauss_newton_step, tv_denoised
from CBCTSortingLib.methods.source import Projections
from CBCTSortingLib.methods.stage import SLOW_SIGMA_S, Stage
from CBCTSortingLib.methods.tissue_weights import data_weights_and_stiffness
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Grid
from OrganMotionLib.methods.parallel import map_threads
from OrganMotionLib.methods.registration.sampling import Sampler, displaced, gradient, resize, smooth
from OrganMotionLib.methods.timeline import Timeline

FINE_VOXEL_MM = 4.0  # the coarse fit's voxels are twice the fine fit's
FEWEST_VOXELS_PER_RADIUS = 25  # a small field of view gets smaller voxels
FEWEST_PIXELS_PER_VOXEL = 1.25  # but none finer than the panel resolves
COARSE_ITERATIONS = 8
FINE_ITERATIONS = 9
FAINT_FINE_ITERATIONS = 15  # without strong edges, the fields grow slowly
MASK_ITERATIONS = (1, 4)  # in which the motion mask is made; the second sees a sharper volume

# A still volume can explain most of a moving object by streaks around it. Total variation denies it those.
TV_WEIGHT = 0.025  # μ/μ_water
DESTREAKING_ITERATIONS = 20

# The Hessian is a mean over the views. Views at full inhale weigh several times that, and a whole step overshoots.
STEP_LENGTH = 0.5
MOMENTUM = 0.5
# |s|² at a usual full inhale. A rare, deeper breath is seen from few angles, and at full weight the steps diverge.
USUAL_LEVERAGE = 3
EDGE_SATURATION = 0.08  # μ/μ_water per mm: stronger edges count no more, or the diaphragm would drag the ribs beside it
EDGE_SIGMA = (0.5, 1, 1)  # nodes along k, j and i, over which an edge's strength is averaged

RATE_SIGMA_S = 0.2  # smooths the breathing before it is differentiated
SIGNAL_DAMPING = 0.05  # of the median Hessian of the first signal
SIGNAL_STEP_SIGMAS_S = (0.08, 0.2)  # smooth the steps of the first and the second signal
LARGEST_SIGNAL_STEP = 1  # standard deviations
# The residuals' energy, over that of the motion. A diaphragm leaves under 2. At the apex, the coarse model's errors
# outweigh the motion, and undamped steps would write them into the signals.
FAINT_MOTION_RATIO = 4


@dataclass(frozen=True, eq=False)
class Fit:
    """volume: V0, (k, j, i) on the stage's grid, μ/μ_water."""

    stage: Stage
    motion: Motion
    volume: np.ndarray
    residual_ratio: float  # rᵀWr / JᵀWJ of the first signal, each in the median view

    @property
    def is_faint(self) -> bool:
        """Of a coarse fit: whether the motion is weak beside the model's errors."""
        return self.residual_ratio > FAINT_MOTION_RATIO

    @cached_property
    def small_bodies(self) -> np.ndarray:
        """(k, j, i): the nodules, markers, vessels and ribs of V0."""
        return small_bodies(self.volume)

    def residuals(self, volume: np.ndarray, progress: Progress) -> np.ndarray:
        """(views, columns, rows), mm of water: the measured projections less those of another V0, (k, j, i)."""
        jacobian = _empty_jacobian(self.stage, self.motion)
        return _project(self.stage, self.motion, volume, self.motion.groups(), jacobian, True, progress)[0]

    def unexplained(self, tv_weight: float, progress: Progress) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """V0 denoised further, (k, j, i); its residuals, (views, columns, rows); and their motion-compensated FDK."""
        stage = self.stage
        motion = self.motion
        groups = motion.groups()
        denoised = np.maximum(tv_denoised(self.volume, tv_weight, DESTREAKING_ITERATIONS, progress.part(0, 0.1)), 0)
        jacobian = _empty_jacobian(stage, motion)
        residuals, gradients = _project(stage, motion, denoised, groups, jacobian, True, progress.part(0.1, 0.6))
        _, correction = _back_project(stage, motion, residuals, groups, gradients, progress.part(0.6, 1))
        return denoised, residuals, correction


def coarse_fit(source: Projections, breathing: np.ndarray, timeline: Timeline, progress: Progress) -> Fit:
    """Enough for the signal. breathing: (views,), in any unit. It starts the first signal, and its rate the second."""
    assert source.geometry
    stage, still = Stage.first(source, 2 * _fine_spacing(source.geometry), timeline, progress.part(0, 0.25))
    rate = np.gradient(timeline.smooth(breathing, RATE_SIGMA_S))
    signals, _ = whitened(np.column_stack([breathing, rate]))
    nodes = _nodes(stage.grid)
    motion = Motion(signals, np.zeros((2, 3, *nodes.shape), np.float32), nodes)
    volume = np.maximum(tv_denoised(still, TV_WEIGHT), 0)
    fit = _optimised(stage, motion, volume, COARSE_ITERATIONS, progress.part(0.25, 0.9))
    if fit.is_faint:
        fit = _optimised(stage, motion, volume, COARSE_ITERATIONS, progress.part(0.9, 1), is_faint=True)
    return fit


def fine_fit(source: Projections, coarse: Fit, progress: Progress) -> Fit:
    """The coarse fit, continued on voxels of half the size."""
    assert source.geometry
    stage = coarse.stage.finer(source, _fine_spacing(source.geometry), progress.part(0, 0.08))
    volume = resampled(coarse.volume, coarse.stage.grid, stage.grid) * stage.projector.support
    motion = coarse.motion.on(_nodes(stage.grid))
    iterations = FAINT_FINE_ITERATIONS if coarse.is_faint else FINE_ITERATIONS
    return _optimised(stage, motion, volume, iterations, progress.part(0.08, 1), is_fine=True)


def _fine_spacing(geometry: Geometry) -> float:
    wanted = min(FINE_VOXEL_MM, geometry.radius / FEWEST_VOXELS_PER_RADIUS)
    return max(wanted, FEWEST_PIXELS_PER_VOXEL * geometry.pixel_at_isocentre)


def _nodes(grid: Grid) -> Grid:
    """The fields' grid. Organs slide across single voxels, but motion changes slowly along the body."""
    return grid.resized((max(2, grid.shape[0] // 2), *grid.shape[1:]))


def _empty_jacobian(stage: Stage, motion: Motion) -> np.ndarray:
    return np.empty((len(motion.fields), *stage.images.shape), np.float32)


def _optimised(
    stage: Stage,
    motion: Motion,
    volume: np.ndarray,
    iterations: int,
    progress: Progress,
    is_fine: bool = False,
    is_faint: bool = False,
) -> Fit:
    """The first iteration only sharpens the volume. The fields join in at the second, and the signals at the third."""
    field_step = np.zeros_like(motion.fields)
    jacobian = _empty_jacobian(stage, motion)
    for iteration, part in enumerate(progress.parts(iterations)):
        groups = motion.groups()
        renew_jacobian = iteration % 2 == 0
        residuals, gradients = _project(stage, motion, volume, groups, jacobian, renew_jacobian, part.part(0, 0.5))
        if iteration > 1:
            signal_step, residual_ratio = _signal_step(stage, residuals, jacobian, is_faint)
            residuals -= np.einsum("vs,sv...->v...", signal_step.astype(np.float32), jacobian)
            motion = replace(motion, signals=motion.signals + signal_step)
        descent, correction = _back_project(stage, motion, residuals, groups, gradients, part.part(0.5, 0.9))
        if iteration in MASK_ITERATIONS:
            mask = MotionMask.of(volume, stage.seen, stage.grid, motion.nodes)
        if iteration > 0:
            weights, stiffness = data_weights_and_stiffness(stage, volume, motion.nodes)
            hessian = _hessian(groups, gradients, motion.nodes)
            squared_gradient = smooth(np.einsum("aa...", hessian), EDGE_SIGMA)
            weights /= 1 + squared_gradient / np.float32(EDGE_SATURATION**2)
            hessian *= weights / np.float32(STEP_LENGTH)
            field_step *= MOMENTUM
            field_step += gauss_newton_step(motion, hessian, weights * descent, stiffness, mask, is_fine)
            motion = replace(motion, fields=motion.fields + field_step)
        part(0.95)
        volume = np.maximum(tv_denoised(volume + correction, TV_WEIGHT), 0) * stage.projector.support
        motion = motion.with_signals(motion.signals)
    return Fit(stage, motion, volume, residual_ratio)


def _project(
    stage: Stage,
    motion: Motion,
    volume: np.ndarray,
    groups: list[np.ndarray],
    jacobian: np.ndarray,
    renew_jacobian: bool,
    progress: Progress,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The residuals, (views, columns, rows) in mm of water; and each group's warped ∇V0, (3, k, j, i) per mm.

    Within a group, projections are taken to be linear in the signals. jacobian: (signals, views, columns, rows),
    ∂p/∂s_n = P(D_n · ∇V0). It changes slowly, and is filled again only with `renew_jacobian`.
    """
    grid = stage.grid
    residuals = stage.images.copy()
    fields = resize(motion.fields, grid.shape)
    reference = ChannelSampler(np.concatenate([volume[None], gradient(volume, grid.array_spacing)]))

    def project(views: np.ndarray) -> np.ndarray:
        state = motion.state(views)
        warped = reference(displaced(np.tensordot(state, fields, 1), grid.array_spacing))
        warped_volume = warped[:1]
        warped_gradient = warped[1:]
        if renew_jacobian:
            jacobian[:, views] = stage.projector.project(np.einsum("sa...,a...->s...", fields, warped_gradient), views)
        deviations = motion.signals[views].astype(np.float32) - state
        residuals[views] -= stage.projector.project(warped_volume, views)[0]
        residuals[views] -= np.einsum("vs,sv...->v...", deviations, jacobian[:, views])
        return warped_gradient

    gradients = map_threads(project, groups, progress)
    return stage.without_slow_errors(residuals), gradients


def _signal_step(stage: Stage, residuals: np.ndarray, jacobian: np.ndarray, is_faint: bool) -> tuple[np.ndarray, float]:
    """(views, signals): each projection's damped Gauss-Newton step, (JᵀWJ + λI)⁻¹ JᵀW r. And the residual ratio.

    J and r are differences between rows. Those hold the edges across the body, and scatter has none. Where the motion
    is faint, λ also holds rᵀWr, so that the signals stay near the optical flow's.
    """
    jacobian = np.diff(jacobian, axis=-1)
    residuals = np.diff(residuals, axis=-1)
    weighted = jacobian * stage.edge_weights
    hessian = np.einsum("svcr,tvcr->vst", weighted, jacobian).astype(float)
    descent = np.einsum("svcr,vcr->vs", weighted, residuals).astype(float)
    motion_energy = np.median(hessian[:, 0, 0])
    residual_energy = np.median(np.einsum("vcr,vcr->v", residuals * stage.edge_weights, residuals))
    damping = SIGNAL_DAMPING * motion_energy + is_faint * residual_energy + TINY
    hessian += damping * np.eye(len(jacobian))
    step = np.linalg.solve(hessian, descent[..., None])[..., 0]
    step = np.column_stack([stage.timeline.smooth(*each) for each in zip(step.T, SIGNAL_STEP_SIGMAS_S, strict=True)])
    step[:, 1] -= stage.timeline.smooth(step[:, 1], SLOW_SIGMA_S)  # or it would take on whatever changes with the angle
    step = np.clip(step - step.mean(0), -LARGEST_SIGNAL_STEP, LARGEST_SIGNAL_STEP)
    return step, float(residual_energy / (motion_energy + TINY))


def _back_project(
    stage: Stage,
    motion: Motion,
    residuals: np.ndarray,
    groups: list[np.ndarray],
    gradients: list[np.ndarray],
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """The data term's negative gradient in D, (signals, 3, k, j, i) on the nodes; and V0's correction, (k, j, i).

    FDK all but inverts the projector, so least squares on ramp-filtered projections is least squares on volumes.
    """

    def back_project(group: int) -> tuple[np.ndarray, np.ndarray]:
        views = groups[group]
        error = stage.projector.fdk(residuals[views], views, stage.shares[views])
        correction = motion.warped(Sampler(error), stage.grid, motion.from_reference(views))
        force = resize(gradients[group] * error, motion.nodes.shape)
        return force, correction

    forces, corrections = zip(*map_threads(back_project, range(len(groups)), progress), strict=True)
    states = np.array([motion.state(views) for views in groups])
    leverage = np.maximum(np.sum(states**2, 1) / USUAL_LEVERAGE, 1)
    descent = np.tensordot(states.T / leverage, np.array(forces), 1)
    return descent, np.asarray(sum(corrections))


def _hessian(groups: list[np.ndarray], gradients: list[np.ndarray], nodes: Grid) -> np.ndarray:
    """(3, 3, k, j, i) on the nodes: the structure tensor ∇V0 ∇V0ᵀ, averaged over the views.

    The signals are white, so it is the Gauss-Newton Hessian of each of their fields.
    """
    tensor = np.zeros((3, 3, *gradients[0].shape[1:]), np.float32)
    view_count = sum(map(len, groups))
    for views, warped_gradient in zip(groups, gradients, strict=True):
        weighted = warped_gradient * np.float32(len(views) / view_count)
        for axis in range(3):
            tensor[axis, axis:] += weighted[axis] * warped_gradient[axis:]
    tensor[np.tril_indices(3, -1)] = tensor[np.triu_indices(3, 1)]
    return resize(tensor, nodes.shape)
