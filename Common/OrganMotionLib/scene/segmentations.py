"""Segmentation nodes as label arrays on a grid."""

from collections.abc import Mapping

import numpy as np
import slicer
from vtkmodules.util import numpy_support

from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.tables import Colour
from OrganMotionLib.scene.volumes import matrix_from, to_vtk

LABELMAP = "Binary labelmap"


def set_labels(
    node: Node, labels: np.ndarray, ijk_to_ras: np.ndarray, segments: Mapping[int, tuple[str, Colour]]
) -> None:
    """Replaces the segments. `labels` is [k, j, i]; `segments` has the name and colour of each value."""
    image = slicer.vtkOrientedImageData()
    image.SetDimensions(labels.shape[::-1])
    image.SetImageToWorldMatrix(to_vtk(ijk_to_ras))
    values = labels.astype(np.uint8 if max(segments, default=0) < 256 else np.int16).ravel()
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(values, deep=True))

    node.CreateDefaultDisplayNodes()
    state, segmentation = node.StartModify(), node.GetSegmentation()
    segmentation.RemoveAllSegments()
    segmentation.SetSourceRepresentationName(LABELMAP)
    converter = slicer.vtkSegmentationConverter
    segmentation.SetConversionParameter(
        converter.GetReferenceImageGeometryParameterName(), converter.SerializeImageGeometry(image)
    )
    for value, (name, colour) in segments.items():
        segment = slicer.vtkSegment()
        segment.SetName(name)
        segment.SetColor(*colour)
        segment.SetLabelValue(int(value))
        segment.AddRepresentation(LABELMAP, image)
        segmentation.AddSegment(segment, f"Segment_{value}")
    node.EndModify(state)


def segments_of(node: Node) -> dict[str, tuple[str, Colour]]:
    """The name and colour of each segment, by its ID and in order."""
    segments = {key: node.GetSegmentation().GetSegment(key) for key in node.GetSegmentation().GetSegmentIDs()}
    return {key: (segment.GetName(), segment.GetColor()) for key, segment in segments.items()}


def segment_mask(node: Node, segment_id: str) -> tuple[np.ndarray, np.ndarray]:
    """One segment, [k, j, i], and the matrix from its own grid to the node's space: parent transforms are left out."""
    image = slicer.vtkOrientedImageData()
    node.CreateBinaryLabelmapRepresentation()
    node.GetBinaryLabelmapRepresentation(segment_id, image)
    if image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return np.zeros((0, 0, 0), bool), np.eye(4)
    ijk_to_ras = matrix_from(image.GetImageToWorldMatrix)
    ijk_to_ras[:, 3] = ijk_to_ras @ [*image.GetExtent()[::2], 1]
    mask = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    return mask != 0, ijk_to_ras
