"""Results written from the scene to files, with their report."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from CBCTSortingLib import formats, methods
from CBCTSortingLib.scene.results import CORONAL, CBCTResults, depth_in_shroud, window
from OrganMotionLib.export import DicomExport, exporting, signal_figure, volume_of
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.report.figure import ORANGE, Figure, Line, Panel, Scale, nth_colour
from OrganMotionLib.report.plots import bins_panel, image_panel, section
from OrganMotionLib.scene import sequences
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.volumes import matrix_from, own_voxels

NODE_FILES = {
    "bins": "bins.csv",
    "volume": "volume.nrrd",
    "volumes": "volumes.seq.nrrd",
    "average": "average.nrrd",
    "mip": "mip.nrrd",
}
SERIES = {"volume": "CBCT ungated", "average": "CBCT average", "mip": "CBCT MIP"}
PROFILE_POINTS = 161


def export(
    results: CBCTResults, folder: str | Path, *, overwrite: bool = False, scene: bool = False, dicom: bool = False
) -> None:
    """`scene` adds the whole scene as it stands, laid out on these results. `dicom` adds the folder dicom."""
    title = "4D CBCT" if results["volumes"] else "CBCT" if results["volume"] else "Breathing from CBCT projections"
    with exporting(results, title, folder, overwrite, scene) as out:
        if dicom:
            _write_dicom(results, DicomExport(out, position=results.figures.position, is_isocentric=True))
        if signal := results.signal:
            if not results.figures.is_timed:  # sorted by a phase file, with no times
                del signal["time_s"]
            out.write_table("signal.csv", signal)
            formats.rtk.write_phases(out.folder / "phases.txt", signal["phase"])
        out.write_nodes(NODE_FILES, compress=False)
        out.figures = _figures(results)


def _write_dicom(results: CBCTResults, files: DicomExport) -> None:
    """A series a bin, as a 4D CT has."""
    options = results.options

    def in_hu(node: Node) -> Volume:
        volume = volume_of(node)
        if options["units"] == "HU":
            return volume
        return Volume(1000 * (volume.values / options["water"] - 1), volume.ijk_to_ras)

    for role, description in SERIES.items():
        if results[role]:
            files.write_series(role, in_hu(results[role]), description)
    if gated := results["volumes"]:
        comment = f"Sorted by {options['sort_by']}; 0% is {options['phase_zero']}."
        for number, (node, percent) in enumerate(
            zip(sequences.items(gated), sequences.index_values(gated), strict=True)
        ):
            description = f"4D CBCT {options['sort_by']} {percent:g}%"
            files.write_series(f"bin-{number:02d}", in_hu(node), description, comment)


def _figures(results: CBCTResults) -> dict[str, Figure]:
    figures = {}
    if results["signal"] and results["shroud"]:
        figures["The breathing signal, on the Amsterdam shroud and below it."] = _signal_figure(results)
        figures["What each bin holds."] = _bins_figure(results)
    if results["volume"] and results["volumes"]:
        figures["Coronal sections, and the edge profile along the line."] = _gated_figure(results)
    elif results["volume"]:
        figures["The all-projection volume."] = _volume_figure(results["volume"])
    return figures


def _signal_figure(results: CBCTResults) -> Figure:
    signal = results.signal
    figure = signal_figure(results, signal, "shroud", Scale(-1, 1))
    strip, curve = figure.panels
    strip.marks.append(Line(signal["time_s"] - signal["time_s"][0], depth_in_shroud(signal["amplitude"]), ORANGE))
    if not results.figures.is_timed:
        curve.x_label = "Projection"
    return figure


def _bins_figure(results: CBCTResults) -> Figure:
    assert results.figures.breathing
    panels = [bins_panel(results.figures.breathing.frames_per_bin, "Projections")]
    if gaps := results.figures.largest_gap_per_bin:
        panels.append(bins_panel(gaps, "Largest gap (°)"))
    return Figure.in_rows(panels, 250)


def _gated_figure(results: CBCTResults) -> Figure:
    assert results.figures.volume
    ungated = results["volume"]
    gated = sequences.items(results["volumes"])
    point = results.figures.volume.section_point
    shown = {"All projections": ungated, "Bin 0": gated[0], f"Bin {len(gated) // 2}": gated[len(gated) // 2]}
    placement = matrix_from(ungated.GetIJKToRASMatrix)
    scale = Scale(*window(own_voxels(ungated)))
    i, j, k = np.rint(np.linalg.solve(placement, [*point, 1])[:3]).astype(int)
    slices, _, columns = own_voxels(ungated).shape
    reach = methods.comparison.PROFILE_MM
    below = np.linspace(-reach, reach, PROFILE_POINTS)
    line = Line(columns - 1 - i, slices - 1 - k + below[[0, -1]] / placement[2, 2], "gold", width=1.2)
    sections = []
    profile = Panel([], x_label="Distance towards the feet (mm)", y_label=results.options["units"])
    for number, (title, node) in enumerate(shown.items()):
        sections.append(image_panel(section(own_voxels(node), CORONAL, j), title, scale))
        sections[-1].marks.append(line)
        values = Volume(own_voxels(node), placement).at(point - np.outer(below, [0, 0, 1]))
        profile.marks.append(Line(below + reach, values, nth_colour(number), title))
    return Figure.in_rows([*sections, profile], 280, most=2)


def _volume_figure(volume: Node) -> Figure:
    values = own_voxels(volume)
    scale = Scale(*window(values))
    panels = [
        image_panel(section(values, axis, values.shape[2 - axis] // 2), title, scale)
        for axis, title in enumerate(("Sagittal", "Coronal", "Axial"))
    ]
    return Figure.in_rows(panels, 330)
