import json

import numpy as np
import pytest
import SimpleITK as sitk

from OrganMotionLib.errors import InputError
from OrganMotionLib.scene import host, markups, models, segmentations, views
from OrganMotionLib.scene.files import save_node
from OrganMotionLib.scene.volumes import to_vtk

OBLIQUE = np.array([[0, -1.2, 1.8, 5], [0, 1.6, 1.35, -7], [1, 0, 0, 3], [0, 0, 0, 1]])


def shift(node, by):
    parent, matrix = host.add_node("vtkMRMLLinearTransformNode", "Shift"), np.eye(4)
    matrix[:3, 3] = by
    parent.SetMatrixTransformToParent(to_vtk(matrix))
    node.SetAndObserveTransformNodeID(parent.GetID())


def test_mesh_comes_back_in_the_world_with_its_scalars():
    node, points = host.add_node("vtkMRMLModelNode", "Mesh"), np.eye(4)[:, :3]
    triangles = np.array([[0, 1, 2], [0, 3, 1], [1, 3, 2], [0, 2, 3]])
    models.set_mesh(node, points, triangles, {"height": points[:, 2]})
    models.colour_by(node, "height", 0, 1, "vtkMRMLColorTableNodeGrey")
    shift(node, (1, 2, 3))
    np.testing.assert_allclose(models.mesh_of(node)[0] - points, [(1, 2, 3)] * 4)
    np.testing.assert_array_equal(models.mesh_of(node)[1], triangles)
    np.testing.assert_array_equal(models.point_scalars(node, "height"), points[:, 2])
    assert node.GetDisplayNode().GetColorNode() is not None


def test_markups_saved_by_slicer_are_read_in_ras(tmp_path):
    node, points = host.add_node("vtkMRMLMarkupsFiducialNode", "DOE"), np.array([[1.0, 2, 3], [4, 5, 6]])
    markups.set_points(node, points, ["DOE 1", "DOE 2"])
    save_node(node, path := tmp_path / "DOE.mrk.json")
    assert json.loads(path.read_text())["markups"][0]["controlPoints"][1]["label"] == "DOE 2"
    ((kind, read),) = markups.read_markups(path)
    assert (kind, read.tolist()) == ("Fiducial", points.tolist())
    path.write_text(path.read_text()[:200])
    with pytest.raises(InputError, match="cut short"):
        markups.read_markups(path)


def test_labels_keep_their_place_on_an_oblique_grid(tmp_path):
    labels, node = np.zeros((6, 7, 8), int), host.add_node("vtkMRMLSegmentationNode", "Labels")
    labels[1:3, 2:5, 3:6], labels[4, 1:3, 1:7] = 1, 2
    segmentations.set_labels(node, labels, OBLIQUE, {1: ("A", (1, 0, 0)), 2: ("B", (0, 1, 0))})
    assert list(segmentations.segments_of(node).values()) == [("A", (1, 0, 0)), ("B", (0, 1, 0))]
    mask, ijk_to_ras = segmentations.segment_mask(node, "Segment_2")
    found, true = (np.c_[np.argwhere(each)[:, ::-1], np.ones(12)].T for each in (mask, labels == 2))
    np.testing.assert_allclose(ijk_to_ras @ found, OBLIQUE @ true, atol=1e-9)
    save_node(node, tmp_path / "a.seg.nrrd")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.seg.nrrd")), labels)


def test_camera_faces_the_points():
    views.use_3d_layout()
    views.look_at(np.array([[0.0, 0, 0], [20, 40, 60]]))
    (camera,) = host.nodes_of("vtkMRMLCameraNode")
    assert camera.GetFocalPoint() == (10, 20, 30) and camera.GetPosition()[1] > 100
    assert camera.GetLayoutName() == "1"
