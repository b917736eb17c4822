import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import ConvexHull

from OrganMotionLib.methods.masks import convex_hull, holes_filled


@pytest.mark.parametrize("seed", range(5))
def test_the_hull_is_that_of_qhull_to_within_a_pixel(seed):
    mask = np.random.default_rng(seed).random((40, 50)) < 0.005
    faces = ConvexHull(np.argwhere(mask)).equations
    outside = np.max(np.moveaxis(np.indices(mask.shape), 0, -1) @ faces[:, :2].T + faces[:, 2], -1)
    hull = convex_hull(mask)
    assert hull[outside <= 0].all() and not hull[outside > 1].any()
    assert not convex_hull(np.zeros_like(mask)).any()


@pytest.mark.parametrize("seed", range(5))
def test_holes_are_filled_in_each_slice_alone(seed):
    mask = np.random.default_rng(seed).random((4, 20, 30)) < 0.5
    np.testing.assert_array_equal(holes_filled(mask), [ndimage.binary_fill_holes(plane) for plane in mask])
