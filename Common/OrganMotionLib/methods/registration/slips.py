"""Puts the border between two motions where the images have it.

Coarse levels cannot tell a thin body wall from the liver that slides along it, and drag the wall along. No small step
leads back from there. So each node is offered the motion of its surroundings, and of the parts that move as one.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from OrganMotionLib.job import Progress
from OrganMotionLib.methods.parallel import map_threads
from OrganMotionLib.methods.registration.level import Level
from OrganMotionLib.methods.registration.sampling import per_axis, resize, smooth

REACH_NODES = 2
PATCH_NODES = 0.7
MARGIN = 0.02  # by which an offer must fit better
AGREEMENT = 0.02  # the misfit that a difference of 1 mm from the neighbours is worth
ROUNDS = 2
LONGEST_SLIP_MM = 45.0
MOST_SHIFTS = 2
LEAST_PEAK = 0.45  # of the highest


def rigid_rivals(level: Level) -> tuple[np.ndarray, ...]:
    """Fields (3, 1, 1, 1): rest, and the shifts that best match what rest does not.

    These are the peaks of a cross-correlation, a search over all shifts that cannot stop at a nearer optimum. Where the
    rigid start has followed the liver, one of them is the body wall; where it has followed the wall, the liver.
    """
    rest = np.zeros((3, 1, 1, 1), np.float32)
    warped, trust = level.warped(rest, restore_contrast=False)
    fixed, moving = (features[0] * trust for features in (level.fixed, warped))
    products = smooth(np.array([fixed * moving, fixed * fixed, moving * moving]), (1.5,) * 3)
    unmatched = fixed * (1 - np.clip(products[0] / np.sqrt(products[1] * products[2] + 1e-3), 0, 1)) ** 2
    reach = np.minimum(np.ceil(LONGEST_SLIP_MM / level.spacing).astype(int), np.array(level.shape) // 2)
    padded = [fft.next_fast_len(int(count), real=True) for count in level.shape + reach]
    correlation = fft.irfftn(fft.rfftn(unmatched, padded).conj() * fft.rfftn(moving, padded), padded)
    correlation = correlation[np.ix_(*(np.arange(-voxels, voxels + 1) for voxels in reach))]
    is_peak = (correlation == ndimage.maximum_filter(correlation, 3)) & (correlation > LEAST_PEAK * correlation.max())
    shifts = np.argwhere(is_peak)[np.argsort(-correlation[is_peak])[:MOST_SHIFTS]] - reach
    return rest, *(per_axis(shift * level.spacing) for shift in shifts if np.abs(shift).max() > 1)


def choose(level: Level, field: np.ndarray, rivals: Sequence[np.ndarray], progress: Progress) -> np.ndarray:
    """At each node, the best of `field`, its shifted copies and the `rivals`."""
    offers = np.array([field, *rivals, *_shifted(field, REACH_NODES)])
    present, trusted = _misfit(level, field)

    def loss(offer: np.ndarray) -> np.ndarray:
        misfit, trust = _misfit(level, offer)
        return resize((misfit - present) * (trust * trusted), field.shape[1:])  # what leaves the view has no say

    losses = [np.full(field.shape[1:], -MARGIN), *map_threads(loss, list(offers[1:]), progress)]
    costs = smooth(np.array(losses), (PATCH_NODES,) * 3)
    chosen = _cheapest(offers, costs)
    for _ in range(ROUNDS):
        progress(1)
        neighbours = np.array(_shifted(chosen, 1))
        apart = np.array([np.sqrt(((offer - neighbours) ** 2).sum(1)).mean(0) for offer in offers])
        chosen = _cheapest(offers, costs + AGREEMENT * apart)
    return chosen


def _misfit(level: Level, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    warped, trust = level.warped(field, restore_contrast=False)
    return np.abs(warped - level.fixed).sum(0), trust


def _shifted(field: np.ndarray, by: int) -> list[np.ndarray]:
    return [
        field.take(np.arange(field.shape[axis]) + shift, axis, mode="clip") for axis in (1, 2, 3) for shift in (-by, by)
    ]


def _cheapest(offers: np.ndarray, costs: np.ndarray) -> np.ndarray:
    return np.take_along_axis(offers, costs.argmin(0)[None, None], 0)[0]
