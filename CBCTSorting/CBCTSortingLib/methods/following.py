"""What a fitted motion model says: the breathing, and where a target is at every projection."""

import numpy as np

from CBCTSortingLib.methods.fitting import Fit
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.grid import field_of_view
from OrganMotionLib.errors import InputError
from OrganMotionLib.methods.geometry import KJI, Grid
from OrganMotionLib.methods.phase import Breathing
from OrganMotionLib.methods.registration.sampling import gradient

NEAR_VOXELS = 1.5  # sigma of the neighbourhood that moves with a target
FAINT_EDGE = 0.008  # of water per mm: a target with such edges has a confidence of one half
STEPS = 8


def depth_of_breath(fit: Fit) -> np.ndarray:
    """(views,): mm towards the feet, of the edges that move most. They are the diaphragm's, where that shows."""
    grid = fit.stage.grid
    sinking = fit.motion.on(grid).fields[:, 0]
    edges = gradient(fit.volume, grid.array_spacing)[0] ** 2 * fit.stage.seen * fit.stage.within_cone
    weights = edges * np.sum(sinking**2, 0) ** 2
    return fit.motion.signals @ (np.sum(weights * sinking, (1, 2, 3), float) / (weights.sum(dtype=float) + 1e-30))


def check_in_view(targets: dict[str, np.ndarray], geometry: Geometry) -> None:
    for name, point in targets.items():
        if not field_of_view(Grid.upright((1, 1, 1), 1, point), geometry).all():
            raise InputError(
                f"Target {name} lies outside the field of view. Place it on the scan's own volume, "
                "whose origin is the isocentre."
            )


def follow(fit: Fit, point: np.ndarray, seen_in: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Positions (views, 3) and confidences (views,) of the tissue at `point`: in these views, or else on average.

    Motion shows only at edges, so each direction is taken from the edges across it that lie near the point.
    """
    grid, motion = fit.stage.grid, fit.motion
    offsets = grid.voxel_mm * (np.indices((7, 7, 7)).reshape(3, -1).T - 3.0)
    near = np.exp(-0.5 * np.sum(offsets**2, 1) / (NEAR_VOXELS * grid.voxel_mm) ** 2)
    if seen_in is not None:
        state = motion.signals[seen_in].mean(0)
        point = point + np.average(np.tensordot(state, motion.vectors_at(point + offsets), 1), 0, near**4)
    cloud = point + offsets
    slopes = grid.sample(np.moveaxis(gradient(fit.volume, grid.array_spacing)[KJI], 0, -1), cloud)
    weights = near[:, None] * (slopes**2 + (FAINT_EDGE / 4) ** 2)

    # The tissue of V0(x) is at the y for which y + D(y) = x.
    shifts = np.zeros((len(motion.signals), 3))
    for _ in range(STEPS):
        vectors = motion.vectors_at(cloud + shifts[:, None])
        pulled = np.einsum("vs,svpa,pa->va", motion.signals, vectors, weights / weights.sum(0), optimize=True)
        shifts -= 0.7 * (shifts + pulled)

    edges = np.average(slopes[:, 2] ** 2, weights=near)
    misfit = np.sum(np.diff(fit.residuals) ** 2 * fit.stage.edge_weights, (1, 2)) + 1e-30
    return point + shifts, edges / (edges + FAINT_EDGE**2) * np.minimum(np.sqrt(np.median(misfit) / misfit), 1)


def without_drift(breathing: Breathing) -> np.ndarray:
    """The amplitude less the line through its end-exhales, which is drift and no breathing."""
    rests = breathing.end_exhale
    if len(rests) < 2:
        return breathing.amplitude
    elapsed = breathing.times - breathing.times[0]
    return breathing.amplitude - np.polyfit(elapsed[rests], breathing.amplitude[rests], 1)[0] * elapsed
