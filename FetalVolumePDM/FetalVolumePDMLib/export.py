"""Results written from the scene to files, with their report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from FetalVolumePDMLib import describe, formats, methods
from FetalVolumePDMLib.figures import Examination
from FetalVolumePDMLib.scene.results import UNCERTAINTY, VolumeResults
from FetalVolumePDMLib.scene.shape_model import ModelResults
from OrganMotionLib import report
from OrganMotionLib.errors import InputError
from OrganMotionLib.export import exporting
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.report.figure import (
    BLUE,
    GREY,
    LIGHT,
    ORANGE,
    RED,
    Area,
    Dots,
    Figure,
    Line,
    Panel,
    Picture,
    Scale,
    nth_colour,
)
from OrganMotionLib.report.plots import error_bars
from OrganMotionLib.scene import models
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.tables import columns_of

MOST_SECTIONS = 8
MODES_SHOWN = 4
LIGHT_DIRECTION = (0.3, 0.4, 0.87)
SHADING = Scale(-0.4, 1, ((0, 0, 0), (1, 0.72, 0.46)))  # by the cosine of the angle to the light
NODE_FILES = {"surface": "{organ}.vtp", "segmentation": "{organ}.seg.nrrd", "residuals": "residuals.csv"}


def export(
    results: VolumeResults, folder: str | Path, *, overwrite: bool = False, scene: bool = False, image: Node = None
) -> None:
    """`scene` adds the whole scene as it stands, laid out on these results, with `image` behind them."""
    if not all(results[role] for role in (*NODE_FILES, "outlines")):
        raise InputError(_("There are no results to export, or some were deleted. Fit the contours first."))
    if image:
        results.note_inputs({"image": [image]})
    organ = results.figures.organ
    with exporting(results, f"Foetal {organ} volume", folder, overwrite, scene) as out:
        out.write_nodes({role: name.format(organ=organ.replace(" ", "-")) for role, name in NODE_FILES.items()})
        surface = methods.mesh.Mesh(*models.mesh_of(results["surface"]))
        out.figures = {
            "The fitted surface from three sides, coloured by its uncertainty.": _surface_figure(results, surface),
            "Each section as drawn (orange) and as fitted (blue).": _sections_figure(results, surface),
        }
        if results["growth"] or results.figures.rate:
            centiles = ", with the chart's 5th to 95th centiles" if results["growth"] else ""
            out.figures[f"Each examination's volume and 90% interval{centiles}."] = _chart_figure(results)
        if rate := results.figures.rate:
            out.write_table("growth.csv", _growth_table(rate.examinations))


def export_model(results: ModelResults, folder: str | Path, *, overwrite: bool = False, scene: bool = False) -> None:
    model = results.model
    with exporting(results, f"{model.organ.capitalize()} shape model", folder, overwrite, scene) as out:
        (out.folder / "model.npz").write_bytes(formats.model_file.to_bytes(model))
        out.write_table("modes.csv", model.mode_table())
        out.figures["The first modes, at two standard deviations either way."] = _modes_figure(model)
        if errors := methods.training.error_table(model):
            out.write_table("leave-one-out.csv", errors)
            out.figures[f"Each {model.organ}'s error under a model of the others: mean and SD."] = _errors_figure(
                errors
            )


def _surface_panel(points: np.ndarray, triangles: np.ndarray, values: np.ndarray, scale: Scale) -> Panel:
    """Seen against the points' last axis, with a value for each triangle."""
    shown, x, y = report.raster.nearest_triangles(points, triangles)
    return Panel([Picture(np.append(values, np.nan)[shown], scale, x, y)], has_axes=False, to_scale=True)


def _surface_figure(results: VolumeResults, surface: methods.mesh.Mesh) -> Figure:
    centre, (long, wide, thin) = surface.frame
    uncertainty = models.point_scalars(results["surface"], UNCERTAINTY)
    assert uncertainty is not None
    values = uncertainty[surface.triangles].mean(1)
    scale = Scale(0, values.max(), report.raster.VIRIDIS)
    panels = [
        _surface_panel((surface.points - centre) @ np.transpose(view), surface.triangles, values, scale)
        for view in ([long, wide, thin], [long, thin, -wide], [long, -wide, -thin])
    ]
    panels[-1].colour_bar = scale
    panels[-1].colour_label = "SD (mm)"
    return Figure.in_rows(panels, 300, same_limits=True)


