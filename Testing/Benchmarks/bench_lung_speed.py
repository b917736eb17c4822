"""Registration and clustering beside their peers. Every method gets images in memory and all the cores."""

import numpy as np
import SimpleITK as sitk

from harness import PHANTOM, REAL, Row, timed
from lung_cases import landmark_errors, liver_pairs, plain_partition, true_tensor
from LungParcellationLib.methods import body, hosvd, kmeans, phantom
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.registration import register
from shared import data


def ours(fixed, moving):
    placement = np.diag([*fixed.GetSpacing(), 1])
    return register(*(Volume(sitk.GetArrayViewFromImage(image), placement) for image in (fixed, moving)))


def demons(fixed, moving):
    """Three levels of 50 iterations."""
    field = None
    for shrink in (4, 2, 1):
        factors = [max(round(shrink * min(fixed.GetSpacing()) / step), 1) for step in fixed.GetSpacing()]
        target, source = (sitk.BinShrink(image, factors) for image in (fixed, moving))
        method = sitk.DiffeomorphicDemonsRegistrationFilter()
        method.SetNumberOfIterations(50)
        method.SetStandardDeviations(1.5)
        start = [sitk.Resample(field, target, useNearestNeighborExtrapolator=True)] if field else []
        field = method.Execute(target, source, *start)
    return field


def elastix_for(fixed, moving):
    """Its default B-spline settings. Importing ITK and converting the images are not timed."""
    import itk

    images = [itk.image_from_array(sitk.GetArrayFromImage(image)) for image in (fixed, moving)]
    for image in images:
        image.SetSpacing(fixed.GetSpacing())
    settings = itk.ParameterObject.New()
    settings.AddParameterMap(settings.GetDefaultParameterMap("bspline"))
    settings.SetParameter("WriteResultImage", "false")
    method = itk.ElastixRegistrationMethod.New(*images, parameter_object=settings, log_to_console=False)
    return method.UpdateLargestPossibleRegion


def registration_rows(name, paths, has_landmarks):
    fixed, moving = (sitk.ReadImage(path, sitk.sitkFloat32) for path in paths)
    own, (peer, field) = timed(lambda: ours(fixed, moving))[0], timed(lambda: demons(fixed, moving), 1)
    error = f", at {landmark_errors(field, *paths).mean():.1f} mm" if has_landmarks else ""
    for rival, seconds, note in (
        ("SimpleITK demons", peer, error),
        ("elastix", timed(elastix_for(fixed, moving), 1)[0], ""),
    ):
        measured = f"{seconds / own:.1f}x: {own:.2f} s against {seconds:.1f} s{note}"
        yield Row(f"Registering {name}, against {rival}", REAL, measured, "≥ 5x", seconds >= 5 * own)


def measure_registration():
    for number, paths in enumerate(liver_pairs()[::2], 1):
        yield from registration_rows(f"liver MR {number}", paths, True)
    yield from registration_rows("lung CT", [data("lung-4dct") / f"phase0{n}.nii.gz" for n in (3, 8)], False)


def measure_clustering():
    torsos = phantom.cohort(4)
    with serial_blas():
        tensor = true_tensor(torsos, [-torso.first_gate for torso in torsos], 0, body.find_body(torsos[0].image(0)))
    tensor = (tensor + np.random.default_rng(0).normal(0, 0.3, tensor.shape)).astype(np.float32)

    def cluster():
        with serial_blas():
            decomposition = hosvd.Hosvd(tensor)
            return kmeans.cluster(decomposition.coefficients(decomposition.patterns(4)), 4)

    (own, labels), (peer, expected) = timed(cluster), timed(lambda: plain_partition(tensor), 2)
    least = kmeans.jaccard(labels, expected, 4).min()
    measured = f"Jaccard {least:.4f}; {peer / own:.1f}x: {own:.2f} s against {peer:.1f} s"
    what = f"HOSVD and k-means of {tensor.shape[-1]:,} voxels, against a full SVD and scikit-learn"
    yield Row(what, PHANTOM, measured, "≥ 0.98; ≥ 5x", least >= 0.98 and peer >= 5 * own)
