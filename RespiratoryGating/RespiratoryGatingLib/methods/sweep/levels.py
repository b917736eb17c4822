"""The change of the end-exhale level from clip to clip, where no speckle is followed through the pause.

Each clip is joined to its neighbour in space, by a minimum spanning tree. Their nearest frames are moved to end-exhale,
and the breathing depth that is left between them maximises their normalised cross-correlation.

Anatomy that crosses the gap between two planes obliquely also seems to move, by a share of that gap. So the levels
stay as the breaths' own end-exhales set them, unless those of some two clips differ significantly against this error.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from OrganMotionLib.methods.timeline import Timeline
from RespiratoryGatingLib.methods.frames import spread_out
from RespiratoryGatingLib.methods.sweep.deformation import Deformation, Textures, pixel_grid
from RespiratoryGatingLib.methods.sweep.probe import corners, normals
from RespiratoryGatingLib.methods.tracking.views import correlation_of, vertex

TREE_FRAMES = 32  # of a clip, by which its neighbour is found
PAIR_FRAMES = 1000  # of a clip, among which the nearest are
PAIRS = 4
DEPTH_AS_GAP_MM = 2.0  # between planes, which costs a pair as much as a whole breath between its frames
# By level of the pyramid, the depths that are tried round the best so far, and the least correlation that counts.
SEARCH = ((2, np.linspace(-0.9, 0.9, 37), 0.2), (1, np.linspace(-0.12, 0.12, 9), 0.15))
BEAM_MM = 1.0  # planes nearer than this show the same speckle

# Standard deviations of a measured step, as found on simulated livers.
STEP_ERROR_MM = 0.1
OBLIQUE_ERROR = 0.07  # of the gap
OBLIQUE_BIAS = 0.025  # of the gap: the part that all steps of a sweep share
SIGNIFICANT = 2.5  # standard deviations


@dataclass(frozen=True)
class ClipLevels:
    correction: np.ndarray  # (frames,), of the breathing depth
    unseen_mm: float  # the least change that counts as significant; infinite if some clips have nothing in common


def clip_levels(
    textures: Textures, model: Deformation, poses: np.ndarray, usable: np.ndarray, timeline: Timeline, breath_mm: float
) -> ClipLevels:
    """poses: (frames, 4, 4), pixels to mm. usable: (frames,). breath_mm: the tissue's travel for a depth of 1."""
    clips = [np.flatnonzero(usable & (timeline.clip == number)) for number in np.unique(timeline.clip[usable])]
    correction = np.zeros(len(timeline))
    if len(clips) < 2:
        return ClipLevels(correction, 0.0)
    at_rest = model.rest_poses(np.nan_to_num(poses))
    places = corners(at_rest, textures.box).reshape(len(poses), -1) / 2  # distances are then the corners' RMS
    states = np.column_stack([places, DEPTH_AS_GAP_MM * model.states[:, 0]])
    edges = _neighbours(clips, places)
    measured = [_step(textures, model, at_rest, _nearest_pairs(clips[a], clips[b], states)) for a, b in edges]
    steps, gaps_mm = np.transpose(measured)
    incidence = np.diff(np.eye(len(clips))[edges], axis=1)[:, 0]  # (edges, clips)
    to_levels = np.linalg.pinv(incidence)
    levels = to_levels @ np.nan_to_num(steps)
    error_mm = _errors_between(to_levels, gaps_mm)
    unseen_mm = SIGNIFICANT * float(error_mm.max()) if np.isfinite(steps).all() else np.inf
    if np.all(breath_mm * np.abs(levels[:, None] - levels) <= SIGNIFICANT * error_mm):
        return ClipLevels(correction, unseen_mm)
    for clip, level in zip(clips, levels - np.median(levels), strict=True):
        correction[timeline.clip == timeline.clip[clip[0]]] = level
    return ClipLevels(correction, unseen_mm)


