"""What a fitted motion model says: the breathing, and where a target is at every projection.

The tissue at x in the reference volume V0 lies, in view v, at the y that solves

    y + sum over n of s_n(v) D_n(y) = x

D is averaged over the target's core. Where autofocus finds a better path for a compact target, that one is taken.
"""

import numpy as np

from CBCTSortingLib.methods import autofocus
from CBCTSortingLib.methods.constants import TINY
from CBCTSortingLib.methods.fitting import Fit
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.grid import field_of_view
from CBCTSortingLib.methods.residuals import Misfit
from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Grid
from OrganMotionLib.methods.parallel import map_threads
from OrganMotionLib.methods.phase import Breathing
from OrganMotionLib.methods.registration.sampling import gradient

CORE_SIGMA = 0.7  # voxels: the tissue that is the target
WINDOW_SIGMA = 1.25  # voxels: the tissue that it is recognised by
SAMPLES_PER_AXIS = 7  # of those Gaussians
SAMPLE_STEP = 0.7  # sigmas
FAINT_EDGE = 0.005  # μ/μ_water per mm: a target with such edges has a confidence of one half
FIXED_POINT_ITERATIONS = 8
RELAXATION = 0.7
TRAVEL_CAP_PERCENTILE = 99.5  # so that a few stray voxels do not set the depth of breath


def depth_of_breath(fit: Fit) -> np.ndarray:
    """(views,): mm towards the feet, of the edges that move most. They are the diaphragm's, where that shows.

    It is the mean displacement along the body, weighted by (∂V0/∂z)² and by the fourth power of its RMS over time.
    """
    grid = fit.stage.grid
    inferior = fit.motion.on(grid).fields[:, 0]  # (signals, k, j, i); a field points back to the mean position
    squared_gradient = gradient(fit.volume, grid.array_spacing)[0] ** 2 * fit.stage.seen * fit.stage.within_cone
    variance = np.sum(inferior**2, 0)
    weights = squared_gradient * np.minimum(variance, np.percentile(variance, TRAVEL_CAP_PERCENTILE)) ** 2
    mm_per_signal = np.sum(weights * inferior, (1, 2, 3), float) / (weights.sum(dtype=float) + TINY)
    return fit.motion.signals @ mm_per_signal


def check_in_view(targets: dict[str, np.ndarray], geometry: Geometry) -> None:
    """Refuses a target, (3,) in RAS mm, outside the field of view."""
    for name, point in targets.items():
        if not field_of_view(Grid.upright((1, 1, 1), 1, point), geometry).all():
            raise InputError(
                _(
                    "Target {name} lies outside the field of view. Place it on the scan's own volume, whose origin is"
                    " the isocentre."
                ).format(name=name)
            )


def follow(
    fit: Fit, misfit: Misfit, points: np.ndarray, seen_in: np.ndarray, progress: Progress
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each point, the positions (views, 3) in RAS mm and the confidences (views,) of the tissue there.

    points: (n, 3), where the targets lie on average over the views `seen_in`.
    """
    modelled = np.array([model_path(fit, point, seen_in) for point in points])
    per_view = misfit.per_view + TINY
    view_confidence = np.minimum(np.sqrt(np.median(per_view) / per_view), 1)
    followed = []
    for point, own, path in zip(points, own_paths(fit, modelled, progress), modelled, strict=True):
        path = path if own is None else own
        path += point - path[seen_in].mean(0)
        followed.append((path, _edge_confidence(fit, path.mean(0)) * view_confidence))
    return followed


def own_paths(fit: Fit, modelled: np.ndarray, progress: Progress) -> list[np.ndarray | None]:
    """The model's paths of some targets, (n, views, 3) in RAS mm, each fitted again as that of a rigid body.

    None stands for a path that the model has as right as the projections can tell.
    """
    stage = fit.stage
    signals = fit.motion.signals
    centres = modelled.mean(1)
    targets, nearest = autofocus.separated(fit.small_bodies, stage.grid, centres)
    regressors = np.einsum("vs,ab->vasb", signals, np.eye(3)).reshape(len(signals), 3, -1)  # each signal, each axis
    depth = depth_of_breath(fit)

    def target_projections(number: int) -> np.ndarray:
        voxels = np.nonzero(targets * (nearest == number))
        offsets = stage.grid.points_at(np.array(voxels)) - centres[number]
        return stage.projector.splatted(modelled[number][:, None] + offsets, targets[voxels])

    # Each is sought alone, or the streaks of one would draw the others in its slices.
    without_any = fit.residuals(fit.volume - targets, progress.part(0, 0.3))
    for number, part in enumerate(progress.part(0.3, 0.5).parts(len(modelled))):
        without_any -= target_projections(number)
        part(1)

    def focus(number: int) -> np.ndarray | None:
        residuals = without_any + target_projections(number)
        filtered = stage.projector.filtered(residuals, np.arange(len(signals)), stage.shares)
        return autofocus.focused(stage.projector, filtered, modelled[number], depth, regressors)

    return map_threads(focus, range(len(modelled)), progress.part(0.5, 1))


def model_path(fit: Fit, point: np.ndarray, seen_in: np.ndarray) -> np.ndarray:
    """y, (views, 3) in RAS mm, by relaxed fixed-point iteration. point: (3,), the mean y over the views `seen_in`."""
    motion = fit.motion
    offsets, weights = _neighbourhood(CORE_SIGMA, fit.stage.grid.voxel_mm)
    displacements = np.tensordot(motion.signals[seen_in].mean(0), motion.vectors_at(point + offsets), 1)
    reference = point + weights @ displacements  # x
    path = np.tile(reference, (len(motion.signals), 1))
    for __ in range(FIXED_POINT_ITERATIONS):
        vectors = weights @ motion.vectors_at(path[:, None] + offsets)
        path += RELAXATION * (reference - path - np.einsum("vs,sva->va", motion.signals, vectors))
    return path


def _edge_confidence(fit: Fit, centre: np.ndarray) -> float:
    """From 0 to 1: how well V0's edges round this place fix a position along the body."""
    grid = fit.stage.grid
    offsets, weights = _neighbourhood(WINDOW_SIGMA, grid.voxel_mm)
    squared_gradient = weights @ grid.sample(np.gradient(fit.volume, grid.voxel_mm, axis=0), centre + offsets) ** 2
    return float(squared_gradient / (squared_gradient + FAINT_EDGE**2))


def _neighbourhood(sigma: float, voxel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Offsets (n, 3) in mm, and their Gaussian weights. sigma: in voxels."""
    steps = np.indices((SAMPLES_PER_AXIS,) * 3).reshape(3, -1).T - (SAMPLES_PER_AXIS - 1) / 2
    weights = np.exp(-0.5 * np.sum(steps**2, 1) * SAMPLE_STEP**2)
    return steps * SAMPLE_STEP * sigma * voxel_mm, weights / weights.sum()


def without_drift(breathing: Breathing) -> np.ndarray:
    """(views,): the amplitude less the line through its end-exhales, which is drift and no breathing."""
    end_exhales = breathing.end_exhale
    if len(end_exhales) < 2:
        return breathing.amplitude
    elapsed = breathing.times - breathing.times[0]
    drift_per_second = np.polyfit(elapsed[end_exhales], breathing.amplitude[end_exhales], 1)[0]
    return breathing.amplitude - drift_per_second * elapsed