def _sections_figure(results: VolumeResults, surface: methods.mesh.Mesh) -> Figure:
    figures = results.figures
    outlines = columns_of(results["outlines"])
    named = {f"Section {number}": entry for number, entry in enumerate(figures.section_planes[:MOST_SECTIONS], 1)}
    named |= {f"Check {number}": entry for number, entry in enumerate(figures.checks[:MOST_SECTIONS], 1)}
    loops = np.column_stack([outlines[axis] for axis in "ras"]).reshape(outlines["contour"].max(), -1, 3)
    panels = []
    for title, entry in named.items():
        plane = results.plane(entry)
        drawn = loops[np.abs((loops - plane.origin) @ plane.normal).mean(1) < 0.02 * figures.length_mm]
        panels.append(Panel([], title=title, x_label="mm", to_scale=True))
        for colour, shown in ((ORANGE, drawn), (BLUE, surface.cut(plane.origin, plane.normal).loops())):
            for loop in shown:
                x, y = plane.axes[:2] @ (np.vstack([loop, loop[:1]]) - plane.origin).T
                panels[-1].marks.append(Line(x, y, colour, width=2))
    return Figure.in_rows(panels, 300, same_limits=True)


def _chart_figure(results: VolumeResults) -> Figure:
    figures = results.figures
    panel = Panel([], x_label="Gestational age (weeks)", y_label=f"{figures.organ.capitalize()} volume (mL)")
    if results["growth"] and figures.growth:
        chart = columns_of(results["growth"])
        weeks = chart["weeks"]
        panel.marks.append(Area(np.r_[weeks, weeks[::-1]], np.r_[chart["p5_ml"], chart["p95_ml"][::-1]], LIGHT))
        panel.marks.append(Line(weeks, chart["mean_ml"]))
        panel.title = figures.growth.chart
    for number, each in enumerate(results.examinations):
        colour = ORANGE if number else RED
        panel.marks += [
            Line(each.weeks, each.interval_ml, colour),
            Dots(each.weeks, each.interval_ml, colour, size=10, shape="dash"),
            Dots(each.weeks, each.volume_ml, colour, size=8),
        ]
    return Figure([panel], 330)


def _growth_table(examinations: Sequence[Examination]) -> dict[str, np.ndarray]:
    rows = [[each.weeks, each.volume_ml, *each.interval_ml, each.z_score] for each in examinations]
    return dict(zip(("weeks", "volume_ml", "low_ml", "high_ml", "z_score"), np.array(rows, float).T, strict=True))


def _modes_figure(model: methods.model.ShapeModel) -> Figure:
    table = model.mode_table()
    count = min(MODES_SHOWN, len(table["mode"]))
    panels = []
    for weight, mode in product((2, -2), range(count)):
        mesh = model.shape_at(weight * np.eye(count)[mode])
        panels.append(_surface_panel(mesh.points, mesh.triangles, mesh.face_normals @ LIGHT_DIRECTION, SHADING))
        share = table["variance_percent"][mode]
        change = table["volume_change_percent"][mode]
        heading = f"Mode {mode}: {share:.1f}% of variance\nvolume {change:+.1f}% per SD\n" * (weight > 0)
        panels[-1].title = f"{heading}{weight:+d} SD"
    return Figure.in_rows(panels, 200, most=count, same_limits=True)


def _errors_figure(errors: Mapping[str, np.ndarray]) -> Figure:
    volumes = errors["volume_ml"]
    panel = Panel([Line([volumes.min(), volumes.max()], 0, GREY)], x_label="True volume (mL)", y_label="Error (%)")
    for number, (scheme, name) in enumerate(describe.SCHEMES.items()):
        if (mean := errors.get(f"{scheme}_mean_percent")) is not None:
            panel.marks.append(error_bars(volumes, mean, errors[f"{scheme}_sd_percent"], nth_colour(number)))
            panel.marks.append(Dots(volumes, mean, nth_colour(number), name, 7))
    return Figure([panel], 330)
