"""Whether contours agree with each other, and with a surface that was fitted without them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from FetalVolumePDMLib.figures import CheckSection
from FetalVolumePDMLib.methods.bayes import NOISE
from FetalVolumePDMLib.methods.mesh import Mesh, nearest_among
from FetalVolumePDMLib.methods.sections import Samples, Section, area, area_vector, distances_to, resample, span
from OrganMotionLib.job import SILENT, Progress

MOST_GAP = 0.025  # of the span of all contours
MOST_CHECK_SDS = 1.5


def crossing_gaps(sections: Sequence[Section], progress: Progress = SILENT) -> np.ndarray:
    """Contours of one still liver meet where their planes cross. How far each pair misses; NaN if they do not cross."""
    gaps = np.full((len(sections), len(sections)), np.nan)
    for (row, one), (column, other) in combinations(enumerate(sections), 2):
        progress(row / len(sections))
        misses = np.r_[
            distances_to(other.loops, one.crossings(other)[0]), distances_to(one.loops, other.crossings(one)[0])
        ]
        if len(misses) >= 4:  # fewer, and one only grazes the other
            gaps[row, column] = gaps[column, row] = np.median(misses)
    return gaps


def disagreeing(sections: Sequence[Section], gaps: np.ndarray) -> list[int]:
    """Sections that miss most of those they cross, worst first. One that is named no longer counts against others."""
    crosses, named = np.isfinite(gaps), list[int]()
    misses = np.nan_to_num(gaps) > MOST_GAP * span([loop for section in sections for loop in section.loops])
    while (shares := misses.sum(1) / (crosses.sum(1) + 0.1)).max() > 0.5:
        named.append(worst := int(shares.argmax()))
        misses[worst] = misses[:, worst] = crosses[worst] = crosses[:, worst] = False
    return named


def residual(surface: Mesh, loops: Sequence[np.ndarray]) -> np.ndarray:
    """Each loop's RMS distance from the surface."""
    distances = surface.distances(np.vstack([resample(loop, 60) for loop in loops]))
    return np.sqrt((distances.reshape(len(loops), -1) ** 2).mean(1))


def against_left_out(surface: Mesh, uncertainty: np.ndarray, section: Section, edge_sd: float) -> CheckSection:
    """The paper's check: a section that the fit never saw, beside the one that the fit predicts there."""
    points = Samples.of([section]).points
    distances = surface.distances(points)
    expected = np.hypot(uncertainty[nearest_among(points, surface.points)], np.hypot(NOISE * surface.length, edge_sd))
    predicted = sum(area_vector(loop) @ section.normal for loop in surface.cut(section.origin, section.normal).loops())
    drawn = sum(np.sign(area_vector(loop) @ section.normal) * area(loop) for loop in section.loops)
    return CheckSection(
        origin_ras=section.origin.tolist(),
        normal_ras=section.normal.tolist(),
        distance_mm=float(distances.mean()),
        area_difference_percent=float(100 * (abs(predicted) / drawn - 1)),
        agrees=bool(np.mean(distances / expected) <= MOST_CHECK_SDS),
    )
