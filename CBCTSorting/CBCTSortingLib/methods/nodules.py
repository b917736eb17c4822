"""Nodules and markers that the motion model moves wrongly, pinned to paths of their own.

The model's smoothness pulls a small body towards the motion of the tissue around it. So the most compact bodies of V0
are followed by autofocus. Where that finds a better path, the fields are made rigid along it.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from CBCTSortingLib.methods import following
from CBCTSortingLib.methods.fitting import Fit
from CBCTSortingLib.methods.motion import Motion
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import KJI
from OrganMotionLib.methods.registration.sampling import smooth

MOST_NODULES = 20  # bones and the forks of vessels rank above a nodule of 8 mm about ten times
# In voxels of the model.
BLOB_SIGMA = 1.3  # answers most to a nodule of 10 to 20 mm
PEAK_WIDTH = 5
RIGID_RADIUS = 2.5  # round the path
BLEND_WIDTH = 1.5  # from there to the model's motion
PATH_SAMPLES = 40


def with_nodules_pinned(fit: Fit, progress: Progress) -> Fit:
    all_views = np.arange(len(fit.motion.signals))
    modelled = np.array([following.model_path(fit, centre, all_views) for centre in _blobs(fit)])
    motion = fit.motion
    for path in following.own_paths(fit, modelled, progress) if len(modelled) else []:
        if path is not None:
            motion = _rigid_along(motion, path, fit.stage.grid.voxel_mm)
    return replace(fit, motion=motion)


def _blobs(fit: Fit) -> np.ndarray:
    """(n, 3) in RAS mm: the peaks of V0 that fall off most steeply in their flattest direction, as no vessel does."""
    blurred = smooth(fit.small_bodies, (BLOB_SIGMA,) * 3)
    is_peak = (blurred == ndimage.maximum_filter(blurred, PEAK_WIDTH)) & (blurred > 0)
    peaks = np.nonzero(is_peak & fit.stage.seen & (fit.stage.within_cone > 0))
    hessians = np.array([[second[peaks] for second in np.gradient(first)] for first in np.gradient(blurred)])
    flattest = np.linalg.eigvalsh(hessians.T)[:, -1]
    chosen = np.argsort(flattest, kind="stable")[:MOST_NODULES]
    return fit.stage.grid.points_at(np.array(peaks, float)[:, chosen])


def _rigid_along(motion: Motion, path: np.ndarray, voxel_mm: float) -> Motion:
    """With fields that carry all that is near `path`, (views, 3) in RAS mm, along it."""
    # The signals are white, so least squares is their covariance with the path. A field points back to the mean.
    vectors = -motion.signals.T @ (path - path.mean(0)) / len(path)
    samples = path[np.argsort(path[:, 2])[np.linspace(0, len(path) - 1, PATH_SAMPLES).astype(int)]]
    reach = (RIGID_RADIUS + BLEND_WIDTH) * voxel_mm
    points = motion.nodes.points()
    near = np.all((points > path.min(0) - reach) & (points < path.max(0) + reach), -1)
    distance = np.linalg.norm(points[near][:, None] - samples, axis=-1).min(1)
    rigid = np.clip((reach - distance) / (BLEND_WIDTH * voxel_mm), 0, 1)
    fields = motion.fields.copy()
    fields[:, :, near] += rigid * (vectors[:, KJI, None] - fields[:, :, near])
    return replace(motion, fields=fields)
