"""The grid and the volume against ITK, and every derived picture against its source."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from CBCTSortingLib.logic import CBCTSortingLogic
from CBCTSortingLib.methods import phantom as chest
from CBCTSortingLib.options import CBCTOptions
from CBCTSortingLib.scene.scans import add_scan as add_projections
from FetalVolumePDMLib import methods as fetal
from FetalVolumePDMLib.logic import FetalVolumePDMLogic
from FetalVolumePDMLib.scene.drawing import add_contours
from lung_cases import LPS, tilted, to_image
from LungParcellationLib.logic import LungParcellationLogic
from LungParcellationLib.methods import phantom as torsos
from LungParcellationLib.options import ParcellationOptions, PetOptions
from LungParcellationLib.scene.scans import add_scan, read_volume
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.scene import host, markups, segmentations, sequences
from OrganMotionLib.scene.volumes import to_vtk
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods.echo import phantom as heart
from RespiratoryGatingLib.methods.recording import Link
from RespiratoryGatingLib.options import SweepOptions
from RespiratoryGatingLib.scene.recordings import add_recording
from shared import data

GATING = RespiratoryGatingLogic()


def oblique(seed, spacing=(1, 1, 1)):
    random, matrix = np.random.default_rng(seed), np.eye(4)
    matrix[:3, :3] = Rotation.random(random_state=seed).as_matrix() * spacing
    matrix[:3, 3] = random.uniform(-100, 100, 3)
    return matrix


def under(node, matrix):
    (parent := host.add_node("vtkMRMLLinearTransformNode", "Parent")).SetMatrixTransformToParent(to_vtk(matrix))
    while node.GetParentTransformNode():
        node = node.GetParentTransformNode()
    node.SetAndObserveTransformNodeID(parent.GetID())


def centre(volume, least=0):
    """Of what is brighter than `least`, in RAS."""
    return volume.grid.points()[volume.values > least].mean(0, dtype=float)


@pytest.mark.parametrize("seed", range(4))
def test_points_and_samples_are_itks(seed):
    random = np.random.default_rng(seed)
    volume = Volume(random.random((5, 7, 9)), oblique(seed, random.uniform(0.3, 4, 3) * (1, 1, (-1) ** seed)))
    image, ijk, grid = to_image(volume), random.uniform(0, (8, 6, 4), (20, 3)), volume.grid
    points = np.array([image.TransformContinuousIndexToPhysicalPoint(index) for index in ijk]) * LPS
    assert grid.size == image.GetSize() and grid.spacing == pytest.approx(image.GetSpacing())
    np.testing.assert_allclose(grid.to_ras(ijk), points)
    np.testing.assert_allclose(grid.to_ijk(points), ijk)
    expected = [image.EvaluateAtPhysicalPoint(point, sitk.sitkLinear) for point in points * LPS]
    np.testing.assert_allclose(volume.at(points), expected, atol=0.04)  # OpenCV 4 rounds to 1/32 voxel
    np.testing.assert_allclose(volume.at(points, exact=True), expected, atol=1e-9)
    np.testing.assert_allclose(grid.cropped(box := np.s_[1:4, 2:5, 3:9]).points(), grid.points()[box], atol=1e-4)
    np.testing.assert_allclose(grid.resized((3, 20, 4)).bounds, grid.bounds)


def test_a_field_of_positions_keeps_its_vectors_on_another_grid():
    source = Grid((30, 40, 50), oblique(1, (1, 1.5, 2)))
    target = Grid.around(np.mean(source.bounds, 0) + np.outer([-1, 1], [8, 8, 8]), 3)
    np.testing.assert_allclose(Volume(source.points(), source.ijk_to_ras).on(target).values, target.points(), atol=0.2)


def test_the_end_exhale_frame_and_the_m_mode_measure_as_their_frames_do(cine):
    placement = oblique(2, (0.4, 0.7, 3))
    frames = add_recording(replace(cine.recording, links=[Link.fixed("IJKToRAS", placement)]), "Cine")
    under(sequences.proxy_of(frames), parent := oblique(3))
    results = GATING.find_breathing(frames)
    np.testing.assert_allclose(read_volume(results["picture"]).ijk_to_ras, parent @ placement, atol=1e-6)
    strip, line = read_volume(results["m_mode"]).grid, np.diff(results.summary["m_mode_line"], axis=0)[0]
    assert strip.spacing[1] * (strip.size[1] - 1) == pytest.approx(np.linalg.norm(line * (0.4, 0.7)), abs=0.2)


def test_the_end_exhale_frame_of_real_cine_mr_has_its_pixels():
    frames = GATING.load(data("liver-cine-mr") / "sagittal.seq.nrrd")
    source, picture = read_volume(frames.GetNthDataNode(0)), read_volume(GATING.find_breathing(frames)["picture"])
    assert picture.grid.equals(source.grid) and source.grid.voxel_mm > 1.5


def test_the_merged_cycle_lies_where_its_clip_does():
    placement = oblique(4, (0.3, 0.5, 1))
    frames = add_recording(replace(heart.scan().recording, links=[Link.fixed("IJKToRAS", placement)]), "Echo")
    under(sequences.proxy_of(frames), parent := oblique(5))
    results = GATING.merge_beats(frames)
    for role in ("cycle_proxy", "end_diastole", "end_systole"):
        np.testing.assert_allclose(read_volume(results[role]).ijk_to_ras, parent @ placement, atol=1e-6)


def test_every_picture_of_a_sweep_turns_with_it(sweep):
    options, turn = SweepOptions(bins=3, spacing=1.5, gated_frames=True), oblique(6)
    upright = GATING.build_sweep(add_recording(sweep.recording, "Upright"), options)
    under(sequences.proxy_of(frames := add_recording(sweep.recording, "Turned")), turn)
    turned = GATING.build_sweep(frames, options)
    for role in ("picture", "volume", "volumes_proxy", "coverage_maps_proxy", "gated_frames_proxy"):
        expected = turn[:3] @ [*centre(read_volume(upright[role])), 1]
        assert np.linalg.norm(centre(read_volume(turned[role])) - expected) < 1.5, role
    poses = sweep.recording.links[1].matrices
    assert np.abs(poses - read_volume(upright["picture"]).ijk_to_ras).max((1, 2)).min() < 1e-6


@pytest.mark.parametrize("method", ["fdk", "mckinnon-bates", "motion-compensated"])
def test_cbct_volumes_show_the_spine_in_its_place_and_open_inside_the_body(method):
    scan = chest.scan(240, 64, position="FFP", seed=3).scan
    results = CBCTSortingLogic().reconstruct(add_projections(scan, "Scan"), CBCTOptions(spacing=5.5, method=method))
    for role in ("volume", "volumes_proxy"):
        spine, front = read_volume(results[role]).at(np.array([[0, -68.0, 0], [0, 68, 0]])) / chest.WATER
        assert spine > front + 0.25
    right, ahead, height = results.summary["section_point"]
    assert np.hypot(right / 150, ahead / 105) < 0.9 and -80 < height < 40, "at the lungs' base or the tumour"
    shroud = read_volume(results["shroud"]).grid
    assert shroud.spacing[1] == pytest.approx(400 / 64)


def test_every_lung_picture_keeps_the_torso_in_its_place():
    torso, logic, shift = replace(torsos.patient(7), gates=4), LungParcellationLogic(cache=False), np.eye(4)
    shift[:3, 3] = 40, -25, 300
    gates = [tilted(gate) for gate in torso.scan()]
    under(sequences.proxy_of(scan := add_scan(gates, "Scan")), shift)
    images = [add_scan([gates[number]], "Gate") for number in (0, 2)]
    for image in images:
        under(image, shift)
    lesions = markups.add_markups("Fiducial", torso.lesions + shift[:3, 3], "Lesions")
    regions = logic.parcellate([scan], ParcellationOptions(robustness=False, exhale_gates=(0,)))
    advice = logic.advise_markers(regions["template"], images[0], lesions)
    pet = logic.study_pet(scan, PetOptions(exhale_gates=(0,), pet_gates=4, iterations=2), lesions=lesions)
    pair = logic.register(*images)

    lung, spine, air = torso.position(np.array([[68.0, -5, 90], [0, -87, 0], [0, 125, 0]]), 0) + shift[:3, 3]
    for node in (regions["anatomy"], advice["anatomy"], pair["fixed"], pair["warped"]):
        values = read_volume(node).at(np.array([lung, spine, air]))
        assert values[0] < -400 and values[1] > 150 and values[2] < -900, node.GetName()
    for results in (regions, advice):
        labels = read_volume(results["labels"])
        region = Volume(*segmentations.segment_mask(results["segmentation"], "Segment_1"))
        np.testing.assert_allclose(centre(region), labels.grid.points()[labels.values == 1].mean(0), atol=0.1)
        assert labels.grid.equals(read_volume(results["anatomy"]).grid)
    for role in ("motion_free", "ungated", "images_proxy"):
        lesion, around = read_volume(pet[role]).at(np.array([markups.world_points(lesions)[1], lung]))
        assert lesion > 2 * around, role
    assert read_volume(pair["warped"]).grid.equals(read_volume(images[0]).grid)


def test_the_foetal_segmentation_lies_on_its_contours():
    liver, turn = fetal.phantom.liver(3, 30), oblique(7)
    contours = add_contours(fetal.protocol.draw_scheme(liver, 2, np.random.default_rng(0)))
    for contour in contours:
        under(contour, turn)
    mask = Volume(*segmentations.segment_mask(FetalVolumePDMLogic().measure(contours)["segmentation"], "Segment_1"))
    assert np.linalg.norm(centre(mask) - turn[:3] @ [*liver.frame[0], 1]) < 1.5
    assert mask.values.sum() * mask.grid.voxel_ml == pytest.approx(30, rel=0.08)
