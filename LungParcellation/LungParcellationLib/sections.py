"""A report's sections through volumes on any grid."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import map_coordinates

from LungParcellationLib.scene.results import LungResults
from LungParcellationLib.scene.scans import read_volume
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.polydata import isoline
from OrganMotionLib.methods.registration.sampling import within
from OrganMotionLib.report.figure import Figure, Line, Scale
from OrganMotionLib.report.plots import image_panel, section
from OrganMotionLib.report.raster import VIRIDIS
from OrganMotionLib.scene.segmentations import segment_mask, segments_of

VIEWS = ("Sagittal", "Coronal", "Axial")
PIXELS_ALONG = 256
LABELS = {
    "fixed": "Fixed",
    "warped": "Registered",
    "mid_position": "Mid-position",
    "average": "Average",
    "mip": "Maximum intensity",
    "ventilation": "Share gained in volume",
    "certainty": "Certainty",
    "match": "Local correlation",
    "inverse_consistency": "Inverse consistency (mm)",
    "jacobian": "Jacobian determinant",
}


def volume_rows(results: LungResults, roles: Sequence[str], point: Sequence[float] | None = None) -> Figure:
    """A row of three sections through `point` for each volume that is there, in the window that the scene shows."""
    roles = [role for role in roles if results[role]]
    itv = results["itv"]
    outlines = [Volume(*segment_mask(itv, key)) for key in segments_of(itv)] if itv else []
    panels = []
    for row, role in enumerate(roles):
        volume = read_volume(results[role])
        low, high = read_volume(results[roles[0]]).grid.bounds
        display = results[role].GetDisplayNode()
        is_map = display.GetColorNode() is not None and display.GetColorNode() is results["map_colours"]
        window = display.GetWindowLevelMin(), display.GetWindowLevelMax()
        scale = Scale(*window, VIRIDIS) if is_map else Scale(*window)
        for axis, view in enumerate(VIEWS):
            plane = _plane(low, high, axis, (low + high) / 2 if point is None else np.array(point))
            panel = image_panel(_cut(volume, plane, axis), "" if row else view, scale)
            panel.y_label = "" if axis else LABELS[role]
            for outline in outlines:
                columns, rows = isoline(np.nan_to_num(_cut(outline, plane, axis)), 0.5)
                panel.marks.append(Line(columns, rows, "gold", width=1.2))
            panels.append(panel)
        panels[-1].colour_bar = scale if is_map else None
    return Figure(panels, 260, widths=(1, 1, 1.2))


def _plane(low: np.ndarray, high: np.ndarray, axis: int, point: np.ndarray) -> Grid:
    whole = Grid.within(low, high, (high - low).max() / PIXELS_ALONG)
    size = np.array(whole.size)
    size[axis] = 1
    origin = whole.ijk_to_ras[:3, 3].copy()
    origin[axis] = point[axis]
    return Grid.upright(size, whole.voxel_mm, origin)


def _cut(volume: Volume, plane: Grid, axis: int) -> np.ndarray:
    """NaN beyond the volume."""
    places = volume.grid.places(plane.points())
    values = map_coordinates(volume.values, places, np.float32, order=1, mode="nearest")
    return section(np.where(within(places, volume.grid.shape), values, np.nan), axis, 0)
