"""A merged heart cycle in the scene."""

from __future__ import annotations

import numpy as np

from OrganMotionLib.scene import host, sequences, views
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Results
from OrganMotionLib.scene.signal import BLUE, GREY, RED, read_signal
from OrganMotionLib.scene.tables import set_chart, set_columns, set_series
from OrganMotionLib.scene.volumes import set_voxels, show_range
from RespiratoryGatingLib import methods
from RespiratoryGatingLib.describe import echo as describe
from RespiratoryGatingLib.figures import EchoFigures
from RespiratoryGatingLib.options import EchoOptions

GREEN = (0.1, 0.6, 0.25)


class EchoResults(Results[EchoFigures]):
    """Roles: cycle, browser, signal, chart, loop_chart, end_diastole and end_systole."""

    kind, title, figures_type = "Echo", "Slow-motion echo", EchoFigures

    @property
    def signal(self) -> dict[str, np.ndarray]:
        return read_signal(self, "beat")

    def _describe(self, figures: EchoFigures) -> dict[str, str]:
        return describe.echo_facts(figures)

    def _caution(self, figures: EchoFigures) -> list[str]:
        return describe.echo_cautions(figures)

    def _migrate(self) -> None:
        self.note_inputs({"frames": host.references(self.node, "input")})
        self.node.RemoveNodeReferenceIDs("input")
        super()._migrate()

    def write(self, cycle: methods.echo.Cycle, options: EchoOptions) -> None:
        with self.writing(cycle.figures, options):
            self._write_cycle(cycle, options)
            self._write_plots(cycle)

    def _write_cycle(self, cycle: methods.echo.Cycle, options: EchoOptions) -> None:
        merged, period = cycle.merged, cycle.figures.period
        assert merged.times is not None
        placement, window = merged.links[0].matrices[0], (merged.frames[0].min(), merged.frames[0].max())
        browser = self.output("browser", sequences.BROWSER, "Merged cycle player")
        sequence = self.output("cycle", "vtkMRMLSequenceNode", "Merged cycle")
        sequences.set_volumes(
            sequence, (frame[None] for frame in merged.frames), placement, merged.times.tolist(), "time", "s"
        )
        browser.SetSelectedItemNumber(0)
        browser.SetPlaybackRateFps(len(merged.frames) / (period * options.slow_motion))
        show_range(self.play("cycle", "Merged cycle image"), *window)
        systole = np.abs(merged.times - period * cycle.figures.end_systole_phase).argmin()
        kind = "vtkMRMLVectorVolumeNode" if merged.frames[0].ndim == 3 else "vtkMRMLScalarVolumeNode"
        for role, name, frame in (("end_diastole", "End-diastole", 0), ("end_systole", "End-systole", systole)):
            node = self.output(role, kind, name)
            set_voxels(node, merged.frames[frame][None].copy(), placement)
            show_range(node, *window)

    def _write_plots(self, cycle: methods.echo.Cycle) -> None:
        times = cycle.signal["time_s"]
        plotted = {
            "elapsed_s": times - times[0],
            "phase": np.minimum(cycle.signal["phase"], 0.999999),
            **dict(zip(("lle_1", "lle_2"), cycle.embedding.T, strict=True)),
        }
        table = self.output("signal", "vtkMRMLTableNode", "Cardiac phase")
        exact = [f"{time:.6f}" for time in times]
        set_columns(table, {"frame": np.arange(len(times)), **cycle.signal, "time_s": exact, **plotted})
        lines = [("signal", "Frames", table, BLUE)]
        for role, name, frames, colour in (
            ("rejected", "Left out", np.flatnonzero(cycle.signal["beat"] < 0), GREY),
            ("diastoles", "End-diastoles", cycle.figures.end_diastole_frames, GREEN),
            ("systoles", "End-systoles", cycle.figures.end_systole_frames, RED),
        ):
            if len(frames):
                points = self.output(role, "vtkMRMLTableNode", f"{name} points")
                set_columns(points, {column: values[frames] for column, values in plotted.items()})
                lines.append((role, name, points, colour))

        def plot(chart: str, title: str, axes: dict[str, str]) -> None:
            series = [self.output(f"{chart}_{role}", "vtkMRMLPlotSeriesNode", name) for role, name, _, _ in lines]
            across, up = axes
            for each, (role, _, points, colour) in zip(series, lines, strict=True):
                set_series(each, points, across, up, colour, dots=role != "signal")
                each.SetMarkerSize(10 if role in ("diastoles", "systoles") else 5)
            set_chart(self.output(chart, "vtkMRMLPlotChartNode", title), series, axes[across], axes[up])

        plot("chart", "Phase chart", {"elapsed_s": "Time (s)", "phase": "Phase"})
        plot("loop_chart", "Embedding chart", {"lle_1": "LLE 1", "lle_2": "LLE 2"})

    def item_in_words(self, browser: Node) -> str:
        seconds = float(browser.GetMasterSequenceNode().GetNthIndexValue(browser.GetSelectedItemNumber()))
        return f"phase {seconds / self.figures.period:.0%}, {1000 * seconds:.0f} ms after end-diastole"

    def _lay_out(self) -> None:
        """The merged cycle beside the phase; below them the clip, or end-diastole, and end-systole."""
        views.use_plot_layout(self["chart"])
        views.show_volume("Red", self["cycle_proxy"])
        clip = next(map(sequences.shown_node, map(sequences.played_by, self.inputs_for("frames"))), None)
        views.show_volume("Green", clip or self["end_diastole"])
        views.show_volume("Yellow", self["end_systole"])
