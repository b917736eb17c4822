import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from OrganMotionLib.errors import Cancelled, InputError
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Volume, transformed
from OrganMotionLib.methods.registration import Sampler, invert, jacobian, quality, register, resize, warp
from OrganMotionLib.methods.registration.rigid import fit_rigid

SHAPE, SPACING = (40, 56, 48), np.array([3.0, 2.0, 2.5])
MILLIMETRES = np.indices(SHAPE) * SPACING[:, None, None, None]
INNER = (..., slice(9, -9), slice(6, -6), slice(6, -6))
# Oblique and mirrored, so that no mix-up of axes goes unseen. The columns of AXES are k, j and i in RAS.
AXES = Rotation.from_euler("zx", (25, -40), degrees=True).as_matrix()
PLACEMENT = np.block([[(AXES * SPACING)[:, ::-1], np.array([[30], [-20], [100]])], [np.zeros(3), 1]])


def placed(values):
    return Volume(values, PLACEMENT)


def in_ras(field):
    return placed(np.einsum("ab,b...->...a", AXES, field))


def found(fixed, moving, **how):
    return register(placed(fixed), placed(moving), **how)


def pair(field, seed=0):
    """Fixed and moving images of a texture, made without the code under test."""
    moving = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 4 / SPACING)
    fixed = ndimage.map_coordinates(moving, (MILLIMETRES + field) / SPACING[:, None, None, None], mode="nearest")
    return fixed.astype(np.float32), moving.astype(np.float32)


def bulge(seed):
    weight = np.exp(-((MILLIMETRES - 58) ** 2).sum(0) / (2 * 40**2))
    return (np.random.default_rng(seed).uniform(-7, 7, (3, 1, 1, 1)) * weight).astype(np.float32)


def error(field, truth):
    return np.linalg.norm(field.values - in_ras(truth).values, axis=-1)


@pytest.mark.parametrize("shape", [(5, 7, 9), (300, 250, 4), (1, 6, 6)])
def test_sampling_matches_scipy_even_in_a_volume_too_tall_for_one_picture(shape):
    random = np.random.default_rng(1)
    volume, places = random.random(shape), random.uniform(-1, shape, (50_000, 3)).T
    expected = ndimage.map_coordinates(volume, places, order=1, mode="nearest")
    np.testing.assert_allclose(Sampler(volume)(places), expected, atol=0.04)  # OpenCV 4 rounds to 1/32 voxel


def test_resizing_keeps_a_ramp_in_its_place():
    resized = resize(MILLIMETRES[1] + SPACING[1] / 2, (20, 28, 96))
    np.testing.assert_allclose(resized[3, 1:-1, 5], 4 * (np.arange(1, 27) + 0.5), rtol=1e-5)


def test_jacobian_of_an_affine_field_is_its_determinant():
    matrix = np.random.default_rng(2).uniform(-0.4, 0.4, (3, 3))
    field = np.einsum("ab,b...->a...", matrix, MILLIMETRES)
    np.testing.assert_allclose(jacobian(in_ras(field)), np.linalg.det(np.eye(3) + matrix), atol=1e-4)


def test_inverse_leads_back():
    there = warp(placed(MILLIMETRES[0]), field := in_ras(bulge(3)))
    assert np.abs(there.values - MILLIMETRES[0]).max() > 3
    np.testing.assert_allclose(warp(there, invert(field)).values[INNER], MILLIMETRES[0][INNER], atol=0.15)


@pytest.mark.parametrize(("method", "seed"), [("sliding", 0), ("sliding", 1), ("demons", 2)])
def test_known_field_is_found_whatever_the_gain(method, seed):
    fixed, moving = pair(truth := bulge(seed), seed)
    field = found(fixed, 300 * moving + 40, method=method)
    assert field.values.dtype == np.float32 and error(field, truth)[INNER].mean() < 0.3
    assert jacobian(field).min() > 0
    assert np.corrcoef(warp(placed(moving), field).values[INNER].ravel(), fixed[INNER].ravel())[0, 1] > 0.99


