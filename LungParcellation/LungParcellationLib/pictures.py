"""The pictures in the reports, drawn from the results' nodes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from LungParcellationLib.describe import TRIALS
from LungParcellationLib.figures import BreathMotionFigures, MarkerFigures, PetFigures
from LungParcellationLib.scene.pair import MAPS
from LungParcellationLib.scene.results import NO_REGION, REGION_COLOURS, LungResults
from LungParcellationLib.scene.scans import read_volume
from LungParcellationLib.sections import VIEWS, volume_rows
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.report.figure import (
    DARK,
    GREY,
    Area,
    Dots,
    Figure,
    Line,
    Panel,
    Picture,
    Scale,
    Text,
    css,
    nth_colour,
)
from OrganMotionLib.report.plots import bars, error_bars, image_panel, numbered, picture_panel, section
from OrganMotionLib.report.raster import VIRIDIS, nearest_triangles
from OrganMotionLib.scene import models, sequences

Table = Mapping[str, np.ndarray]

BY_REGION = Scale(0, len(REGION_COLOURS), [NO_REGION, *REGION_COLOURS])
CORRELATION = Scale(0, 1, VIRIDIS)
CELL_SHADES = Scale(0, 1, ((0.97, 0.98, 1), (0.35, 0.63, 0.81)))  # light enough for black figures


def figures_of(results: LungResults) -> dict[str, Figure]:
    figures = {}
    tables = results.tables
    found = results.figures
    if results["anatomy"] and results["labels"]:
        lesions = [lesion.position_ras for lesion in found.lesions] if isinstance(found, MarkerFigures) else []
        for number, point in enumerate(lesions[:4] or [found.section_point], 1):
            caption = f"The regions at lesion {number}." if lesions else "The regions, numbered by falling motion."
            figures[caption] = _regions(results, np.array(point))
    if results["certainty"]:
        figures["How certain each voxel's region is."] = volume_rows(results, ["certainty"], found.section_point)
    if isinstance(found, BreathMotionFigures):
        centres = [each.mean_position_ras for each in found.targets or []]
        caption = "The images for planning" + (", with the internal target volume." if results["itv"] else ".")
        roles = ["mid_position", "average", "mip", "ventilation"]
        figures[caption] = volume_rows(results, roles, next(filter(None, centres), None))
    if results["skin"]:
        figures["The skin: regions, and correlation with each region or lesion."] = _skin(
            results, tables.get("markers")
        )
    if {"spectrum", "coefficients", "regions"} <= tables.keys():
        figures["The spectrum, and each region's projection coefficients (mean and SD)."] = _spectrum(
            tables, found.truncation
        )
        if "skin_percent" in tables["regions"]:
            figures["Share of the skin, and correlation of inner with outer motion."] = _correlations(tables)
    if trials := {words: tables[key] for name, words in TRIALS.items() if (key := f"jaccard_{name}") in tables}:
        figures["Jaccard indices with the full parcellation."] = _jaccard(trials)
    if results["images"]:
        figures["Coronal sections through the first lesion."] = _pet_images(results)
    if {"recovery", "traces"} <= tables.keys():
        figures["The markers' traces, and recovery coefficients with their standard errors."] = _recovery(tables, found)
    if results["fixed"] and results["warped"]:
        figures["The fixed image above the registered one."] = volume_rows(results, ["fixed", "warped"])
    if any(results[role] for role in MAPS):
        figures["The match, the inverse consistency and the Jacobian."] = volume_rows(results, list(MAPS))
    return figures


def _sections(volume: Volume, point: np.ndarray) -> list[np.ndarray]:
    """Of an upright volume."""
    index = np.rint(volume.grid.to_ijk(point)).astype(int)
    return [section(volume.values, axis, index[axis]) for axis in range(3)]


def _regions(results: LungResults, point: np.ndarray) -> Figure:
    anatomy, labels = (read_volume(results[role]) for role in ("anatomy", "labels"))
    scale = Scale(*np.percentile(anatomy.values, (1, 99.5)))
    panels = [image_panel(image, title, scale) for title, image in zip(VIEWS, _sections(anatomy, point), strict=True)]
    for panel, regions in zip(panels, _sections(labels, point), strict=True):
        beneath = panel.marks[0]
        assert isinstance(beneath, Picture)
        shown = np.where(regions, regions, np.nan)
        panel.marks.append(replace(beneath, values=shown, scale=BY_REGION, opacity=0.35, smooth=False))
    for number, colour in enumerate(REGION_COLOURS[: labels.values.max()], 1):
        panels[1].marks.append(Area([], [], css(colour), f"Region {number}"))
    return Figure.in_rows(panels, 330)


def _skin(results: LungResults, sites: Table | None) -> Figure:
    points, triangles = models.mesh_of(results["skin"])
    views = [("region", 1, "Regions, front"), ("region", -1, "Regions, back")]
    views += [(name, 1, name.replace("_", " ").capitalize()) for name in results.skin_maps if "correlation" in name][:4]
    sides = {side: nearest_triangles(points[:, [0, 2, 1]] * (-side, 1, side), triangles) for side in (1, -1)}
    panels = []
    for name, side, title in views:
        values = models.point_scalars(results["skin"], name)
        assert values is not None
        shown, x, y = sides[side]
        scale = BY_REGION if name == "region" else CORRELATION
        of_triangles = np.median(values[triangles], axis=1) if name == "region" else values[triangles].mean(1)
        panels.append(picture_panel(Picture(np.append(of_triangles, np.nan)[shown], scale, x, y), title=title))
        if name == "region":
            continue
        panels[-1].colour_bar = scale
        for row in np.flatnonzero(sites["lesion"] == int(name.partition("_")[2])) if sites else []:
            assert sites is not None
            site = -sites["r"][row], sites["s"][row]
            ring = [Dots(*site, DARK, size=22), Dots(*site, "white", size=19)]
            panels[-1].marks += [*ring, Text(*site, "black", str(sites["rank"][row]))]
    return Figure.in_rows(panels, 300, most=3 if len(views) != 4 else 2)


def _grouped_bars(series: Table, errors: list[np.ndarray], across: str, up: str) -> Panel:
    width = 0.8 / len(series)
    panel = Panel([], x_label=across, y_label=up)
    for number, (label, values) in enumerate(series.items()):
        places = np.arange(len(values)) + 0.6 + (number + 0.5) * width
        panel.marks.append(bars(places, values, nth_colour(number), label, width))
        if errors:
            panel.marks.append(error_bars(places, values, errors[number]))
        panel.x_ticks = numbered(range(1, len(values) + 1))
    return panel


def _region_bars(regions: Table, column: str, up: str) -> Panel:
    panel = Panel([], x_label="Region", y_label=up, x_ticks=numbered(regions["region"].astype(int).tolist()))
    for number, value, colour in zip(regions["region"], regions[column], REGION_COLOURS, strict=False):
        panel.marks.append(bars(number, value, css(colour)))
    return panel


def _numbers(table: Table, title: str, across: str) -> Panel:
    """A table whose first column names its rows, shaded from 0 to 1."""
    (down, rows), *columns = table.items()
    panel = Panel([], title=title, x_label=across, y_label=down.replace("_", " ").capitalize())
    for (row, column), value in np.ndenumerate(np.column_stack([column for _, column in columns])):
        shade = css(CELL_SHADES.rgb(value).tolist())
        panel.marks.append(Area(column + np.array([0, 0, 1, 1]), row + np.array([0, 1, 1, 0]), shade))
        panel.marks.append(Text(column + 0.5, row + 0.5, "black", "–" if np.isnan(value) else f"{value:.2f}"))
    panel.x_limits = (0, len(columns))
    panel.y_limits = (len(rows), 0)
    panel.x_ticks = {number + 0.5: str(number + 1) for number in range(len(columns))}
    panel.y_ticks = {number + 0.5: f"{name:g}" for number, name in enumerate(rows)}
    return panel


def _spectrum(tables: Mapping[str, Table], truncation: int) -> Figure:
    index = tables["spectrum"]["index"]
    values = tables["spectrum"]["singular_value"]
    cut = Line(truncation + 0.5, [0, values.max()], GREY, dotted=True)
    spectrum = Panel([cut, Line(index, values), Dots(index, values)], x_label="Index", y_label="Singular value")
    spectrum.x_ticks = numbered(index.astype(int).tolist())
    table = tables["coefficients"]
    kept = range(1, truncation + 1)
    means = {f"Vector {number}": table[f"mean_{number}"] for number in kept}
    coefficients = _grouped_bars(means, [table[f"sd_{number}"] for number in kept], "Region", "Coefficient (mm)")
    return Figure.in_rows([spectrum, coefficients], 310)


def _correlations(tables: Mapping[str, Table]) -> Figure:
    regions = tables["regions"]
    panels = [_region_bars(regions, "skin_percent", "Skin area (%)")]
    if "correlations" in tables:
        own = _region_bars(regions, "correlation_mean", "r with its own skin")
        own.marks.append(error_bars(regions["region"], regions["correlation_mean"], regions["correlation_sd"]))
        panels += [own, _numbers(tables["correlations"], "Mean |r| between regions", "Region on the skin")]
    return Figure.in_rows(panels, 280)


def _jaccard(trials: Mapping[str, Table]) -> Figure:
    panels = [_numbers(table, words.capitalize(), "Region") for words, table in trials.items()]
    return Figure.in_rows(panels, 130 + 25 * max(len(table["region_1"]) for table in trials.values()))


def _pet_images(results: LungResults) -> Figure:
    found = results.figures
    images = [read_volume(node) for node in sequences.items(results["images"])]
    scale = Scale(0, images[0].values.max())
    panels = [
        image_panel(_sections(image, np.array(found.lesions_ras[0]))[1], name.replace("_", " ").capitalize(), scale)
        for name, image in zip(found.images, images, strict=False)
    ]
    return Figure.in_rows(panels, 250)


def _recovery(tables: Mapping[str, Table], found: PetFigures) -> Figure:
    scans = list(found.recovery)
    gates = tables["traces"]["gate"]
    traces = Panel([], x_label="Gate", y_label="Displacement (mm)", x_ticks=numbered(gates.astype(int).tolist()))
    for number, name in enumerate(scans):
        if name in tables["traces"]:
            traces.marks += [kind(gates, tables["traces"][name], nth_colour(number)) for kind in (Line, Dots)]
    errors = [np.array(each) for each in (found.recovery_standard_error or {}).values()]
    recovery = {name.replace("_", " "): tables["recovery"][name] for name in scans}
    return Figure([traces, _grouped_bars(recovery, errors, "Lesion", "Recovery coefficient")], 340, widths=(2, 3))
