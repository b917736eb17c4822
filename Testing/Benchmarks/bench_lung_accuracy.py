"""Registration against real landmarks; volumes, regions and marker advice against the phantoms' own motion."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from harness import PHANTOM, REAL, SEMI_SIMULATED, Row
from lung_cases import (
    LPS,
    itv_case,
    itv_scores,
    landmarks_of,
    liver_pairs,
    plain_partition,
    pleural_patient,
    pleural_phantom,
    pleural_scores,
    popi_landmarks,
    random_cohort,
    sphere,
    subject,
    true_path,
    true_tensor,
)
from LungParcellationLib.formats.cache import Cache
from LungParcellationLib.formats.scans import read_gates
from LungParcellationLib.methods import advice, body, breath, clustering, motion, pair, parcellation, pet, phantom, skin
from LungParcellationLib.methods.targets import Target
from LungParcellationLib.options import MarkerOptions, MotionOptions, ParcellationOptions, PetOptions, RegisterOptions
from OrganMotionLib.methods.geometry import Volume, transformed
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.trajectory import Trajectory
from shared import data

VOXEL_MM, OTHER_COHORTS_MM = 3.0, 6.0
SLIDING_VOXELS = 2


def measure_popi():
    truth = popi_landmarks()
    targets = [Target(str(number), point) for number, point in enumerate(truth[6])]
    gates = read_gates([data("popi-4dct") / "dicom"])
    paths = breath.study_breath(subject(gates), targets, MotionOptions(target_gate=6)).paths
    errors = np.delete(
        np.linalg.norm(np.array([path.positions for path in paths]).swapaxes(0, 1) - truth, axis=2), 6, 0
    )
    measured = f"{errors.mean():.2f} mm ({errors.mean(1).min():.2f}–{errors.mean(1).max():.2f} by gate)"
    yield Row("POPI, 40 landmarks from gate 60 to the other nine", REAL, measured, "≤ 1.2 mm", errors.mean() <= 1.2)
    experts = [Trajectory("", path, np.ones(len(path))) for path in truth.swapaxes(0, 1)]
    own, theirs = (np.mean([path.figures().travel_3d_mm for path in each]) for each in (paths, experts))
    measured = f"{own:.2f} mm against {theirs:.2f} mm: {own / theirs - 1:+.0%}"
    yield Row("Their mean travel", REAL, measured, "within 10%", abs(own / theirs - 1) <= 0.1)


def liver_error(paths, turn=(0, 0, 0), shift=(0, 0, 0), is_resampled=False):
    """The moving image is put elsewhere by its header, or turned on its own voxels."""
    fixed, moving = (read_gates([path])[0] for path in paths)
    pose, centre = np.eye(4), np.mean(moving.grid.bounds, 0)
    pose[:3, :3] = Rotation.from_rotvec(turn, degrees=True).as_matrix()
    pose[:3, 3] = centre - pose[:3, :3] @ centre + shift
    posed = Volume(moving.values, pose @ moving.ijk_to_ras)
    if is_resampled:
        values = ndimage.map_coordinates(moving.values.astype(np.float32), posed.grid.places(moving.grid.points()))
        posed = Volume(values, moving.ijk_to_ras)
    start, end = (landmarks_of(path) * LPS for path in paths)
    return pair.register_pair(fixed, posed, RegisterOptions(), (start, transformed(pose, end))).figures.landmarks


def measure_liver():
    pairs = liver_pairs()
    plain = np.array([liver_error(paths).landmark_error_mm for paths in pairs])
    for name, own in (("18", plain[:2]), ("19", plain[2:])):
        measured = f"{own.mean():.2f} mm ({own[0]:.2f}, {own[1]:.2f})"
        yield Row(f"Liver MR {name}, landmark error", REAL, measured, "≤ 1.4 mm", own.mean() <= 1.4)
    for words, change in (
        ("another origin and a turn of 10° in the header", {"turn": (0, 6, 8), "shift": (90, -70, 430)}),
        ("the voxels turned by 10° in the slices", {"turn": (10, 0, 0), "is_resampled": True}),
    ):
        worst = np.max([liver_error(paths, **change).landmark_error_mm for paths in pairs] - plain)
        yield Row(f"The same with {words}", REAL, f"at most {worst:+.2f} mm", "within 0.2 mm", worst <= 0.2)


def measure_itv():
    for seed, voxel, diameter, depth, gate in ((21, 2.5, 20, 25, 0), (22, 2.0, 16, 15, 3), (23, 3.0, 32, 30, 5)):
        torso = replace(phantom.patient(voxel, seed), tumour_mm=diameter, depth=depth, gates=10, view=(-70, 100))
        path = true_path(torso)
        target = Target.segment("1", Volume(sphere(torso.grid, path[gate], diameter), torso.grid.ijk_to_ras))
        found = breath.study_breath(subject(torso.scan()), [target], MotionOptions(target_gate=gate))
        itv = np.zeros(torso.grid.shape, bool)
        itv[found.carried[0].box] = found.carried[0].whole_breath
        held, excess = itv_scores(itv, torso.grid, path, diameter)
        what = f"ITV of a {diameter} mm lesion that travels {np.ptp(path[:, 2]):.0f} mm, in {voxel:g} mm voxels"
        measured = f"holds {held:.1%}; {excess:.1%} larger"
        yield Row(what, PHANTOM, measured, "≥ 99%; ≤ 15%", held >= 0.99 and excess <= 0.15)


def measure_small_itv():
    """These seeds chose no setting."""
    for voxels, spacings in ((5, (2.5, 3, 4, (2, 2, 3))), (3, (3, 4, (2, 2, 3), (2.5, 2.5, 5)))):
        cases = enumerate(map(np.array, spacings), 100 * voxels)
        held, excess = np.transpose([itv_case(seed, spacing, voxels * spacing.max()) for seed, spacing in cases])
        measured = f"the least holds {held.min():.1%}; {excess.min():.0%}–{excess.max():.0%} larger"
        what = f"ITVs of {len(held)} lesions that span {voxels} slices"
        yield Row(what, PHANTOM, measured, "≥ 99%", held.min() >= 0.99)


def measure_pleural_tumours():
    """These seeds chose no setting. The spacing, the diameter, and by how much it is sunk into the wall, in mm."""
    cases = (((1.5, 1.5, 2), 10, 2), ((2, 2, 2), 14, 4), ((2, 2, 3), 16, 1), ((1.5, 1.5, 3), 22, 5))
    for kind, make in ((PHANTOM, pleural_phantom), (SEMI_SIMULATED, pleural_patient)):
        for slides, words in ((True, "slide on"), (False, "are fixed to")):
            scores = []
            for seed, (spacing, diameter, sunk_mm) in enumerate(cases, 900 + 10 * slides):
                gates, path = make(seed, np.array(spacing), diameter, sunk_mm, slides)
                scores.append(pleural_scores(gates, path, diameter, seed % len(gates)))
            segment, point, held = np.transpose(scores)
            measured = (
                f"worst error {segment.max():.1f} mm as a segment, {point.max():.1f} mm as a point; "
                f"the least ITV holds {held.min():.1%}"
            )
            met = max(segment.max(), point.max()) <= 1 and held.min() >= 0.99
            yield Row(
                f"{len(cases)} tumours of 10–22 mm that {words} the chest wall", kind, measured, "≤ 1 mm; ≥ 99%", met
            )


@cache
def cohort_result(seed):
    torsos = random_cohort(seed, OTHER_COHORTS_MM) if seed else phantom.cohort(VOXEL_MM)
    return torsos, parcellation.parcellate([subject(torso.scan()) for torso in torsos], ParcellationOptions())


def within_regions(tensor, labels):
    """The sum of squares that k-means minimises."""
    return sum(tensor[..., labels == label].var(-1).sum() * np.sum(labels == label) for label in np.unique(labels))


def measure_regions():
    torsos, found = cohort_result(0)
    figures = found.figures
    truth = true_tensor(torsos, figures.exhale_gate, figures.reference_subject - 1, found.template.body)
    reference = plain_partition(truth)
    indices = clustering.jaccard(found.template.regions - 1, reference, 4)
    measured = ", ".join(f"{index:.2f}" for index in indices)
    yield Row(
        "Jaccard of each region against k-means of the true motion", PHANTOM, measured, "≥ 0.85", indices.min() >= 0.85
    )
    own, theirs = (within_regions(truth, labels) for labels in (found.template.regions, reference))
    what = "Variance of the true motion within the regions, over that within those of k-means"
    yield Row(what, PHANTOM, f"{own / theirs:.2f}", "≤ 1.05", own <= 1.05 * theirs)
    torso, body_of = torsos[figures.reference_subject - 1], found.template.body
    is_organ = torso.model_points(body_of.grid, torso.phase(figures.exhale_gate[figures.reference_subject - 1]))[1]
    depth = ndimage.distance_transform_edt(is_organ) + ndimage.distance_transform_edt(~is_organ)
    clear = depth[body_of.torso] > SLIDING_VOXELS
    own, theirs = (within_regions(truth[..., clear], labels[clear]) for labels in (found.template.regions, reference))
    what = f"The same, over {SLIDING_VOXELS} voxels from where organs slide on the wall"
    yield Row(what, PHANTOM, f"{own / theirs:.2f}, in {clear.mean():.0%} of the torso", "≤ 1.05", own <= 1.05 * theirs)
    cohorts = [cohort_result(seed)[1].figures for seed in range(5)]
    least = [each.least_jaccard_subjects for each in cohorts]
    without = sum(each.atypical_subject is not None for each in cohorts)
    measured = ", ".join(f"{index:.2f}" for index in least) + f"; {without} set a subject aside"
    yield Row("Least Jaccard, leaving one out, in five cohorts", PHANTOM, measured, "≥ 0.85", min(least) >= 0.85)


def measure_atypical_subject():
    """Four abdominal breathers and a thoracic one, against the regions of the four alone."""
    shares = 0.1, 0, 0.15, 0.05, 0.95
    torsos = [replace(torso, chest=share) for torso, share in zip(random_cohort(41, 7), shares, strict=True)]
    subjects, options = [subject(torso.scan()) for torso in torsos], ParcellationOptions(reference_subject=1)
    with TemporaryDirectory() as folder:
        recall = Cache(Path(folder)).recall
        found = parcellation.parcellate(subjects, options, recall)
        four = parcellation.parcellate(subjects[:4], replace(options, robustness=False), recall)
    agreement = clustering.jaccard(found.template.regions - 1, four.template.regions - 1, 4).min()
    least = found.figures.least_jaccard_subjects
    measured = f"{agreement:.2f} against the regions of the four alone; {least:.2f} leaving one out"
    what = "Least Jaccard, with one thoracic breather among four abdominal ones"
    yield Row(what, PHANTOM, measured, "≥ 0.85", min(agreement, least) >= 0.85)


def measure_advice():
    """The PET study runs on the patient's true motion, with so many counts that noise picks no winner."""
    template, patient = cohort_result(0)[1].template, phantom.patient()
    with serial_blas():
        image = patient.image(0)
        torso = body.find_body(image)
        advised = advice.advise(template, [image], patient.lesions, MarkerOptions(sites=1)).sites
        surface = skin.find_skin(torso)
        front = surface.points[surface.normals[:, 1] > 0.7]
        rivals = front[np.unique(front[:, [0, 2]] // [60, 20], axis=0, return_index=True)[1]]
        points = np.vstack([np.column_stack([advised[axis] for axis in "ras"]), rivals])
        sites = {str(number): point for number, point in enumerate(points)}
        truth = motion.Motion(torso, patient.true_fields(torso.grid, 0), 0)
        paths = [Trajectory(str(n + 1), true_path(patient, n), np.ones(patient.gates)) for n in range(2)]
        recovery = pet.simulate(truth, paths, sites, PetOptions(counts=100_000)).recovery
    for number, name in enumerate(("low", "high")):
        values = np.array([recovery[site][number] for site in sites])
        loss, worst = 1 - values[number] / values.max(), 1 - values.min() / values.max()
        measured = f"loses {loss:.1%} against the best of {len(values)} sites; the worst loses {worst:.1%}"
        yield Row(f"Advised site, {name} lesion", PHANTOM, measured, "within 2%", loss <= 0.02)
