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
