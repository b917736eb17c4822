"""Results written from the scene to files, with their report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from OrganMotionLib import report
from OrganMotionLib.export import Export, exporting, signal_figure
from OrganMotionLib.scene import sequences
from OrganMotionLib.scene.tables import columns_of
from OrganMotionLib.scene.volumes import matrix_from, own_voxels
from RespiratoryGatingLib import formats
from RespiratoryGatingLib.scene import recordings
from RespiratoryGatingLib.scene.echo import EchoResults
from RespiratoryGatingLib.scene.live_results import LiveResults
from RespiratoryGatingLib.scene.results import GatingResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NODE_FILES = {
    "volume": "volume.nrrd",
    "volumes": "volumes.seq.nrrd",
    "coverage": "coverage.csv",
    "coverage_maps": "coverage.seq.nrrd",
    "cycle": "cycle.seq.nrrd",
}


def export(
    results: GatingResults | EchoResults | LiveResults,
    folder: str | Path,
    *,
    overwrite: bool = False,
    scene: bool = False,
) -> None:
    """`scene` adds the whole scene as it stands, laid out on these results."""
    title = results.title
    if isinstance(results, GatingResults):
        title = "3D ultrasound" if results["volume"] else "Breathing from ultrasound"
    with exporting(results, title, folder, overwrite, scene) as out:
        out.write_nodes(NODE_FILES)
        if isinstance(results, EchoResults):
            _add_echo(results, out)
        elif isinstance(results, GatingResults):
            _add_gating(results, out)


def _add_gating(results: GatingResults, out: Export) -> None:
    out.write_table("signal.csv", results.signal)
    if results["gated_frames"]:
        gated = recordings.read_recording(results["gated_frames"], None, needs_poses=True)
        formats.plus.write_plus(out.folder / "gated-frames.igs.mha", gated)
    if results["signal"] and results["m_mode"] and results["picture"]:
        out.figures["The breathing signal, under the M-mode strip."] = signal_figure(results, results.signal, "m_mode")
        out.figures["Where the M-mode line runs, and what each bin holds."] = _bins_figure(results)
    if results["volume"]:
        caption = "Sections across the sweep." if results["volumes"] else "The ungated volume."
        out.figures[caption] = _volume_figure(results)


def _add_echo(results: EchoResults, out: Export) -> None:
    out.write_table("signal.csv", results.signal)
    if results["signal"]:
        out.figures["The embedding's loop, and each frame's phase. Frames left out are red."] = _loop_figure(results)
    if results["cycle"]:
        figures, cycle = results.figures, recordings.read_recording(results["cycle"], None, needs_poses=False)
        assert cycle.times is not None
        period, slowdown = 60 / figures.beats_per_minute, results.options["slow_motion"]
        formats.video.write_video(out.folder / "cycle.mp4", cycle.frames, cycle.times, period, slowdown)
        out.figures["The merged cycle."], axes = report.plots.panels(3.2, columns=3)
        systole = np.abs(cycle.times - period * figures.end_systole_phase).argmin()
        report.plots.plot_image(axes[0], cycle.frames[0], "End-diastole")
        report.plots.plot_image(axes[1], cycle.frames[systole], "End-systole")
        middle = np.column_stack([frame[:, frame.shape[1] * 11 // 20] for frame in cycle.frames])
        report.plots.plot_image(axes[2], middle, "M-mode of the merged cycle", aspect="auto")


def _loop_figure(results: EchoResults) -> Figure:
    figure, (loop, course) = report.plots.panels(3.6, columns=2, width_ratios=(1, 2))
    table = columns_of(results["signal"])
    for axes, x, y in ((loop, table["lle_1"], table["lle_2"]), (course, table["elapsed_s"], table["phase"])):
        axes.plot(x, y, color="0.8", linewidth=0.8, zorder=0)
        axes.scatter(x, y, 8, np.where(table["beat"] < 0, "tab:red", "tab:blue"))
    loop.set(xlabel="LLE 1", ylabel="LLE 2")
    course.set(xlabel="Time (s)", ylabel="Phase")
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
