"""Where each scheme's sections lie on a known liver, and the clicks of someone who draws them.

Schemes 1 and 2 are the paper's. Scheme 3 turns a plane about the long axis.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from FetalVolumePDMLib.methods.mesh import Mesh, unit
from FetalVolumePDMLib.methods.sections import perimeter, resample

ACROSS = {1: (1 / 8, 1 / 2, 7 / 8), 2: (1 / 5, 4 / 5)}  # shares of the long axis
TURNS = np.radians([0, 60, 120])  # about it, from the widest plane
# How sections and clicks are simulated, in lengths of the liver.
MISPLACEMENT, CLICK_STEP, CLICK_SD = 0.04, 0.04, 0.003


@dataclass(frozen=True, eq=False)
class Plane:
    origin: np.ndarray
    normal: np.ndarray

    @property
    def axes(self) -> np.ndarray:
        """Screen right, screen up and the normal, turned as little as may be from a standard view."""
        normal = unit(self.normal) * np.sign(self.normal[np.abs(self.normal).argmax()])
        right = unit(np.cross((0, 1, 0) if abs(normal[2]) > 0.7 else (0, 0, 1), normal))
        return np.array([right, np.cross(normal, right), normal])


def long_axis(mesh: Mesh) -> np.ndarray:
    """Its two ends."""
    centre, axes = mesh.frame
    heights = (mesh.points - centre) @ axes[0]
    return centre + np.outer([heights.min(), heights.max()], axes[0])


def scheme_planes(mesh: Mesh, scheme: int) -> list[Plane]:
    (centre, axes), (start, end) = mesh.frame, long_axis(mesh)
    if scheme == 3:
        return [Plane(centre, np.cos(turn) * axes[2] - np.sin(turn) * axes[1]) for turn in TURNS]
    across = [Plane(start + share * (end - start), axes[0]) for share in ACROSS[scheme]]
    return across if scheme == 1 else [*across, Plane(centre, axes[2])]


def draw(
    mesh: Mesh, plane: Plane, rng: np.random.Generator, misplacement: float = MISPLACEMENT, too_wide: float = 0
) -> list[np.ndarray]:
    """The clicks of someone who aims for this plane, and puts the edge `too_wide` mm outside the true one."""
    length, loops = mesh.length, []
    origin = plane.origin + plane.normal * rng.uniform(-misplacement, misplacement) * length
    for loop in mesh.cut(origin, plane.normal).loops():
        if (count := round(perimeter(loop) / (CLICK_STEP * length))) >= 5:
            clicks = resample(loop, count)
            clicks += too_wide * unit(np.cross(np.roll(clicks, -1, 0) - np.roll(clicks, 1, 0), plane.normal))
            loops.append(clicks + rng.normal(0, CLICK_SD * length, (count, 2)) @ plane.axes[:2])
    return loops


def draw_scheme(mesh: Mesh, scheme: int, rng: np.random.Generator) -> list[np.ndarray]:
    return [loop for plane in scheme_planes(mesh, scheme) for loop in draw(mesh, plane, rng)]
