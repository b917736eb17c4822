"""Dense optical flow between neighbouring projections, and the Amsterdam shroud."""

from dataclasses import dataclass

import cv2
import numpy as np

from CBCTSortingLib.methods.pixels import shrink
from CBCTSortingLib.methods.projections import Images
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.parallel import chunks, map_threads

WIDTH = 128  # pixels across; on a clinical panel a step of breathing is then about one of them
CELL = 6
BORDER = 2


@dataclass(frozen=True)
class Flow:
    """[step, cell]: rows moved from one projection to the next, and how firmly the cell's edges say so."""

    rise: np.ndarray
    firmness: np.ndarray
    slope: np.ndarray  # of the line integrals, from row to row
    edges: np.ndarray  # [projection, row]: the shroud before it is sharpened


def binning_for(width: int) -> int:
    return max(1, round(width / WIDTH))


def measure(projections: Images, progress: Progress) -> Flow:
    """Lucas and Kanade's flow. Its sideways part, which is the gantry's, is solved for and dropped."""

    def measure_run(run: slice) -> tuple[np.ndarray, np.ndarray]:
        images = [_edges(image) for image in projections[run.start : run.stop + 1]]
        products = [_products(images[step], images[step + 1]) for step in range(len(images) - 1)]
        return np.array(products), np.array([image.mean(1) for image in images[bool(run.start) :]])

    products, edges = map(
        np.concatenate, zip(*map_threads(measure_run, chunks(len(projections) - 1, 32), progress), strict=True)
    )
    xx, xy, yy, xt, yt, slope = np.moveaxis(products.reshape(len(products), 6, -1).astype(float), 1, 0)
    xx += 0.02 * xx.mean() + 1e-30
    firmness = yy - xy**2 / xx
    return Flow((xy * xt / xx - yt) / (firmness + 0.1 * firmness.mean() + 1e-30), firmness, slope, edges)


def _edges(image: np.ndarray) -> np.ndarray:
    """The slope along the body's axis, which the body's outline and the tube's flicker do not change."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1, borderType=cv2.BORDER_REPLICATE)
    return np.gradient(smooth, axis=0)[BORDER:-BORDER]


def _products(before: np.ndarray, after: np.ndarray) -> list[np.ndarray]:
    (dy, dx), dt = np.gradient((before + after) / 2), after - before
    return [shrink(product, CELL) for product in (dx * dx, dx * dy, dy * dy, dx * dt, dy * dt, before)]


def shroud(flow: Flow, frames_per_breath: float) -> np.ndarray:
    """[row, projection] (Zijp et al. 2004), with what lasts longer than a breath taken out."""
    strip = np.ascontiguousarray(flow.edges.T)
    strip -= cv2.blur(strip, (round(frames_per_breath) | 1, 1))
    return strip / (np.percentile(np.abs(strip), 98) + np.float32(1e-30))
