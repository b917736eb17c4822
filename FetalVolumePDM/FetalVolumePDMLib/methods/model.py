"""A point distribution model: livers with the same points, and what follows from them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from FetalVolumePDMLib.methods import pose
from FetalVolumePDMLib.methods.mesh import Mesh, moved
from FetalVolumePDMLib.options import LIVER

# Distances are in lengths of the liver.
LOCAL_REACH = 0.45  # the modes tie together only parts within this reach: few livers show chance ties beyond it
BENDS = ((0.02, 0.25), (0.004, 0.08))  # SD and reach of smooth shifts beyond the modes
BULGES = ((0.005, 0.3), (0.007, 0.04))  # and of those along the normal


def principal_modes(shapes: np.ndarray) -> np.ndarray:
    """[mode, point, xyz], each one standard deviation long, largest first."""
    centred = (shapes - shapes.mean(0)).reshape(len(shapes), -1) / np.sqrt(len(shapes) - 1)
    modes = np.linalg.eigh(centred @ centred.T)[1].T[:0:-1] @ centred
    return modes.reshape(-1, *shapes.shape[1:])


def _aligned(shapes: np.ndarray, mean: np.ndarray, scaling: bool) -> np.ndarray:
    return np.array([moved(pose.similarity(shape, mean, scaling), shape) for shape in shapes])


@dataclass(frozen=True, eq=False)
class ShapeModel:
    shapes: np.ndarray  # [liver, point, xyz] in mm
    triangles: np.ndarray
    synthetic: bool = False
    validation: dict[str, Any] = field(default_factory=dict)
    organ: str = LIVER

    def without(self, liver: int) -> ShapeModel:
        return replace(self, shapes=np.delete(self.shapes, liver, 0))

    @cached_property
    def _sizeless(self) -> np.ndarray:
        shapes = self.shapes.astype(float)
        mean = Mesh(_aligned(shapes, _aligned(shapes, shapes[0], True).mean(0), True).mean(0), self.triangles)
        centre, axes = mean.frame
        return _aligned(shapes, (mean.points - centre) @ axes.T / mean.length, True)

    @cached_property
    def mean(self) -> Mesh:
        """About the origin, with length 1 along x. Fits leave size free, so they use shapes without it."""
        return Mesh(self._sizeless.mean(0), self.triangles)

    @property
    def oddness(self) -> np.ndarray:
        """Each liver's RMS distance from the mean."""
        return np.sqrt(((self._sizeless - self.mean.points) ** 2).sum(2).mean(1))

    @cached_property
    def largest_ml(self) -> float:
        return max(Mesh(shape, self.triangles).volume for shape in self.shapes.astype(float)) / 1000

    @cached_property
    def modes(self) -> np.ndarray:
        return principal_modes(self._sizeless)

    @cached_property
    def target(self) -> pose.Target:
        return pose.Target(self.mean, self.modes[: pose.MODES])

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of all coordinates: the modes, with far parts set free of each other, and a smooth residual."""
        count, modes = len(self.mean.points), self.modes.reshape(len(self.modes), -1).astype(np.float32)
        squares = cdist(self.mean.points, self.mean.points, "sqeuclidean").astype(np.float32)

        def kernel(*terms: tuple[float, float]) -> Any:
            return sum(sd**2 * np.exp(np.maximum(squares / (-2 * reach**2), -30)) for sd, reach in terms)

        blocks = (modes.T @ modes).reshape(count, 3, count, 3)
        local = kernel((1, LOCAL_REACH))
        bends, bulges, normals = kernel(*BENDS), kernel(*BULGES), self.mean.normals.astype(np.float32)
        for row, column in np.ndindex(3, 3):
            block = blocks[:, row, :, column]
            block[:] = block * local + bulges * np.outer(normals[:, row], normals[:, column]) + bends * (row == column)
        return blocks.reshape(3 * count, -1)

    @cached_property
    def with_size(self) -> tuple[Mesh, np.ndarray]:
        """The mean in mm and its modes as the paper has them, with size left in. Each is signed to add volume."""
        shapes = _aligned(self.shapes.astype(float), self.mean.points, False)
        mean, modes = Mesh(shapes.mean(0), self.triangles), principal_modes(shapes)
        return mean, modes * np.where(np.tensordot(modes, mean.volume_gradient) < 0, -1, 1)[:, None, None]

    def shape_at(self, weights: np.ndarray) -> Mesh:
        """The mean, plus so many standard deviations of the first modes."""
        mean, modes = self.with_size
        return mean.at(mean.points + np.tensordot(weights[: len(modes)], modes[: len(weights)], 1))

    def mode_table(self) -> dict[str, np.ndarray]:
        mean, modes = self.with_size
        variances = (modes**2).sum((1, 2))
        volumes = np.array([mean.at(mean.points + mode).volume for mode in modes])
        return {
            "mode": np.arange(len(modes)),
            "variance_mm2": variances,
            "variance_percent": 100 * variances / max(variances.sum(), 1e-12),
            "volume_change_percent": 100 * (volumes / mean.volume - 1),
        }
