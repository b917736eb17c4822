"""A merged heart cycle in the scene."""

from __future__ import annotations

import numpy as np

from OrganMotionLib.scene import host, sequences, views
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Results
from OrganMotionLib.scene.signal import BLUE, RED, read_signal
from OrganMotionLib.scene.tables import set_chart, set_columns, set_series
from OrganMotionLib.scene.volumes import set_voxels, show_range
from RespiratoryGatingLib import methods
from RespiratoryGatingLib.describe import echo as describe
from RespiratoryGatingLib.figures import EchoFigures
from RespiratoryGatingLib.options import EchoOptions


class EchoResults(Results[EchoFigures]):
    """Roles: cycle, browser, signal, chart, end_diastole and end_systole."""

    kind, title, figures_type = "Echo", "Slow-motion echo", EchoFigures

    @property
    def signal(self) -> dict[str, np.ndarray]:
        return read_signal(self, "beat")

    def _describe(self, figures: EchoFigures) -> dict[str, str]:
        return describe.echo_facts(figures)

    def _migrate(self) -> None:
        self.note_inputs({"frames": host.references(self.node, "input")})
        self.node.RemoveNodeReferenceIDs("input")
        super()._migrate()

    def write(self, cycle: methods.echo.Cycle, options: EchoOptions) -> None:
        with self.writing(cycle.figures, options):
            self._write_cycle(cycle, options)
            self._write_loop(cycle)

    def _write_cycle(self, cycle: methods.echo.Cycle, options: EchoOptions) -> None:
        merged, period = cycle.merged, 60 / cycle.figures.beats_per_minute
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
        for role, name, frame in (("end_diastole", "End-diastole", 0), ("end_systole", "End-systole", systole)):
            node = self.output(role, "vtkMRMLScalarVolumeNode", name)
            set_voxels(node, merged.frames[frame][None].copy(), placement)
            show_range(node, *window)

    def _write_loop(self, cycle: methods.echo.Cycle) -> None:
        times, loop = cycle.signal["time_s"], dict(zip(("lle_1", "lle_2"), cycle.embedding.T, strict=True))
        table = self.output("signal", "vtkMRMLTableNode", "Cardiac phase")
        exact = {"time_s": [f"{time:.6f}" for time in times], "phase": np.minimum(cycle.signal["phase"], 0.999999)}
        set_columns(
            table, {"frame": np.arange(len(times)), **cycle.signal, **exact, "elapsed_s": times - times[0], **loop}
        )
        series = [self.output("loop_series", "vtkMRMLPlotSeriesNode", "Frames")]
        set_series(series[0], table, "lle_1", "lle_2", BLUE)
        series[0].SetMarkerStyle(series[0].MarkerStyleCircle)
        if (left_out := cycle.signal["beat"] < 0).any():
            points = self.output("rejected", "vtkMRMLTableNode", "Left out points")
            set_columns(points, {name: values[left_out] for name, values in loop.items()})
            series.append(self.output("rejected_series", "vtkMRMLPlotSeriesNode", "Left out"))
            set_series(series[-1], points, "lle_1", "lle_2", RED, dots=True)
        set_chart(self.output("chart", "vtkMRMLPlotChartNode", "Embedding chart"), series, "LLE 1", "LLE 2")

    def item_in_words(self, browser: Node) -> str:
        seconds = float(browser.GetMasterSequenceNode().GetNthIndexValue(browser.GetSelectedItemNumber()))
        return f"phase {seconds * self.figures.beats_per_minute / 60:.0%}, {1000 * seconds:.0f} ms after end-diastole"

    def _lay_out(self) -> None:
        """The merged cycle beside the loop; below them the clip, or end-diastole, and end-systole."""
        views.use_plot_layout(self["chart"])
        views.show_volume("Red", self["cycle_proxy"])
        clip = next(map(sequences.shown_node, map(sequences.played_by, self.inputs_for("frames"))), None)
        views.show_volume("Green", clip or self["end_diastole"])
        views.show_volume("Yellow", self["end_systole"])
