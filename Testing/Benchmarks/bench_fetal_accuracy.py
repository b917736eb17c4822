"""How well FetalVolumePDM measures phantom and real livers. Every model is built anew without its test livers."""

import csv
import runpy
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from FetalVolumePDMLib.formats.livers import read_surface
from FetalVolumePDMLib.logic import FetalVolumePDMLogic
from FetalVolumePDMLib.methods import phantom, pipeline, protocol, training
from FetalVolumePDMLib.methods.mesh import Mesh
from FetalVolumePDMLib.methods.voxels import grid_around, voxelise
from FetalVolumePDMLib.options import FitOptions, ModelOptions
from FetalVolumePDMLib.scene.drawing import add_contours
from FetalVolumePDMLib.scene.inputs import read_contours
from FetalVolumePDMLib.scene.results import VolumeResults
from harness import PHANTOM, SEMI_SIMULATED, Row
from OrganMotionLib.errors import InputError
from OrganMotionLib.scene import host
from shared import SHARED, data

FIRST_SEED = 5000  # the method was developed on seeds below 1,000
FOLDS = 7


@dataclass
class Case:
    contours: list
    truth: Mesh
    volume_ml: float


@dataclass
class Result:
    error: float
    covered: bool
    surface: Mesh
    flagged: bool


@cache
def _cut():
    return runpy.run_path(SHARED / "cases" / "contours.py")["cut"]


def as_drawn(nodes):
    """Slicer's splines through the clicks."""
    loops = [loop for node in nodes for loop in read_contours(node)()]
    for node in nodes:
        host.remove_node(node)
    return loops


def cut_case(label, seed, **how):
    with tempfile.TemporaryDirectory() as scratch:
        _cut()(label, folder := Path(scratch), seed=FIRST_SEED + seed, **how)
        contours = as_drawn(FetalVolumePDMLogic().load_contours([folder / "contours.mrk.json"]))
        return Case(contours, Mesh(*read_surface(folder / "liver.nrrd")), float((folder / "volume_ml.txt").read_text()))


def score(model, case, options=None, suggested=0):
    """The fit, and one more for each suggested section drawn; None where it is refused."""
    contours, rng, results = case.contours, np.random.default_rng(FIRST_SEED), []
    with suppress(InputError):
        while True:
            outcome = pipeline.measure(model, contours, options or FitOptions())
            figures, (low, high) = outcome.figures, outcome.figures.interval_ml
            error, flagged = 100 * (figures.volume_ml / case.volume_ml - 1), bool(figures.flagged_contours)
            results.append(Result(error, low <= case.volume_ml <= high, outcome.surface, flagged))
            if len(results) > suggested:
                break
            clicks = protocol.draw(case.truth, VolumeResults.plane(figures.next_section), rng, misplacement=0)
            contours = contours + as_drawn(add_contours(clicks))
    return results + [None] * (suggested + 1 - len(results))


def error_row(what, kind, results, bias=None, sd=None):
    errors = np.array([result.error for result in results if result])
    measured = f"{errors.mean():+.2f} ± {errors.std(ddof=1):.2f}% in {len(errors)} fits"
    refused = len(results) - len(errors)
    target = ", ".join(f"{name} ≤ {limit}" for name, limit in (("bias", bias), ("SD", sd)) if limit)
    met = abs(errors.mean()) <= (bias or np.inf) and errors.std(ddof=1) <= sd and not refused if sd else None
    return Row(what, kind, measured + f", {refused} refused" * bool(refused), target, met)


def coverage_row(what, results):
    covered = 100 * np.mean([result.covered for result in results if result])
    return Row(what, SEMI_SIMULATED, f"{covered:.1f}% of {sum(map(bool, results))}", "85–95%", 85 <= covered <= 95)


def build(livers):
    return training.build(livers, ModelOptions(poses=0))


