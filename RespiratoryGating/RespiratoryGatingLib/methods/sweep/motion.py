"""The tissue's motion in a sweep, within the image plane and across it, as its speckle shows it."""

from dataclasses import dataclass, replace

import numpy as np

from OrganMotionLib.job import Progress
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.timeline import Timeline
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.sweep.deformation import Deformation, Textures
from RespiratoryGatingLib.methods.sweep.elevation import elevational_motion
from RespiratoryGatingLib.methods.sweep.levels import ClipLevels, clip_levels
from RespiratoryGatingLib.methods.sweep.registration import fit_deformation

MOVABLE_DEPTH = (-0.6, 1.8)  # of a usual breath; the motion is not known beyond
MIN_PAIRS = 16  # of neighbouring frames that differ in depth


@dataclass(frozen=True)
class TissueMotion:
    textures: Textures
    model: Deformation
    movable: np.ndarray  # (frames,): those that the model can move to any state
    in_plane_mm: float  # the median travel within the plane, in a usual breath
    levels: ClipLevels | None = None  # None until they have been measured

    @property
    def depth(self) -> np.ndarray:
        """(frames,): the breathing amplitude as the speckle corrects it."""
        return self.model.states[:, 0]

    @property
    def is_mostly_across(self) -> bool:
        """The speckle then changes more than it moves, so neither `depth` nor the fields can be trusted."""
        return abs(self.model.elevation_mm) > self.in_plane_mm

    def across_clips(self, poses: np.ndarray, timeline: Timeline) -> "TissueMotion":
        """With the clips' depths on one scale. poses: (frames, 4, 4), which have to tell where each clip lies."""
        if self.is_mostly_across or not self.in_plane_mm:
            return self
        with serial_blas():
            levels = clip_levels(self.textures, self.model, poses, self.movable, timeline, self.in_plane_mm)
        model = replace(self.model, states=self.model.states + np.outer(levels.correction, (1, 0)))
        return replace(self, model=model, levels=levels)


def measure_motion(
    exam: Examination, poses: np.ndarray, amplitude: np.ndarray, is_live: np.ndarray, progress: Progress
) -> TissueMotion | None:
    """None if too few neighbouring frames are left.

    poses: (frames, 4, 4), pixels to mm; NaN where unknown. amplitude, is_live: (frames,).
    """
    has_pose = np.isfinite(poses).all((1, 2))
    movable = is_live & has_pose & (amplitude > MOVABLE_DEPTH[0]) & (amplitude < MOVABLE_DEPTH[1])
    if np.sum(movable[1:] & movable[:-1] & (np.diff(amplitude) != 0)) < MIN_PAIRS:
        return None
    textures = Textures(exam.frames, poses, exam.sector)
    with serial_blas():
        model = fit_deformation(textures, poses, amplitude, exam.timeline, movable, progress)
        model = replace(model, elevation_mm=elevational_motion(textures, model, poses, movable))
    to_mm = (poses[movable][0] @ model.to_frame)[:3, :2]
    travel = np.linalg.norm(model.fields[0][textures.masks[1] > 0] @ to_mm.T, axis=1)
    return TissueMotion(textures, model, movable, float(np.median(travel)))