def _neighbours(clips: list[np.ndarray], places: np.ndarray) -> np.ndarray:
    """(clips − 1, 2): numbers of clips that are to be compared. places: (frames, 12), in mm."""
    samples = [places[clip[np.linspace(0, len(clip) - 1, TREE_FRAMES).astype(int)]] for clip in clips]
    everywhere = np.concatenate(samples)
    apart = np.array([cdist(own, everywhere).min(0).reshape(len(clips), -1).min(1) for own in samples])
    return np.column_stack(minimum_spanning_tree(np.triu(apart + 1, 1)).nonzero())  # a distance of 0 would be no edge


def _nearest_pairs(first: np.ndarray, second: np.ndarray, states: np.ndarray) -> list[tuple[int, int]]:
    """Frames of two clips that are alike in place and depth. states: (frames, 13), in mm."""
    first = first[spread_out(len(first), PAIR_FRAMES)]
    second = second[spread_out(len(second), PAIR_FRAMES)]
    apart = cdist(states[first], states[second])
    return [(first[row], second[apart[row].argmin()]) for row in np.argsort(apart.min(1), kind="stable")[:PAIRS]]


def _step(
    textures: Textures, model: Deformation, poses: np.ndarray, pairs: list[tuple[int, int]]
) -> tuple[float, float]:
    """How much deeper the second frames' breath is than the model says, or NaN; and the planes' gap in mm."""
    step = np.nan
    gap_mm = 0.0
    for level, offsets, least in SEARCH:
        depths = np.nan_to_num(step) + offsets
        scores, gaps = zip(*(_scores(textures, model, poses, pair, level, depths) for pair in pairs), strict=True)
        score = np.mean(scores, 0)
        best = int(score.argmax())
        if score[best] < least or best in (0, len(depths) - 1):
            break
        step = depths[best] + (depths[1] - depths[0]) * vertex(score, best)
        gap_mm = float(np.mean(gaps))
    return step, gap_mm


def _scores(
    textures: Textures, model: Deformation, poses: np.ndarray, pair: tuple[int, int], level: int, depths: np.ndarray
) -> tuple[np.ndarray, float]:
    """(depths,): a pair's correlation, weighted to where its planes are nearest. And their mean gap, in mm."""
    first, second = pair
    size = textures.masks[level].shape[::-1]
    grid = pixel_grid(*size[::-1])
    fixed = textures.compensated(first, first, level, model)
    moving = textures.compensated(second, first, level, model)
    to_mm = poses[first] @ model.to_frame
    normal = normals(poses[[second]])[0]
    gap = np.abs(level * grid @ (normal @ to_mm[:3, :2]) + normal @ (to_mm[:3, 3] - poses[second, :3, 3]))
    is_organ = (cv2.resize(model.mobility, size) >= 1) & (fixed != 0) & (moving != 0)
    if not is_organ.any():
        return np.zeros(len(depths)), 0.0
    weight = (is_organ / (gap**2 + BEAM_MM**2)).astype(np.float32)
    field = cv2.resize(model.depth_field(second), size) / level
    moved = (cv2.remap(moving, grid + depth * field, None, cv2.INTER_LINEAR) for depth in depths.astype(np.float32))
    scores = [correlation_of(fixed, each, weight) for each in moved]
    return np.array(scores), float(gap[is_organ].mean())


def _errors_between(to_levels: np.ndarray, gaps_mm: np.ndarray) -> np.ndarray:
    """(clips, clips): the SD of the difference of two levels, in mm. to_levels: (clips, edges). gaps_mm: (edges,)."""

    def along_paths(values: np.ndarray) -> np.ndarray:
        """Two rows of `to_levels` differ by ±1 on the edges between their clips, and by 0 elsewhere."""
        return np.asarray(cdist(to_levels, to_levels, "cityblock", w=values))

    variances = (STEP_ERROR_MM + OBLIQUE_ERROR * gaps_mm) ** 2
    return np.sqrt(along_paths(variances) + (OBLIQUE_BIAS * along_paths(gaps_mm)) ** 2)
