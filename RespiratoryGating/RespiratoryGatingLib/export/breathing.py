"""The files and pictures of breathing and of sweeps."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import OrganMotionLib.formats as shared_formats
from OrganMotionLib import report
from OrganMotionLib.export import Export, signal_figure
from OrganMotionLib.scene import sequences
from OrganMotionLib.scene.tables import columns_of
from OrganMotionLib.scene.volumes import matrix_from, own_voxels
from RespiratoryGatingLib import formats
from RespiratoryGatingLib.scene import recordings
from RespiratoryGatingLib.scene.results import GatingResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NODE_FILES = {
    "volume": "volume.nrrd",
    "volumes": "volumes.seq.nrrd",
    "stabilised": "stabilised.seq.nrrd",
    "coverage": "coverage.csv",
    "coverage_maps": "coverage.seq.nrrd",
}


def add_gating(results: GatingResults, out: Export) -> None:
    out.write_table("signal.csv", results.signal)
    out.write_nodes(NODE_FILES)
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
    figure, (axes,) = report.plots.panels(3)
    for name in list(curves)[2:]:
        axes.plot(curves["elapsed_s"], curves[name], linewidth=1, label=name.replace("$", r"\$"))
    axes.set(xlabel="Time (s)", ylabel="Grey")
    axes.legend(frameon=False)
    return figure


def _bins_figure(results: GatingResults) -> Figure:
    figures = results.figures
    assert figures.signal and figures.breathing
    coverage = figures.volume.coverage_percent if figures.volume else []
    figure, axes = report.plots.panels(3, columns=3 if coverage else 2)
    report.plots.plot_image(axes[0], own_voxels(results["picture"])[0], "End-exhale")
    axes[0].plot(*np.transpose(figures.signal.m_mode_line), color="tab:orange", scalex=False, scaley=False)
    report.plots.plot_bins(axes[1], figures.breathing.frames_per_bin, "Frames")
    if coverage:
        report.plots.plot_bins(axes[2], coverage, "Measured voxels (%)")
    return figure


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
    figure, panels = report.plots.panels(4.5, columns=len(shown))
    values = own_voxels(ungated)
    for axes, (title, (node, axis)) in zip(panels, shown.items(), strict=True):
        image = report.plots.section(own_voxels(node), axis, point[axis])
        report.plots.plot_image(axes, image, title, vmin=values.min(), vmax=values.max())
    return figure
