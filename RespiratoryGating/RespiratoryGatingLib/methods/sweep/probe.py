"""The probe's own motion, as it shows in the images.

From one pose to the next, a body at rest has an affine optical flow. Its projection on the motion pattern is the
displacement that tracking reports for it, and is subtracted from the breathing signal.
"""

from collections.abc import Callable

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.timeline import Timeline
from RespiratoryGatingLib.methods.breathing.baseline import detrended, r_squared
from RespiratoryGatingLib.methods.breathing.signal import Probe
from RespiratoryGatingLib.methods.frames import TINY, Box
from RespiratoryGatingLib.methods.observation import Observation
from RespiratoryGatingLib.methods.sweep.poses import Poses

LARGEST_RIDE_MM = 20  # a probe on the belly moves with the breath, but not by more
MIN_JUMP_MM = 0.5
JUMP_STEPS = 8  # a jump is so many usual steps
STILL_MM = 2.0  # poses that span less only jitter
MAX_FROM_PROBE = 0.8  # of the signal's variance

# The search for the poses' time offset.
COARSE_OFFSETS_S = np.linspace(-1, 1, 41)
FINE_OFFSETS_S = np.linspace(-0.04, 0.04, 21)
MIN_OFFSET_FIT = 0.1  # R²
NEAR_TIE = 0.9  # of the best R²
HAND_SIGMA_S = 0.4  # a hand's to and fro is quicker than this


def corners(matrices: np.ndarray, box: Box) -> np.ndarray:
    """(frames, 3, 4): the corners of `box` in mm. matrices: (frames, 4, 4), pixels to mm, as everywhere here."""
    columns, rows = np.meshgrid([box.left, box.left + box.width - 1], [box.top, box.top + box.height - 1])
    return matrices[:, :3] @ np.array([columns.ravel(), rows.ravel(), np.zeros(4), np.ones(4)])


def normals(matrices: np.ndarray) -> np.ndarray:
    """(frames, 3): unit vectors at right angles to the frames."""
    normal = np.cross(matrices[:, :3, 0], matrices[:, :3, 1])
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)


def travel(matrices: np.ndarray, box: Box) -> float:
    """The furthest that a corner of `box` goes along an axis, in mm. matrices: (frames, 4, 4)."""
    return float(np.ptp(corners(matrices, box), axis=0).max())


def jumps(matrices: np.ndarray, box: Box) -> np.ndarray:
    """(frames − 1,): the steps at which a stepped sweep goes to its next station."""
    steps = np.nan_to_num(np.linalg.norm(np.diff(corners(matrices, box), axis=0), axis=1).max(1))
    return steps > max(MIN_JUMP_MM, JUMP_STEPS * np.median(steps))


class ProbeFlow:
    """The shift that tracking would find in a body that held still."""

    def __init__(self, seen: Observation) -> None:
        rows, columns = np.indices(seen.mask.shape)
        places = np.dstack([seen.to_frame(np.dstack([columns, rows])), np.ones(rows.shape)])
        self._response = np.einsum("aij,ijb->ab", seen.track.pattern.sensitivity, places) / seen.zoom[:, None]

    def steps(self, matrices: np.ndarray) -> np.ndarray:
        """(frames − 1,): from each pose to the next, in multiples of the motion pattern."""
        plane = matrices[:, :3][:, :, [0, 1, 3]]
        moved = np.linalg.pinv(plane[1:, :, :2]) @ (plane[:-1] - plane[1:])  # flow = moved @ (column, row, 1)
        return np.sum(moved * self._response, (1, 2))


def probe_motion(seen: Observation, poses: Poses) -> Probe:
    matrices = poses.bridged()
    shift = np.r_[0, np.cumsum(ProbeFlow(seen).steps(matrices))]
    return Probe(shift, np.r_[0, np.cumsum(jumps(matrices, seen.box))], travel(matrices, seen.box) > STILL_MM)


def follows_probe(signal: np.ndarray, seen: Observation, poses: Poses) -> bool:
    """Whether the signal, (frames,), is only the probe going to and fro."""
    path = detrended(corners(poses.bridged(), seen.box).reshape(len(signal), -1), seen.timeline)
    directions, sizes, _ = np.linalg.svd(path - path.mean(0), full_matrices=False)
    travel = np.ptp(np.percentile(directions[:, 0], [5, 95])) * sizes[0] / 2
    main = directions[:, 0] / (directions[:, 0].std() + TINY)
    return bool(
        travel > LARGEST_RIDE_MM and r_squared(detrended(signal, seen.timeline), np.vander(main, 4)) > MAX_FROM_PROBE
    )


def best_pose_offset(
    seen: Observation, poses_at: Callable[[float], Poses], expected: float, progress: Progress
) -> float:
    """The offset at which the probe's speed best explains the speed in the images. It needs no calibration."""
    speed = _speed(seen.track.shift, seen.timeline)
    depth = np.array([seen.box.left + seen.box.width / 2, seen.box.top + seen.box.height / 2, 0, 1])
    point = depth if seen.exam.hints.calibrated else np.array([0, 0, 0, 1])

    def fit(offset: float) -> float:
        progress(0)
        poses = poses_at(offset)
        if poses.known.mean() < 0.5:
            return 0.0
        known = poses.known[1:] & poses.known[:-1]
        return r_squared(speed[known], _speed((poses.bridged() @ point)[:, :3], seen.timeline)[known])

    coarse = expected + COARSE_OFFSETS_S
    fits = np.array([fit(offset) for offset in coarse])
    if fits.max() < MIN_OFFSET_FIT or fits.max() < 2 * fits.min():
        raise InputError(
            _(
                "The pose offset does not show in the images. Move the probe to and fro within the image plane for a"
                " few seconds of the recording, or type the offset."
            )
        )
    # To and fro motion fits again half a period on, with the sign reversed: of near ties, take the closest.
    tops = (fits >= np.roll(fits, 1)) & (fits >= np.roll(fits, -1)) & (fits > NEAR_TIE * fits.max())
    nearest = min(coarse[tops], key=lambda offset: abs(offset - expected))
    return float(max(nearest + FINE_OFFSETS_S, key=fit))


def _speed(values: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Without what is slower than a hand's to and fro, which is mostly breathing."""
    return np.diff(values - timeline.smooth(values, HAND_SIGMA_S), axis=0)
