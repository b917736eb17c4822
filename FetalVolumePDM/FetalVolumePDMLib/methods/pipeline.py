"""From contours to a surface, a volume with its interval, and what to check next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from FetalVolumePDMLib.figures import ChartFigures, SectionPlane, Suggestion, VolumeFigures
from FetalVolumePDMLib.methods import advice, bayes, checks, genetic, growth, pose
from FetalVolumePDMLib.methods.mesh import Mesh
from FetalVolumePDMLib.methods.model import ShapeModel
from FetalVolumePDMLib.methods.protocol import Plane
from FetalVolumePDMLib.methods.sections import FEWEST_SECTIONS, Samples, Section, check_enough, gather, resample
from FetalVolumePDMLib.methods.voxels import grid_around, voxelise
from FetalVolumePDMLib.options import FitOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import Check
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.parallel import serial_blas

Z_90 = 1.645
MOST_SURPRISE, MOST_SD = 4, 0.25
MOST_SHIFT_EVIDENCE = 11.3  # chi-squared on three shifts, at 1%
MOST_SLIDE = 0.3  # lengths of the liver
LEAST_SD = 0.012  # fissures and edges that are finer than the mesh
MOST_VOXELS = 400**3
NO_LIVER = "No liver fits these contours. Check that each outlines the whole liver, and that all are of one scan."


@dataclass(frozen=True, eq=False)
class Outcome:
    surface: Mesh
    uncertainty: np.ndarray  # each point's SD along the normal, in mm
    mask: Volume
    residuals: dict[str, np.ndarray]
    outlines: dict[str, np.ndarray]  # the points of all contours, as they were when fitted
    chart: growth.Chart | None
    figures: VolumeFigures


def fit_sections(
    model: ShapeModel, sections: Sequence[Section], protocol: bool = True, progress: Progress = SILENT
) -> tuple[bayes.Fit, list[int]]:
    """The fit, and the sections that disagree with the rest. Those were let slide to where they fit."""
    check_enough(sections)
    samples, gaps = Samples.of(sections), checks.crossing_gaps(sections)
    flagged = checks.disagreeing(sections, gaps)
    fit = bayes.fit(model, samples, flagged, protocol, progress)
    alone = {number: fit.shift_evidence(number) for number in np.flatnonzero(np.isnan(gaps).all(1)).tolist()}
    if alone and max(alone.values()) > MOST_SHIFT_EVIDENCE:
        if len(sections) == FEWEST_SECTIONS:  # any of the three could be the one
            raise InputError("The sections do not line up, as if the foetus moved. Draw one across them to tell which.")
        flagged = [*flagged, max(alone, key=alone.__getitem__)]
        fit = bayes.fit(model, samples, flagged, protocol, progress)
    slid_far = np.linalg.norm(fit.shifts, axis=1).max() * pose.scale_of(fit.matrix) > MOST_SLIDE
    if 2 * len(flagged) >= len(sections) or slid_far or not _misfit(fit).passed or fit.mesh.volume <= 0:
        raise InputError(NO_LIVER)
    if volume_sd(fit) > MOST_SD:
        raise InputError("These sections leave the volume open. Spread them over the liver, or draw one along it.")
    return fit, flagged


def _misfit(fit: bayes.Fit) -> Check:
    return Check(measure="Reduced chi-squared of the contours", value=float(fit.surprise), most=MOST_SURPRISE)


def widening(fit: bayes.Fit) -> float:
    """A liver that is unlike the model where it was drawn is unlike it elsewhere too."""
    return float(np.sqrt(max(fit.surprise, 0.85)))


def volume_sd(fit: bayes.Fit) -> float:
    """Of the volume's logarithm."""
    return float(np.linalg.norm([fit.volume_sd * widening(fit), fit.ambiguity, LEAST_SD]))


