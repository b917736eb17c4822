"""The files and pictures of a merged heart cycle."""

from __future__ import annotations

import numpy as np

from OrganMotionLib.export import Export
from OrganMotionLib.report.figure import DARK, GREEN, GREY, LIGHT, RED, Dots, Figure, Line, Panel
from OrganMotionLib.report.plots import full_range, image_panel
from OrganMotionLib.scene.tables import columns_of
from RespiratoryGatingLib import formats
from RespiratoryGatingLib.scene import recordings
from RespiratoryGatingLib.scene.echo import EchoResults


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
        diastole = cycle.frames[0]
        systole = cycle.frames[np.abs(cycle.times - period * figures.end_systole_phase).argmin()]
        middle = np.stack([frame[:, frame.shape[1] * 11 // 20] for frame in cycle.frames], 1)
        panels = [
            image_panel(diastole, "End-diastole", full_range(diastole, systole)),
            image_panel(systole, "End-systole", full_range(diastole, systole)),
            image_panel(middle, "M-mode of the merged cycle", to_scale=False),
        ]
        out.figures["The merged cycle."] = Figure.in_rows(panels, 300)


def _phase_figure(results: EchoResults) -> Figure:
    table = columns_of(results["signal"])
    figures = results.figures
    kept = table["beat"] >= 0
    course = Panel([], x_label="Time (s)", y_label="Phase")
    loop = Panel([], x_label="LLE 1", y_label="LLE 2")
    for panel, x, y in ((course, table["elapsed_s"], table["phase"]), (loop, table["lle_1"], table["lle_2"])):
        panel.marks += [
            Line(x, y, LIGHT, width=1.2),
            Dots(x[~kept], y[~kept], GREY, size=5),
            Dots(x[kept], y[kept], size=5),
        ]
        for label, frames, colour in (
            ("End-diastole", figures.end_diastole_frames, GREEN),
            ("End-systole", figures.end_systole_frames, RED),
        ):
            panel.marks.append(Dots(x[frames], y[frames], colour, label if panel is course else "", 10))
    if figures.r_wave_times_s:
        course.marks.append(Line(np.c_[figures.r_wave_times_s], [0, 1], DARK, "R wave", dotted=True))
    return Figure([course, loop], 330, widths=(2, 1))
