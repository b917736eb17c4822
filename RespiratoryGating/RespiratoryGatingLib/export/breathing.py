"""The files and pictures of breathing and of sweeps."""

from __future__ import annotations

import numpy as np

import OrganMotionLib.formats as shared_formats
from OrganMotionLib.export import Export, signal_figure
from OrganMotionLib.report.figure import ORANGE, Figure, Line, Panel, nth_colour
from OrganMotionLib.report.plots import bins_panel, full_range, image_panel, section
from OrganMotionLib.scene import sequences
from OrganMotionLib.scene.tables import columns_of
from OrganMotionLib.scene.volumes import matrix_from, own_voxels
from RespiratoryGatingLib import formats
from RespiratoryGatingLib.scene import recordings
from RespiratoryGatingLib.scene.results import GatingResults

NODE_FILES = {
    "volume": "volume.nrrd",
    "stabilised": "stabilised.seq.nrrd",
    "coverage": "coverage.csv",
    "coverage_maps": "coverage.seq.nrrd",
}


def add_gating(results: GatingResults, out: Export) -> None:
    out.write_table("signal.csv", results.signal)
    out.write_nodes(NODE_FILES)
    out.write_nodes({"volumes": "volumes.seq.nrrd"}, compress=False)  # speckle is slow to compress
    if results["gated_frames"]:
        gated = recordings.read_recording(results["gated_frames"], None, needs_poses=True)
        formats.plus.write_plus(out.folder / "gated-frames.igs.mha", gated)
    if results["signal"] and results["m_mode"] and results["picture"]:
        out.figures["The breathing signal, under the M-mode strip."] = signal_figure(results, results.signal, "m_mode")
        out.figures["Where the M-mode line runs, and what each bin holds."] = _bins_figure(results)
    if results["intensity"]:
        curves = columns_of(results["intensity"])
        shared_formats.tables.write_table(out.folder / "intensity.csv", curves, missing="")
        out.figures["The mean grey of each target, as it is followed."] = _intensity_figure(curves)
    if results["volume"]:
        caption = "Sections across the sweep." if results["volumes"] else "The ungated volume."
        out.figures[caption] = _volume_figure(results)


def _intensity_figure(curves: dict[str, np.ndarray]) -> Figure:
    panel = Panel([], x_label="Time (s)", y_label="Grey")
    for number, name in enumerate(list(curves)[2:]):
        panel.marks.append(Line(curves["elapsed_s"], curves[name], nth_colour(number), name, 1.4))
    return Figure([panel], 280)


def _bins_figure(results: GatingResults) -> Figure:
    figures = results.figures
    assert figures.signal and figures.breathing
    picture = image_panel(own_voxels(results["picture"])[0], "End-exhale")
    columns, rows = np.transpose(figures.signal.m_mode_line)
    picture.marks.append(Line(columns, rows, ORANGE))
    panels = [picture, bins_panel(figures.breathing.frames_per_bin, "Frames")]
    if figures.volume and figures.volume.coverage_percent:
        panels.append(bins_panel(figures.volume.coverage_percent, "Measured voxels (%)"))
    return Figure.in_rows(panels, 280)


def _volume_figure(results: GatingResults) -> Figure:
    built, ungated = results.figures.volume, results["volume"]
    assert built
    point = np.rint(matrix_from(ungated.GetRASToIJKMatrix) @ [*built.section_point, 1]).astype(int)
    if results["volumes"]:
        gated, axis = sequences.items(results["volumes"]), built.section_axis
        shown = {f"Bin {number}": (gated[number], axis) for number in sorted({0, len(gated) // 4, len(gated) // 2})}
        shown = {"Ungated": (ungated, axis), **shown}
    else:
        shown = {name: (ungated, axis) for axis, name in enumerate(("Sagittal", "Coronal", "Axial"))}
    scale = full_range(own_voxels(ungated))
    panels = [
        image_panel(section(own_voxels(node), axis, point[axis]), title, scale) for title, (node, axis) in shown.items()
    ]
    return Figure.in_rows(panels, 430)
