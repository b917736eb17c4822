"""Plain, slow ways to the same answers, for tests and benchmarks to compare with."""

from itertools import product

import numpy as np


def splat(frames, poses, grid):
    """Each pixel shared among its eight voxels; the weighted mean as [k, j, i]."""
    total, weight = np.zeros((2, np.prod(np.add(grid.size, 1))))
    strides = np.array([1, grid.size[0] + 1, (grid.size[0] + 1) * (grid.size[1] + 1)])
    rows, columns = np.indices(frames[0].shape).reshape(2, -1)
    pixels = np.array([columns, rows, 0 * rows, 1 + 0 * rows], float)
    for frame, pose in zip(frames, poses, strict=True):
        place = np.maximum((np.linalg.inv(grid.ijk_to_ras) @ pose)[:3] @ pixels, 0)
        low = place.astype(int)
        shares, first = (1 - (place - low), place - low), strides @ low
        for x, y, z in product((0, 1), repeat=3):
            share, index = shares[x][0] * shares[y][1] * shares[z][2], first + strides @ (x, y, z)
            np.add.at(total, index, share * frame.ravel())
            np.add.at(weight, index, share)
    return np.where(weight > 1e-6, total / np.maximum(weight, 1e-6), 0).reshape(np.add(grid.shape, 1))[:-1, :-1, :-1]