def phantom_labels(folder, count=11):
    """Label maps with voxels of 0.7 mm, from 10 to 29 mL."""
    paths = [Path(folder, f"{number}.nrrd") for number in range(count)]
    for number, (path, volume) in enumerate(zip(paths, np.linspace(10, 29, count), strict=True)):
        liver = phantom.liver(FIRST_SEED + number, volume)
        image = sitk.GetImageFromArray(voxelise(liver, grid_around(liver.points, 0.7)).astype(np.uint8))
        image.SetSpacing([0.7] * 3)
        image.SetDirection([-1, 0, 0, 0, -1, 0, 0, 0, 1])
        sitk.WriteImage(image, path)
    return paths


def read_livers(paths):
    return [training.solid(*read_surface(path)) for path in paths]


def real_folds():
    """The files, and each one's fold. Likely repeats of a subject share theirs."""
    with (data("livers") / "index.csv").open() as file:
        rows = list(csv.DictReader(file))
    subjects = sorted({row["likely_subject"] for row in rows})
    paths = [data("livers") / f"{row['case']}.nii.gz" for row in rows]
    return paths, [subjects.index(row["likely_subject"]) % FOLDS for row in rows]


def measure_papers_experiment():
    with tempfile.TemporaryDirectory() as folder:
        livers, results, genetic = read_livers(paths := phantom_labels(folder)), [], []
        for number, path in enumerate(paths):
            model = build(livers[:number] + livers[number + 1 :])
            cases = [cut_case(path, 15 * number + pose) for pose in range(15)]
            results.append([score(model, case)[0] for case in cases])
            genetic += score(model, cases[0], FitOptions(method="genetic"))
    yield error_row("11 livers of 10–29 mL, leave one out, 15 poses, scheme 2", PHANTOM, np.ravel(results), 0.5, 2.2)
    default = [poses[0] for poses in results]
    ours, theirs = (np.sqrt(np.mean([result.error**2 for result in each])) for each in (default, genetic))
    measured = f"{ours:.1f}% against {theirs:.1f}%"
    yield Row("Their first poses: RMS error, default against genetic", PHANTOM, measured, "no worse", ours <= theirs)


def measure_real_livers():
    paths, folds = real_folds()
    livers, plain, tilted, more, distances = read_livers(paths), [], [], [], []
    for fold in range(FOLDS):
        model = build([liver for liver, own in zip(livers, folds, strict=True) if own != fold])
        for number in np.flatnonzero(np.equal(folds, fold)):
            first, _, last = score(model, case := cut_case(paths[number], number), suggested=2)
            plain += [first, *score(model, cut_case(paths[number], 100 + number))]
            tilted += score(model, cut_case(paths[number], 200 + number, tilt_degrees=5))
            more.append(last)
            if first:
                both = np.r_[
                    case.truth.distances(first.surface.sample(300)[0]),
                    first.surface.distances(case.truth.sample(300)[0]),
                ]
                distances.append(100 * both.mean() / case.truth.length)
    yield error_row(f"77 real adult livers, {FOLDS} folds, scheme 2, any pose", SEMI_SIMULATED, plain, 1, 4.0)
    yield error_row("The same, with 5° of tilt", SEMI_SIMULATED, tilted, sd=4.5)
    distance = np.mean(distances)
    yield Row("Mean surface distance, both ways", SEMI_SIMULATED, f"{distance:.2f}% of length", "≤ 2%", distance <= 2)
    yield error_row("The same, plus two suggested sections", SEMI_SIMULATED, more, sd=2.2)
    yield coverage_row("90% interval, three sections", plain + tilted)
    yield coverage_row("90% interval, five sections", more)
    made = [result for result in plain + tilted + more if result]
    flagged = f"{sum(result.flagged for result in made)} of {len(made)}"
    yield Row("Fits of a still liver that flag a contour", SEMI_SIMULATED, flagged)


def measure_prior():
    cases = (cut_case(path, 300 + number, scale=0.24) for number, path in enumerate(real_folds()[0]))
    results = [score(phantom.prior(), case)[0] for case in cases]
    yield error_row("Built-in prior on the real livers at scale 0.24", SEMI_SIMULATED, results, 2, 5.5)
    yield coverage_row("90% interval, built-in prior", results)