def test_a_slip_of_20_mm_is_followed_on_both_sides():
    truth = np.zeros((3, *SHAPE))
    truth[0, :, 20:] = 20
    fixed, moving = pair(truth)
    for image, edge in ((fixed, 16), (moving, 16 + 20 / 3)):  # the organ ends somewhere, as a liver does
        image[:, 20:] += 0.3 * np.clip(edge - np.arange(SHAPE[0]), 0, 1)[:, None, None]
    errors = error(found(fixed, moving), truth)[6:28]
    assert errors[:, :16].mean() < 0.5 and errors[:, 24:].mean() < 1


@pytest.mark.parametrize("seed", range(4))
def test_rigid_start_is_found_whatever_the_origin_and_in_part_of_the_view(seed):
    random, pose = np.random.default_rng(seed), np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(random.uniform(-8, 8, 3), degrees=True).as_matrix()
    pose[:3, 3] = random.uniform(-500, 500, 3)
    image = placed(pair(0, seed)[1] + 3 * ndimage.gaussian_filter(random.normal(size=SHAPE), 10 / SPACING))
    box = np.s_[8:40, 0:46, 5:48]
    moving = Volume(2 * image.values[box] + 1, pose @ image.grid.cropped(box).ijk_to_ras)
    start, points = fit_rigid(image, moving), image.grid.points()[14:-6, 6:40, 11:-6]
    assert np.abs(transformed(start, points) - transformed(pose, points)).max() < 1.5
    field = register(image, moving, start=start)
    assert np.linalg.norm(points + field.at(points) - transformed(pose, points), axis=-1).mean() < 0.15


def test_images_of_other_voxels_are_compared_at_the_coarser_ones():
    fixed, moving = pair(truth := bulge(1))
    field = register(placed(fixed), placed(moving).resized((30, 30, 30)), start=np.eye(4))
    assert error(field, truth)[INNER].mean() < 0.4


def test_wall_is_found_when_the_start_has_followed_the_organ():
    truth, start = np.zeros((3, *SHAPE)), np.eye(4)
    truth[0, :, 16:] = 24
    start[:3, 3] = 24 * AXES[:, 0]
    errors = error(found(*pair(truth), start=start), truth)[4:28]
    assert errors[:, :12].mean() < 0.5 and errors[:, 20:].mean() < 0.5


def test_quality_tells_a_true_field_from_a_wrong_one():
    fixed, moving = map(placed, pair(truth := bulge(0)))
    field, everywhere = in_ras(truth), placed(np.ones(SHAPE))
    right, wrong = (quality.match_of(fixed, moving, in_ras(way * truth)) for way in (1, -1))
    assert right.correlation(everywhere) > 0.98 and wrong.correlation(everywhere) < 0.6
    assert np.nanmax(quality.inverse_consistency(field, invert(field))[INNER]) < 0.05
    shifted = placed(invert(field).values + np.array([0, 2, 0]))
    np.testing.assert_allclose(quality.inverse_consistency(field, shifted)[INNER], 2, atol=0.05)


def test_other_modality_is_matched():
    fixed, moving = pair(truth := bulge(4))
    field = found(fixed, -np.abs(moving - 0.03), across_modalities=True)
    assert error(field, truth)[INNER].mean() < 0.2 * np.linalg.norm(truth, axis=0)[INNER].mean()


def test_equal_images_stay_still():
    image = pair(0)[1]
    assert np.abs(found(image, image).values).max() < 0.01


def test_bad_images_are_refused_and_cancel_is_heard():
    fixed, moving = pair(0)
    for bad, words in ((moving[1:], "one grid"), (moving * np.nan, "NaN"), (moving * 0, "blank")):
        with pytest.raises(InputError, match=words):
            found(fixed, bad)

    def cancel(fraction, _text):
        if fraction > 0.3:
            raise Cancelled

    with pytest.raises(Cancelled):
        found(fixed, moving, progress=Progress(cancel))
