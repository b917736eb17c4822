"""Boolean masks made solid, slice by slice."""

import cv2
import numpy as np
from scipy import ndimage

# (k, j, i): joins a voxel to its four neighbours in the slice, and to none in the next.
IN_SLICE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def convex_hull(mask: np.ndarray) -> np.ndarray:
    """(rows, columns): the filled convex hull of such a mask. An empty mask stays empty."""
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    hull = np.zeros(mask.shape, np.uint8)
    if outlines:
        cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(outlines)), (1,))
    return hull.view(bool)


def holes_filled(mask: np.ndarray) -> np.ndarray:
    """(k, j, i): with all that it encloses in each slice. One labelling is quicker than `binary_fill_holes`."""
    background = np.pad(~mask, ((0, 0), (1, 1), (1, 1)), constant_values=True)
    parts = ndimage.label(background, IN_SLICE)[0]
    return (parts != parts[:, :1, :1])[:, 1:-1, 1:-1]
