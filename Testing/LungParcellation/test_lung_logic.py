from dataclasses import replace

import numpy as np
import pytest
import slicer
from scipy.spatial.transform import Rotation

from lung_cases import tilted
from LungParcellationLib import selftest
from LungParcellationLib.logic import LungParcellationLogic
from LungParcellationLib.methods import motion, phantom
from LungParcellationLib.options import MarkerOptions, ParcellationOptions
from LungParcellationLib.scene import transforms
from LungParcellationLib.scene.scans import add_scan
from OrganMotionLib.errors import Cancelled, InputError
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Volume, transformed
from OrganMotionLib.scene import host, markups, sequences
from OrganMotionLib.scene.sequences import shown_node
from OrganMotionLib.scene.volumes import to_vtk, voxels

TORSO = replace(phantom.patient(8), gates=4)
QUICK = ParcellationOptions(robustness=False)
LOGIC = LungParcellationLogic(cache=False)


@pytest.fixture(scope="module")
def gates():
    return TORSO.scan()


def points(positions):
    return markups.add_markups("Fiducial", positions, "Points")


@pytest.mark.parametrize("check", selftest.CHECKS)
def test_self_test(check):
    check()


def test_transform_moves_points_the_right_way_on_an_oblique_grid_under_a_parent():
    torso, shift = replace(TORSO, voxel=6), np.eye(4)
    shift[:3] = np.column_stack([Rotation.from_rotvec([20, -5, 10], degrees=True).as_matrix(), [30, -20, 10]])
    fixed, moving = (add_scan([tilted(torso.image(gate), angle)], "Image") for gate, angle in ((0, 15), (2, -10)))
    (parent := host.add_node("vtkMRMLLinearTransformNode", "Parent")).SetMatrixTransformToParent(to_vtk(shift))
    for node in (fixed, moving):
        node.SetAndObserveTransformNodeID(parent.GetID())
    start, end = (transformed(shift, torso.position(phantom.LESIONS, phase)) for phase in (0, 0.5))
    results = LOGIC.register(fixed, moving, landmarks=[points(start), points(end)])
    assert results.summary["landmark_error_mm"] < 1.5 < 8 < results.summary["landmark_error_before_mm"]
    (carried := points(end)).SetAndObserveTransformNodeID(results["transform"].GetID())
    np.testing.assert_allclose(markups.world_points(carried), start, atol=2)


@pytest.mark.parametrize("is_inverted", [False, True])
def test_ready_transforms_may_start_at_any_gate_and_point_either_way(gates, monkeypatch, is_inverted):
    monkeypatch.setattr(motion, "register", None)
    monkeypatch.setattr(motion, "register_gates", None)
    ready = host.add_node("vtkMRMLSequenceNode", "Ready")
    transforms.set_fields(ready, np.roll(TORSO.true_fields(TORSO.grid, 1), 1, 0), TORSO.grid)
    for item in sequences.items(ready) if is_inverted else []:
        item.Inverse()
    options = replace(QUICK, keep_transforms=True, exhale_gates=(0,))
    results = LOGIC.parcellate([add_scan(gates, "Scan")], options, ready_transforms=[ready])
    inhaled = sequences.items(results["motion"])[2].GetTransformFromParent().TransformPoint(TORSO.lesions[0])
    np.testing.assert_allclose(inhaled, TORSO.position(phantom.LESIONS, 0.5)[0], atol=0.7)


def test_cancelled_run_writes_nothing_and_resumes_without_registering(gates, tmp_path, monkeypatch):
    logic, scan = LungParcellationLogic(tmp_path), add_scan(gates, "Scan")
    count = host.scene().GetNumberOfNodes()

    def cancel(_fraction, text):
        if text == "Clustering":
            raise Cancelled

    with pytest.raises(Cancelled):
        logic.parcellate([scan], QUICK, Progress(cancel))
    assert host.scene().GetNumberOfNodes() == count
    fresh = LOGIC.parcellate([[add_scan([gate], "Gate") for gate in gates]], QUICK)
    labels, count = voxels(fresh["labels"]).copy(), host.scene().GetNumberOfNodes()
    monkeypatch.setattr(motion, "register", None)
    monkeypatch.setattr(motion, "register_gates", None)
    np.testing.assert_array_equal(voxels(logic.parcellate([scan], QUICK, into=fresh.node)["labels"]), labels)
    assert host.scene().GetNumberOfNodes() == count


def test_two_gates_give_regions_but_no_correlation_or_advice(gates):
    results = LOGIC.parcellate([add_scan(gates[::2], "Scan")])
    assert set(np.unique(voxels(results["labels"]))) == {0, 1, 2, 3, 4}
    assert "correlations" not in results.tables and results.skin_maps == ["region"]
    with pytest.raises(InputError, match="at least 4 gates"):
        LOGIC.advise_markers(results["template"], None, points(TORSO.lesions))


def test_own_scan_serves_as_template_and_sites_keep_to_the_options(gates, tmp_path):
    logic, scan, lesions = LungParcellationLogic(tmp_path), add_scan(gates, "Scan"), points(TORSO.lesions[:1])
    results = logic.advise_markers([scan], None, lesions, MarkerOptions(least_amplitude=4, site_distance=60))
    sites, table = markups.world_points(results["sites"]), results.tables["markers"]
    assert len(sites) == 3 and np.linalg.norm(sites - np.roll(sites, 1, 0), axis=1).min() >= 60
    assert table["amplitude_mm"].min() >= 4 and np.all(np.diff(table["correlation"]) <= 0)
    assert results.summary["lesions"][0]["region"] <= 2 and results.summary["lesions"][0]["motion_mm"] > 10
    assert not any("not this patient's" in note for note in results.notes)
    with pytest.raises(InputError, match="No skin that can hold"):
        logic.advise_markers([scan], None, lesions, MarkerOptions(least_amplitude=20))
    with pytest.raises(InputError, match="outside the torso"):
        logic.advise_markers([scan], None, points([[0, 200, 0]]))


def test_bad_subjects_get_one_message(gates):
    bent, field = add_scan(gates, "Bent"), slicer.vtkMRMLGridTransformNode()
    transforms.set_field(host.scene().AddNode(field), Volume(np.ones((*TORSO.grid.shape, 3)), TORSO.grid.ijk_to_ras))
    shown_node(bent).SetAndObserveTransformNodeID(field.GetID())
    for subjects, options, words in (
        ([], QUICK, "Choose the subjects"),
        ([add_scan(gates[:1], "One")], QUICK, "at least 2 gates"),
        ([host.add_node("vtkMRMLSequenceNode", "Empty")], QUICK, "no grey volumes"),
        ([add_scan([gates[0], Volume(gates[1].values * np.nan, gates[1].ijk_to_ras)], "NaN")], QUICK, "NaN"),
        ([bent], QUICK, "non-linear"),
        ([add_scan(gates, "Scan")], replace(QUICK, exhale_gates=(4,)), "no gate 4"),
    ):
        with pytest.raises(InputError, match=words):
            LOGIC.parcellate(subjects, options)