def measure(
    model: ShapeModel,
    contours: Sequence[np.ndarray],
    options: FitOptions,
    left_out: Sequence[np.ndarray] = (),
    chart: growth.Chart | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    sections, check_sections = gather(contours), gather(left_out, "Check contour")
    with serial_blas():
        share = 0.9 if options.method == "bayes" else 0.05
        fit, flagged = fit_sections(model, sections, options.protocol, progress.part(0, share, "Fitting"))
        surface, sd = fit.surface, volume_sd(fit)
        uncertainty = np.sqrt(fit.normal_covariance.diagonal().clip(0)) * widening(fit) / pose.scale_of(fit.matrix)
        if options.method == "genetic":
            points = fit.samples.points + fit.shifts[fit.samples.section]
            search = genetic.Search(model, points, fit.start, options.seed)
            surface = search.run(options.individuals, progress.part(share, 0.9, "Breeding"))
            # It has no uncertainty of its own: it gets the Bayesian fit's, and its distance from that fit.
            sd = float(np.hypot(sd, np.log(surface.volume / fit.surface.volume)))
            uncertainty = np.hypot(uncertainty, fit.surface.distances(surface.points))
        progress.part(0.9, 1, "Checking")
        suggestion, left = advice.next_section(fit)
        left = float(np.hypot(left * volume_sd(fit), np.sqrt(1 - left**2) * LEAST_SD) / volume_sd(fit))

    volume, residuals = surface.volume / 1000, _residuals(surface, contours, sections, flagged)
    interval = (volume * np.exp([-Z_90 * sd, Z_90 * sd])).tolist()
    chart, on_chart = None if options.weeks is None else chart or growth.chang_2003(), None
    if chart and options.weeks is not None:
        on_chart = ChartFigures(chart=chart.name, chart_weeks=[chart.weeks[0], chart.weeks[-1]])
        score, *ends = (chart.z_score(options.weeks, each) for each in (volume, *interval))
        if score is not None and (options.synthetic_z_score or not model.synthetic):
            on_chart = replace(on_chart, z_score=score, z_interval=[end for end in ends if end is not None])
    figures = VolumeFigures(
        volume_ml=volume,
        interval_ml=interval,
        length_mm=surface.length,
        sections=len(sections),
        protocol_used=fit.aim is not None,
        section_of_contour=residuals["section"].tolist(),
        residuals_mm=residuals["residual_mm"].tolist(),
        flagged_contours=residuals["contour"][residuals["disagrees"] > 0].tolist(),
        section_planes=[SectionPlane(**_plane(section)) for section in sections],
        next_section=Suggestion(**_plane(suggestion), narrows_percent=100 * (1 - left)),
        checks=[checks.against_left_out(surface, uncertainty, each) for each in check_sections],
        model_livers=len(model.shapes),
        synthetic_prior=model.synthetic,
        growth=on_chart,
        verification={"misfit": _misfit(fit)},
    )
    grid = grid_around(surface.points, options.spacing or surface.length / 100)
    if np.prod(grid.size, dtype=float) > MOST_VOXELS or min(grid.size) < 10:
        raise InputError("The spacing does not suit a liver of this size. Unset it, or choose another.")
    mask = Volume(voxelise(surface, grid), grid.ijk_to_ras)
    return Outcome(surface, uncertainty, mask, residuals, _outlines([*contours, *left_out]), chart, figures)


def _residuals(
    surface: Mesh, contours: Sequence[np.ndarray], sections: Sequence[Section], flagged: Sequence[int]
) -> dict[str, np.ndarray]:
    section_of = np.zeros(len(contours), int)
    for number, section in enumerate(sections):
        section_of[section.contours] = number
    return {
        "contour": np.arange(len(contours)) + 1,
        "section": section_of + 1,
        "residual_mm": checks.residual(surface, contours),
        "disagrees": np.isin(section_of, flagged).astype(int),
    }


def _plane(plane: Plane | Section) -> dict[str, Any]:
    return {"origin_ras": plane.origin.tolist(), "normal_ras": plane.normal.tolist()}


def _outlines(contours: Sequence[np.ndarray], count: int = 100) -> dict[str, np.ndarray]:
    r, a, s = np.vstack([resample(loop, count) for loop in contours]).T
    return {"contour": np.arange(len(contours)).repeat(count) + 1, "r": r, "a": a, "s": s}
