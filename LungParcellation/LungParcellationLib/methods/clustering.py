"""Voxels grouped by their motion, and the overlap of two partitions.

k-means minimises  Σ |f(voxel) − centre(cluster)|²,  where f holds a voxel's coefficients on the leading singular
vectors (Roy Chowdhury and Dutta 2019, section 2.3). The consensus is a majority vote over a Bayesian bootstrap.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import scipy
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from LungParcellationLib.methods.hosvd import Hosvd
from LungParcellationLib.options import SubjectOptions
from OrganMotionLib.job import SILENT, Progress

RESTARTS = 10
RESAMPLES = 24
FITTED_VOXELS = 8000  # place the centres as well as all would
LLOYD_STEPS = 10  # settle the centres; more only slide them along a valley in which the cost is flat
DEEPEST_PERCENTILE = 98  # the bands span the motion up to here, and leave outliers out
BAND_SHARE = 4  # a first centre is the mean of a quarter of a region's share of the voxels


@dataclass(frozen=True, eq=False)
class Partition:
    """Both (voxel,): its cluster, from 0, and the share of the resamples that put it there."""

    labels: np.ndarray
    certainty: np.ndarray


def consensus(
    motion: Hosvd, options: SubjectOptions, kept: np.ndarray | bool = True, progress: Progress = SILENT
) -> Partition:
    """The majority over resamples of the cohort's mean motion, each starting from bands of how far voxels move.

    Motion is a continuum, so k-means has several optima that nearly tie, and random starts draw lots among them.
    A fixed start keeps to one, and gives each cluster the same number in every resample.

    kept: which of (subject, gate, direction) take part; it broadcasts.
    """

    def bands(features: np.ndarray, _voxels: np.ndarray) -> np.ndarray:
        magnitude = np.linalg.norm(features, axis=1)
        middles = (np.arange(options.regions) + 0.5) / options.regions * np.percentile(magnitude, DEEPEST_PERCENTILE)
        nearest = np.argsort(np.abs(magnitude - middles[:, None]), axis=1, kind="stable")
        count = len(magnitude) // (BAND_SHARE * options.regions) + 1
        return features[nearest[:, :count]].mean(1)

    votes = _votes(motion, options, kept, motion.mean_patterns, bands, progress)
    return Partition(votes.argmax(0).astype(np.uint8), votes.max(0) / np.float32(RESAMPLES))


def plain(
    motion: Hosvd, options: SubjectOptions, kept: np.ndarray | bool = True, progress: Progress = SILENT
) -> Partition:
    """The paper's k-means++, with restarts. The resamples start from its result, and only rate it.

    kept: which of (subject, gate, direction) take part; it broadcasts.
    """
    from sklearn.cluster import KMeans  # as slow to import as Slicer

    coefficients = motion.coefficients(motion.patterns(options.truncation, kept)).T
    drawn = np.random.default_rng(options.seed).permutation(len(coefficients))[: 4 * FITTED_VOXELS]
    with threadpool_limits(1, "openmp"):  # threads would wait on each other, and add in another order each time
        model = KMeans(options.regions, n_init=RESTARTS, random_state=options.seed).fit(coefficients[drawn])
        labels = model.predict(coefficients).astype(np.uint8)

    def means(features: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        members = labels[voxels] == np.arange(options.regions)[:, None]
        return members @ features / np.maximum(members.sum(1, keepdims=True), 1)

    votes = _votes(motion, options, kept, motion.patterns, means, progress)
    return Partition(labels, votes[labels, np.arange(len(labels))] / np.float32(RESAMPLES))


def _votes(
    motion: Hosvd,
    options: SubjectOptions,
    kept: np.ndarray | bool,
    patterns: Callable[[int, np.ndarray], np.ndarray],
    start: Callable[[np.ndarray, np.ndarray], np.ndarray],
    progress: Progress,
) -> np.ndarray:
    """(cluster, voxel). A resample weighs the subjects, or a lone one's gates, by the Bayesian bootstrap.

    `start(features, voxels)` gives the first centres from the drawn voxels' features, (voxel, feature).
    """
    random = np.random.default_rng(options.seed)
    subjects, gates, _ = motion.shape
    votes = np.zeros((options.regions, motion.voxels), np.uint8)
    for resample in range(RESAMPLES):
        progress(resample / RESAMPLES)
        weights = random.exponential(size=(subjects, 1, 1) if subjects > 1 else (gates, 1)) * kept
        features = motion.coefficients(patterns(options.truncation, weights)).T.copy()
        drawn = random.integers(motion.voxels, size=FITTED_VOXELS)
        centres = _lloyd(features[drawn], start(features[drawn], drawn))
        votes[_nearest(features, centres), np.arange(motion.voxels)] += 1
    return votes


def _lloyd(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The centres (cluster, feature) after Lloyd's steps on features (voxel, feature). No cluster is left empty."""
    stop = (cv2.TERM_CRITERIA_MAX_ITER, LLOYD_STEPS, 0)
    labels = _nearest(features, centres).astype(np.int32)[:, None]
    return cv2.kmeans(features.astype(np.float32), len(centres), labels, stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]


def _nearest(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(voxel,): the number of its nearest centre."""
    return cdist(features, centres, "sqeuclidean").argmin(1)


def jaccard(labels: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """(cluster,): the index of each cluster of `labels` with its counterpart in `others`. Both: (voxel,), from 0."""
    shared = np.bincount(labels.astype(int) * count + others, minlength=count**2).reshape(count, count)
    union = shared.sum(0) + shared.sum(1)[:, None] - shared
    indices = shared / np.maximum(union, 1)
    return indices[scipy.optimize.linear_sum_assignment(indices, maximize=True)]
