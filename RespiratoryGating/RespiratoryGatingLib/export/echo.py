"""The files and pictures of a merged heart cycle."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from OrganMotionLib import report
from OrganMotionLib.export import Export
from OrganMotionLib.scene.tables import columns_of
from RespiratoryGatingLib import formats
from RespiratoryGatingLib.scene import recordings
from RespiratoryGatingLib.scene.echo import EchoResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def add_echo(results: EchoResults, out: Export) -> None:
    out.write_table("signal.csv", results.signal)
    out.write_nodes({"cycle": "cycle.seq.nrrd"})
    if results["signal"]:
        out.figures["Each frame's phase, and the embedding's loop. Frames left out are grey."] = _phase_figure(results)
    if results["cycle"]:
        figures, cycle = results.figures, recordings.read_recording(results["cycle"], None, needs_poses=False)
        assert cycle.times is not None
        period, slowdown = figures.period, results.options["slow_motion"]
        formats.video.write_video(out.folder / "cycle.mp4", cycle.frames, cycle.times, period, slowdown)
        out.figures["The merged cycle."], axes = report.plots.panels(3.2, columns=3)
        systole = np.abs(cycle.times - period * figures.end_systole_phase).argmin()
        white = max(float(cycle.frames[0].max()), float(cycle.frames[systole].max()), 1e-30)
        report.plots.plot_image(axes[0], cycle.frames[0] / white, "End-diastole")
        report.plots.plot_image(axes[1], cycle.frames[systole] / white, "End-systole")
        middle = np.stack([frame[:, frame.shape[1] * 11 // 20] for frame in cycle.frames], 1)
        report.plots.plot_image(
            axes[2], middle / max(float(middle.max()), 1e-30), "M-mode of the merged cycle", aspect="auto"
        )


def _phase_figure(results: EchoResults) -> Figure:
    figure, (course, loop) = report.plots.panels(3.6, columns=2, width_ratios=(2, 1))
    table, figures = columns_of(results["signal"]), results.figures
    for axes, x, y in ((course, table["elapsed_s"], table["phase"]), (loop, table["lle_1"], table["lle_2"])):
        axes.plot(x, y, color="0.8", linewidth=0.8, zorder=0)
        axes.scatter(x, y, 8, np.where(table["beat"] < 0, "0.6", "tab:blue"))
        for label, frames, colour in (
            ("End-diastole", figures.end_diastole_frames, "tab:green"),
            ("End-systole", figures.end_systole_frames, "tab:red"),
        ):
            axes.scatter(x[frames], y[frames], 45, colour, label=label)
    if figures.r_wave_times_s:
        course.vlines(figures.r_wave_times_s, 0, 1, colors="0.4", linestyles="dotted", label="R wave")
    course.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    course.set(xlabel="Time (s)", ylabel="Phase")
    loop.set(xlabel="LLE 1", ylabel="LLE 2")
    return figure
