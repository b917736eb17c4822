"""A breathing chest made of ellipsoids, whose projections have a closed form."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from CBCTSortingLib.methods.geometry import Detector, Geometry, Orbit
from CBCTSortingLib.methods.scan import Scan
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Grid
from OrganMotionLib.methods.parallel import map_threads

WATER, PHOTONS = 0.018, 1e5
TUMOUR, TUMOUR_RADIUS, TUMOUR_TRAVEL = np.array([62.0, 5, 15]), 12, 14


@dataclass(frozen=True)
class Phantom:
    scan: Scan
    geometry: Geometry
    amplitude: np.ndarray


def tumour_path(amplitude: np.ndarray) -> np.ndarray:
    return TUMOUR - np.outer(amplitude, [0, 0, TUMOUR_TRAVEL])


def ellipsoids(amplitude: float) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Centre and half axes in RAS, and what each adds to the attenuation, in units of water."""
    sink = np.array([0, 0, -amplitude])
    parts: list[tuple[ArrayLike, ArrayLike, float]] = [
        ((0, 0, 0), (150, 105, 900), 1),
        ((0, -68, 0), (16, 16, 900), 0.6),
        (TUMOUR + TUMOUR_TRAVEL * sink, [TUMOUR_RADIUS] * 3, 0.8),
    ]
    for side in (-1, 1):
        parts.append(((66 * side, 5, 50) + 9 * sink, (52, 68, 105 + 9 * amplitude), -0.8))
        for right, front, height in ((48, 35, 45), (85, -20, 60), (55, -30, 0), (82, 25, -5), (66, 0, -30)):
            parts.append(((right * side, front, height) + (16 - height / 10) * sink, (6, 6, 5), 0.7))
    return [(np.array(centre, float), np.array(axes, float), density) for centre, axes, density in parts]


def volume(grid: Grid, amplitude: float) -> np.ndarray:
    """Attenuation per mm at the voxels' centres."""
    values = np.zeros(grid.shape, np.float32)
    for centre, axes, density in ellipsoids(amplitude):
        x, y, z = (((grid.positions(axis) - centre[axis]) / axes[axis]) ** 2 for axis in range(3))
        values[x + y[:, None] + z[:, None, None] < 1] += WATER * density
    return values


def line_integrals(geometry: Geometry, view: int, amplitude: float) -> np.ndarray:
    matrix, (columns, rows) = geometry.matrices[view], geometry.detector.size
    inverse = np.linalg.inv(matrix[:, :3])
    source, total = -inverse @ matrix[:, 3], np.zeros((rows, columns))
    rays = inverse[:, :1, None] * np.arange(columns) + (inverse[:, 1:2] * np.arange(rows) + inverse[:, 2:])[:, :, None]
    rays = rays / np.linalg.norm(rays, axis=0)
    for centre, axes, density in ellipsoids(amplitude):
        corners = (centre + axes * (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1)) @ matrix[:, :3].T + matrix[:, 3]
        shadow = np.maximum(corners[:, :2] / corners[:, 2:], 0)
        (left, top), (right, bottom) = shadow.min(0).astype(int), shadow.max(0).astype(int) + 1
        start, step = (source - centre) / axes, rays[:, top:bottom, left:right] / axes[:, None, None]
        square, linear = np.einsum("arc,arc->rc", step, step), np.einsum("a,arc->rc", start, step)
        chord = 2 * np.sqrt(np.maximum(linear**2 - square * (start @ start - 1), 0)) / square
        total[top:bottom, left:right] += WATER * density * chord
    return total.astype(np.float32)


def scan(
    count: int = 360,
    width: int = 128,
    *,
    arc: float = -360,
    offset: float = 120,
    position: str = "HFS",
    depth: float = 1,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Phantom:
    """A minute's scan, half-fan by default, of breaths that vary in length and depth. `depth` 0 holds the breath."""
    random, times = np.random.default_rng(seed), np.arange(count) * 60 / count
    ends = np.cumsum(random.uniform(3.5, 4.5, 20)) - 6
    breaths = np.interp(times, ends, np.arange(20))
    amplitude = depth * random.uniform(0.88, 1.12, 20)[breaths.astype(int)] * np.sin(np.pi * breaths) ** 4
    orbit = Orbit.of(90 + arc * np.arange(count) / count, source_distance=1000, detector_distance=1500, offset_u=offset)
    detector = Detector.centred(np.array([width, width * 3 // 4]), np.full(2, 400 / width))
    geometry = Geometry(orbit, detector, position)

    def expose(view: int) -> np.ndarray:
        exact = line_integrals(geometry, view, amplitude[view])
        noise = np.random.default_rng([seed, view]).standard_normal(exact.shape, np.float32)
        return exact + noise * np.sqrt(np.exp(exact) / np.float32(PHOTONS))

    frames = np.array(map_threads(expose, range(count), progress))
    return Phantom(Scan(frames, detector.pitch, detector.origin, orbit, times, position), geometry, amplitude)
