"""Registration by SimpleITK and elastix. Each returns a function to time, which returns one that carries LPS points."""

import numpy as np
import SimpleITK as sitk


def demons(fixed, moving):
    """Diffeomorphic, on three levels of 50 iterations."""

    def run():
        field = None
        for shrink in (4, 2, 1):
            factors = [max(round(shrink * min(fixed.GetSpacing()) / step), 1) for step in fixed.GetSpacing()]
            target, source = (sitk.BinShrink(image, factors) for image in (fixed, moving))
            method = sitk.DiffeomorphicDemonsRegistrationFilter()
            method.SetNumberOfIterations(50)
            method.SetStandardDeviations(1.5)
            start = [sitk.Resample(field, target, useNearestNeighborExtrapolator=True)] if field else []
            field = method.Execute(target, source, *start)
        transform = sitk.DisplacementFieldTransform(field)
        return lambda points: np.array([transform.TransformPoint(point) for point in points])

    return run


def elastix(fixed, moving, published=True):
    """With the first B-spline stage of Par0011 in elastix's model zoo, for breathing lungs; or with its defaults.

    The zoo has no entry for breathing livers. Its pyramid is for cubic voxels, so thick slices are shrunk less.
    Importing ITK and converting the images are not timed.
    """
    import itk

    images = [itk.image_from_array(sitk.GetArrayFromImage(image)) for image in (fixed, moving)]
    for image, source in zip(images, (fixed, moving), strict=True):
        image.SetSpacing(source.GetSpacing())
        image.SetOrigin(source.GetOrigin())
        image.SetDirection(itk.matrix_from_array(np.reshape(source.GetDirection(), (3, 3))))
    settings = itk.ParameterObject.New()
    settings.AddParameterMap(settings.GetDefaultParameterMap("bspline"))
    spacing = np.array(fixed.GetSpacing())
    shrinking = np.maximum(np.rint(np.outer([16, 8, 4, 2, 1], spacing.min() / spacing)), 1).astype(int)
    par0011 = {
        "Metric": ["AdvancedNormalizedCorrelation", "TransformBendingEnergyPenalty"],
        "UseRelativeWeights": ["true"],
        "Metric0RelativeWeight": [1.0],
        "Metric1RelativeWeight": [0.05],
        "FixedImagePyramid": ["FixedRecursiveImagePyramid"],
        "MovingImagePyramid": ["MovingRecursiveImagePyramid"],
        "NumberOfResolutions": [5],
        "ImagePyramidSchedule": shrinking.ravel(),
        "FinalGridSpacingInPhysicalUnits": [10.0],
        "GridSpacingSchedule": [8.0, 8.0, 4.0, 2.0, 1.0],
        "MaximumNumberOfIterations": [1000],
        "NumberOfSpatialSamples": [2000],
    }
    for name, values in {"WriteResultImage": ["false"], **(par0011 if published else {})}.items():
        settings.SetParameter(0, name, [str(value) for value in values])

    def run():
        method = itk.ElastixRegistrationMethod.New(*images, parameter_object=settings, log_to_console=False)
        method.UpdateLargestPossibleRegion()
        return lambda points: np.array(
            [method.GetCombinationTransform().TransformPoint(each.tolist()) for each in points]
        )

    return run
