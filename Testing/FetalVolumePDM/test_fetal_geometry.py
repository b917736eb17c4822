import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from vtkmodules.vtkFiltersCore import vtkMassProperties

from FetalVolumePDMLib.methods import growth, phantom, sections, slices, stereology, training
from FetalVolumePDMLib.methods.mesh import moved, unit
from FetalVolumePDMLib.methods.voxels import grid_around, surface_of, voxelise
from OrganMotionLib.errors import InputError
from OrganMotionLib.methods.polydata import to_polydata

RADII = np.array([30.0, 20, 12])
FLIPPED_OBLIQUE = np.eye(4)
FLIPPED_OBLIQUE[:3, :3] = Rotation.from_rotvec((0.3, -0.5, 0.2)).as_matrix() * (0.5, -0.6, 0.8)


def ellipsoid():
    points = unit(np.random.default_rng(0).normal(size=(6000, 3)))
    return training.solid(points * RADII, ConvexHull(points).simplices)


def circle(radius, centre=(0, 0, 0), axes=(0, 1)):
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    return centre + radius * np.column_stack([np.cos(angles), np.sin(angles)]) @ np.eye(3)[list(axes)]


def test_ellipsoid_has_its_closed_form_volume_moments_and_sections():
    mesh = ellipsoid()
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * RADII.prod(), 0.003)
    np.testing.assert_allclose(np.diag(mesh.moments[1]), RADII**2 / 5, 0.005)
    (loop,) = mesh.cut(np.array([18.0, 0, 0]), np.eye(3)[0]).loops()
    assert sections.area(loop) == pytest.approx(np.pi * 20 * 12 * (1 - 0.6**2), 0.005)


def test_phantom_holds_what_vtk_and_its_voxels_say():
    liver, peer = phantom.liver(3, 17), vtkMassProperties()
    peer.SetInputData(to_polydata(liver.points, liver.triangles))
    assert peer.GetVolume() == pytest.approx(17_000, 1e-4)
    assert voxelise(liver, grid_around(liver.points, 0.5)).sum() / 8 == pytest.approx(17_000, 0.005)


def test_mask_on_a_flipped_oblique_grid_gives_its_ball():
    points = moved(FLIPPED_OBLIQUE, np.stack(np.indices((40, 50, 60))[::-1], -1).astype(float))
    mesh = surface_of(np.linalg.norm(points - points[20, 25, 30], axis=-1) < 10, FLIPPED_OBLIQUE)
    assert mesh.volume == pytest.approx(4000 / 3 * np.pi, 0.01)
    np.testing.assert_allclose(np.linalg.norm(mesh.points - points[20, 25, 30], axis=1), 10, atol=0.4)


def test_loops_of_one_plane_are_one_section_and_a_hole_faces_inwards():
    found = sections.gather([circle(3)[::-1], circle(10, axes=(0, 2)), circle(10), circle(4, (20, 0, 0))])
    assert [sorted(section.contours) for section in found] == [[0, 2, 3], [1]]
    samples = sections.Samples.of(found[:1])
    radii = np.linalg.norm(samples.points, axis=1)
    facing = np.vecdot(unit(samples.points), samples.outward)
    assert facing[radii < 4].max() < -0.95 and facing[abs(radii - 10) < 0.5].min() > 0.95


@pytest.mark.parametrize(
    ("contours", "message"),
    [
        ([circle(5), circle(5, axes=(0, 2))], "Too few"),
        ([circle(5, (x, 0, 0)) for x in (0, 12, 24)], "all lie in one plane"),
        ([circle(20, (0, 0, z)) for z in (0, 1, 2)], "almost in one plane"),
        ([circle(5), circle(5.1), circle(5, axes=(0, 2))], "1 and 2 overlap"),
        ([circle(5), circle(5)[:2]], "Contour 2 encloses no area"),
        ([circle(5) * np.nan], "not a number"),
        ([circle(5) + np.outer(circle(2)[::2, 0].tolist() * 2, (0, 0, 1))], "does not lie in a plane"),
        ([circle(5)] * 201, "more than 200"),
    ],
)
def test_unusable_contours_are_named(contours, message):
    with pytest.raises(InputError, match=message):
        sections.check_enough(sections.gather(contours))


@pytest.mark.parametrize("normals", [np.eye(3), [(0, np.cos(turn), np.sin(turn)) for turn in (0, 1, 2)]])
def test_slabs_see_the_size_that_was_drawn(normals):
    mesh = ellipsoid()
    ratios = []
    for size in (1, 1.02):
        loops = [size * loop for normal in normals for loop in mesh.cut(np.zeros(3), np.array(normal)).loops()]
        ratios.append(stereology.log_ratio(mesh, sections.gather(loops)))
    assert 2 * np.log(1.02) < ratios[1] - ratios[0] < 3 * np.log(1.02)


def test_a_speck_where_two_sections_cross_joins_its_own():
    found = sections.gather([circle(20), circle(19, axes=(0, 2)), circle(0.3, (22, 0, 0), axes=(0, 2))])
    assert [sorted(section.contours) for section in found] == [[0], [1, 2]]


@pytest.mark.parametrize("normal", [(0, 0, 1), (0.047, 0, 1), (0.6, 0.3, 0.74), (1, 0.2, 0)])
def test_a_painted_slice_gives_its_disc(normal):
    offsets, normal = np.stack(np.indices((50, 50, 50))[::-1], -1) - 25.0, unit(np.array(normal, float))
    mask = (np.abs(offsets @ normal) < np.abs(normal).max() / 2) & (np.linalg.norm(offsets, axis=-1) < 20)
    (loop,) = slices.contours_of(mask, np.diag([0.5, -0.5, 0.5, 1]))
    assert sections.area(loop) == pytest.approx(100 * np.pi, 0.03)
    np.testing.assert_allclose(np.linalg.norm(loop - (12.5, -12.5, 12.5), axis=1), 10, atol=0.4)
    with pytest.raises(InputError, match="single slices"):
        slices.contours_of(np.linalg.norm(offsets, axis=-1) < 20, np.eye(4))


def test_open_and_broken_surfaces_are_no_livers():
    mesh = ellipsoid()
    with pytest.raises(InputError, match="not closed"):
        training.solid(mesh.points, mesh.triangles[1:])
    with pytest.raises(InputError, match="several pieces"):
        training.solid(np.r_[mesh.points, mesh.points + 99], np.r_[mesh.triangles, mesh.triangles + len(mesh.points)])


def test_chang_gives_the_published_formula_within_its_range():
    chart = growth.chang_2003()
    assert chart.z_score(30, 43.88) == pytest.approx(0, abs=1e-6)
    assert chart.z_score(40, 149.38 + 2 * 9.6333) == pytest.approx(2, abs=1e-3)
    assert chart.z_score(19.9, 12) is None and chart.z_score(40.1, 150) is None
