"""Registration against real landmarks; regions and marker advice against the phantoms' own motion."""

from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy.spatial import Delaunay

from harness import PHANTOM, REAL, Row, command_line
from lung_cases import landmark_errors, landmark_file, liver_pairs, plain_partition, subject, true_tensor
from LungParcellationLib.methods import advice, body, kmeans, motion, parcellation, pet, phantom, skin
from LungParcellationLib.options import MarkerOptions, ParcellationOptions, PetOptions
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.registration import jacobian

VOXEL_MM = 3.0


def folded_in_liver(field, fixed):
    """The liver is the hull of its landmarks."""
    rows = np.loadtxt(landmark_file(fixed), str, delimiter=",", skiprows=1)
    corners = [
        field.TransformPhysicalPointToContinuousIndex(row[2:].astype(float)) for row in rows if row[1] == "liver"
    ]
    along_axes = sitk.GetArrayFromImage(field) @ np.reshape(field.GetDirection(), (3, 3))
    growth = jacobian(np.moveaxis(along_axes, -1, 0)[::-1], field.GetSpacing()[::-1])
    return 100 * np.mean(growth[Delaunay(corners).find_simplex(np.indices(growth.shape).T[..., ::-1]).T >= 0] <= 0)


def measure_landmarks():
    for method in ("sliding", "demons"):
        errors, liver, torso = [], [], []
        for fixed, moving in liver_pairs():
            run = command_line("register", fixed, moving, "--method", method)
            field = sitk.ReadImage(run.out / "field.nrrd")
            errors.append(landmark_errors(field, fixed, moving))
            liver.append(folded_in_liver(field, fixed))
            torso.append(run.summary["folded_percent"])
        mean, each = np.concatenate(errors).mean(), ", ".join(f"{pair.mean():.2f}" for pair in errors)
        folds = f"at most {max(liver):.3f}% of the liver and {max(torso):.3f}% of the torso"
        if method == "sliding":
            yield Row("Landmark error, four liver pairs", REAL, f"{mean:.3f} mm ({each})", "≤ 1.5 mm", mean <= 1.5)
            yield Row("Folded voxels", REAL, folds, "under 0.1% inside organs", max(liver) < 0.1)
        else:
            yield Row("The same with `--method demons`", REAL, f"{mean:.2f} mm ({each}); folded {folds}")


@cache
def cohort_result():
    torsos = phantom.cohort(VOXEL_MM)
    return torsos, parcellation.parcellate([subject(torso.scan()) for torso in torsos], ParcellationOptions())


def measure_regions():
    torsos, found = cohort_result()
    figures = found.figures
    truth = true_tensor(torsos, figures.exhale_gate, figures.reference_subject - 1, found.template.body)
    indices = kmeans.jaccard(found.template.regions - 1, plain_partition(truth), 4)
    measured, least = ", ".join(f"{index:.3f}" for index in indices), figures.least_jaccard_subjects
    yield Row("Jaccard of each region against the true motion's", PHANTOM, measured, "≥ 0.85", indices.min() >= 0.85)
    each = np.min([found.tables["jaccard_subjects"][f"region_{number}"] for number in (1, 2, 3, 4)], 0)
    measured = f"{least:.3f} (by subject: {', '.join(f'{index:.2f}' for index in each)})"
    yield Row("Least Jaccard, leaving one out", PHANTOM, measured, "≥ 0.85", least >= 0.85)


def measure_advice():
    """The PET study runs on the patient's true motion, with so many counts that noise picks no winner."""
    template, patient = cohort_result()[1].template, phantom.patient()
    with serial_blas():
        image = patient.image(0)
        torso = body.find_body(image)
        advised = advice.advise(template, image, patient.lesions, MarkerOptions(sites=1)).sites
        surface = skin.find_skin(torso)
        front = surface.points[surface.normals[:, 1] > 0.7]
        rivals = front[np.unique(front[:, [0, 2]] // [60, 20], axis=0, return_index=True)[1]]
        points = np.vstack([np.column_stack([advised[axis] for axis in "ras"]), rivals])
        sites = {str(number): point for number, point in enumerate(points)}
        truth = motion.Motion(torso, patient.true_fields(torso.grid, 0), 0)
        recovery = pet.simulate(truth, patient.lesions, sites, PetOptions(counts=100_000)).recovery
    for number, name in enumerate(("low", "high")):
        values = np.array([recovery[site][number] for site in sites])
        loss, worst = 1 - values[number] / values.max(), 1 - values.min() / values.max()
        measured = f"loses {loss:.1%} against the best of {len(values)} sites; the worst loses {worst:.1%}"
        met = loss <= 0.02 if worst >= 0.1 else None
        yield Row(f"Advised site, {name} lesion", PHANTOM, measured, "within 2%, where the worst loses ≥ 10%", met)
