"""A parametric liver: the built-in prior, and phantoms with a known volume. It is drawn from no measured data."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from FetalVolumePDMLib.methods.correspondence import even_mesh
from FetalVolumePDMLib.methods.mesh import Mesh
from FetalVolumePDMLib.methods.model import ShapeModel
from FetalVolumePDMLib.methods.voxels import grid_around, isosurface, voxelise
from OrganMotionLib.methods.geometry import Grid, Volume

PRIOR_LIVERS = 60
# Ellipsoids on RAS axes, as centre and radii. The liver is about 2 wide.
DOMES = {
    "right": ((0.30, 0.00, -0.15), (0.68, 0.80, 0.80)),
    "left": ((-0.35, 0.30, 0.00), (0.95, 0.50, 0.50)),
}
IMPRESSIONS = {
    "gut": ((-1.05, -0.25, -2.00), (2.00, 2.00, 2.00)),
    "porta": ((-0.05, 0.20, -0.35), (0.25, 0.28, 0.35)),
    "gallbladder": ((0.20, 0.50, -0.65), (0.35, 0.45, 0.40)),
    "kidney": ((0.25, -0.50, -0.80), (0.36, 0.38, 0.55)),
    "spine": ((-0.42, -0.55, 0.10), (0.42, 0.46, 2.00)),
}
BLEND = 0.04


def _density(rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
    """Positive inside: the space under the diaphragm, less the organs below. `rng` varies their places and sizes."""
    grid = grid_around(np.array([[-1.5, -1.0, -1.5], [1.2, 1.0, 0.95]]), 0.035)
    axes = [grid.positions(0), grid.positions(1)[:, None], grid.positions(2)[:, None, None]]

    def depth(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        change = rng.uniform(-0.04, 0.04, (2, 3)) if rng else np.zeros((2, 3))
        middle, reach = centre + change[0], radii + change[1]
        squares = sum(((axis - at) / radius) ** 2 for axis, at, radius in zip(axes, middle, reach, strict=True))
        return (1 - np.sqrt(squares)) * reach.min() / BLEND

    space = sum(np.exp(depth(*dome) / 2) for dome in DOMES.values()) ** 2
    return -np.log(1 / space + sum(np.exp(depth(*organ)) for organ in IMPRESSIONS.values())), grid.ijk_to_ras


def _varied(mesh: Mesh, rng: np.random.Generator, volume_ml: float) -> Mesh:
    """Lobes of other proportions, bent and twisted."""
    x, y, z = mesh.points.T
    left, low = np.logaddexp(0, -4 * x) / 4, np.logaddexp(0, -4 * z) / 4
    reach, thickness, width, droop, sweep, tip, lean = rng.normal(0, (0.2, 0.2, 0.15, 0.15, 0.2, 0.18, 0.1))
    points = np.column_stack(
        [
            x - reach * left + lean * low,
            0.4 + (y - 0.4) * np.exp(width * left) + sweep * left**2,
            0.3 + (z - 0.3) * np.exp(thickness * left) + droop * left**2 - tip * low,
        ]
    )
    points = Rotation.from_rotvec(np.outer(x * rng.normal(0, 0.12), (1, 0, 0))).apply(points)
    waves, phases = rng.normal(0, 1.6, (3, 12)), rng.uniform(0, 2 * np.pi, 12)
    points += np.sin(points @ waves + phases) @ rng.normal(0, 0.018, (12, 3))
    varied = mesh.at(points @ (np.eye(3) + rng.normal(0, 0.05, (3, 3)) + np.diag(rng.normal(0, 0.06, 3))))
    return varied.at(varied.points * np.cbrt(1000 * volume_ml / varied.volume))


@cache
def prior() -> ShapeModel:
    density, placement = _density(None)
    base, rng = even_mesh(density, 0, placement), np.random.default_rng(1997)
    shapes = [_varied(base, rng, rng.uniform(10, 29)).points for _ in range(PRIOR_LIVERS)]
    return ShapeModel(np.array(shapes), base.triangles, synthetic=True)


def liver(seed: int = 0, volume_ml: float = 20) -> Mesh:
    """A liver that the prior does not hold: its lobes and impressions vary too."""
    rng = np.random.default_rng([1, seed])
    density, placement = _density(rng)
    return _varied(isosurface(density, 0, placement).largest_part(), rng, volume_ml)


def image(mesh: Mesh, seed: int = 0) -> Volume:
    """A speckled 3D ultrasound of the liver, [k, j, i], and its matrix."""
    grid = Grid.around(mesh.points, mesh.length / 110, 22)
    inside = ndimage.gaussian_filter(voxelise(mesh, grid).astype(np.float32), 0.8)
    speckle = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(grid.shape, np.float32), 0.7)
    echo = (55 + 60 * inside + 240 * inside * (1 - inside)) * (1 + 0.8 * speckle)
    return Volume(echo.clip(0, 255).astype(np.uint8), grid.ijk_to_ras)
