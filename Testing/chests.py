"""Scans of ellipsoids that move in ways of their own, and the counts that a scanner would record of them."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
from scipy import ndimage

from CBCTSortingLib.methods import phantom

# Centre at rest in RAS, radius, density, and mm moved by a full breath and by its rate of change.
BALLS = {
    "fixed": ((-66, -25, 20), 8, 0.8, (0, 0, 0), (0, 0, 0)),
    "rib": ((126, 5, 0), 7, 0.7, (0, 0, 0), (0, 0, 0)),
    "loop": ((66, 15, 40), 9, 0.8, (0, 0, -14), (0, 3, 0)),
}


def paths(amplitude):
    rate = np.gradient(amplitude) / np.abs(np.gradient(amplitude)).max()
    return {name: at + np.outer(amplitude, by) + np.outer(rate, loop) for name, (at, _, _, by, loop) in BALLS.items()}


def scan_of(parts_at, made):
    """`made` with other projections. parts_at(view) gives centres, half axes and densities."""
    with patch.object(
        phantom, "ellipsoids", lambda view: [(np.array(c, float), np.array(r, float), d) for c, r, d in parts_at(view)]
    ):
        frames = [phantom.line_integrals(made.geometry, view, view) for view in range(len(made.amplitude))]
    noise = np.random.default_rng(0).normal(0, 0.01, np.shape(frames))
    return replace(made.scan, frames=(frames + noise).astype(np.float32))


def trunk(depth):
    lungs = [((66 * side, 5, 50 - 9 * depth), (52, 68, 95 + 9 * depth), -0.8) for side in (-1, 1)]
    return [((0, 0, 0), (150, 105, 900), 1), ((0, -68, 0), (16, 16, 900), 0.6), *lungs]


def with_balls(made):
    places = paths(made.amplitude)

    def parts_at(view):
        return trunk(made.amplitude[view]) + [(places[name][view], [r] * 3, d) for name, (_, r, d, *_) in BALLS.items()]

    return scan_of(parts_at, made)


def moved_on_couch(made, shifts):
    """The phantom's scan with the whole patient moved by shifts, (views, 3) in RAS mm."""
    chest = [phantom.ellipsoids(depth) for depth in made.amplitude]
    return scan_of(lambda view: [(centre + shifts[view], *rest) for centre, *rest in chest[view]], made)


def couch_shifts(geometry, when, size, turn=0):
    """(views, 3): a step of `size` mm after this share of the scan, `turn` degrees off the beam at that moment.

    With None for `when`, it is a steady drift, and the beam is that of the first view.
    """
    share = np.arange(len(geometry.orbit)) / len(geometry.orbit)
    angle = np.radians(geometry.orbit.angle[int((when or 0) * len(share))] + turn)
    return size * np.outer(share if when is None else share >= when, [-np.sin(angle), np.cos(angle), 0])


def height(volume, near, radius):
    """Of a bright ball: where its core stands out most from the ring around it."""
    heights, turns = np.arange(-26, 26, 0.25), np.linspace(0, 2 * np.pi, 12, endpoint=False)
    ring = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
    axis = near + np.outer(heights, [0, 0, 1])[:, None]
    profile = volume.at(axis + 0.4 * radius * ring).mean(1) - np.median(volume.at(axis + (radius + 4) * ring), 1)
    return near[2] + heights[ndimage.gaussian_filter1d(profile, 0.6 * radius / 0.25).argmax()]


def recorded(made, blades=4, scatter=0.12, bow_tie=True):
    """Counts and the air scan: a parabolic bow-tie, and scatter with an exponential kernel."""
    geometry, (rows, columns) = made.geometry, made.scan.frames.shape[1:]
    across = geometry.first_pixel[0, 0] + geometry.detector.pitch[0] * np.arange(columns)
    air = np.tile(40_000 * np.exp(-bow_tie * np.minimum((across / 170) ** 2, 1.6)), (rows, 1))
    air[:blades] *= 0.02
    air[rows - blades :] *= 0.02
    primary = air * np.exp(-made.scan.frames)
    scattered = primary * np.maximum(made.scan.frames, 0)
    for axis in (1, 2):
        kernel = np.exp(-np.abs(np.arange(-40, 41)) * geometry.detector.pitch[0] / 45)
        scattered = ndimage.convolve1d(scattered, kernel / kernel.sum(), axis)
    return (primary + scatter * scattered).astype(np.uint16), air.astype(np.uint16)
