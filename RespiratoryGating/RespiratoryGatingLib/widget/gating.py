"""The tab for breathing and gated volumes from a recording."""

from typing import Any

import vtk

from OrganMotionLib.gui.placing import Placer
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Job
from OrganMotionLib.scene import sequences, views
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Results
from RespiratoryGatingLib.options import SweepOptions
from RespiratoryGatingLib.scene.results import GatingResults
from RespiratoryGatingLib.widget.recorded import RecordingPage


class GatingPage(RecordingPage):
    options_type, results_type = SweepOptions, GatingResults
    selectors = ("frames", "more_clips", "roi_node", "trace", "targets", "outline")

    def build(self) -> None:
        super().build()
        self._followed: dict[Node, Node] = {}
        self._placers = [
            Placer(self, "targets", "Fiducial", "Targets", self._show_for_placing),
            Placer(self, "outline", "ClosedCurve", "Outline", self._show_for_placing),
        ]
        self.on_click(
            plot_breathing=lambda: views.plot(self.results["chart"]),
            plot_paths=lambda: views.plot(self.results["trajectory_chart"]),
            plot_intensity=lambda: views.plot(self.results["intensity_chart"]),
            sample_cine=lambda: self.load_sample("cine"),
            sample_sweep=lambda: self.load_sample("sweep"),
            open_trace=lambda: self.open_into("trace", _("External trace"), self.logic.load_trace),
        )

    def why_not_ready(self) -> str:
        return self.logic.why_not_ready(self._inputs(), self.binder.options(), self.binder.chosen("trace"))

    def show_state(self) -> None:
        super().show_state()
        ui, results = self.ui, self.results
        self._follow(results.inputs if results else self._inputs()[:1])

        options = self.binder.options()
        ui.downsampling.enabled = ui.neighbours.enabled = options.method in ("ltsa", "laplacian")
        ui.gated_bin.enabled = options.gated_frames
        builds = self._builds()
        ui.targets_box.enabled = not builds
        for placer in self._placers:
            placer.show_state(has_image=bool(self._inputs()))
        ui.plot_breathing.visible = ui.plot_paths.visible = ui.plot_intensity.visible = bool(
            results and results["trajectory_chart"]
        )
        ui.apply.text = _("Apply: build volumes") if builds else _("Apply: find breathing")

    def config(self) -> str | None:
        return self.ui.config.currentPath or None

    def use(self, nodes: list[Node]) -> None:
        if self.results:  # these described the earlier recording
            self.binder.choose("trace", [])
            self.binder.restore_defaults("inhale_towards", "flip", "still_probe", "pixel_size", "trace_offset")
        for role in ("targets", "outline"):  # they were placed on the earlier frames
            for node in self.binder.nodes(role):
                node.SetDisplayVisibility(False)
            self.binder.choose(role, [])
        self.binder.set_options({"target_frame": 0})
        super().use(nodes)
        self.binder.choose("more_clips", nodes[1:])

    def finished(self, results: Results) -> None:
        super().finished(results)
        for browser in self._followed:
            self._move_cursors(browser)

    def _inputs(self) -> list[Node]:
        first = self.binder.nodes("frames")
        return first + self.binder.nodes("more_clips") if first else []

    def job(self) -> Job[GatingResults]:
        options, inputs = self.job_options(), self._inputs()
        is_sweep = self.logic.is_sweep(inputs, options) or not options.gating or options.gated_frames
        trace, targets = self.binder.chosen("trace"), self._targets()
        if is_sweep and (self._builds() or not targets):
            return self.logic.sweep_job(inputs, options, trace, self.shown())
        return self.logic.breathing_job(inputs, options, trace, self.shown(), targets)

    def _builds(self) -> bool:
        options = self.binder.options()
        return not options.gating or (not options.signal_only and self.logic.is_sweep(self._inputs(), options))

    def _targets(self) -> list[Node]:
        nodes = self.binder.nodes("targets") + self.binder.nodes("outline")
        return [node for node in nodes if node.GetNumberOfDefinedControlPoints()]

    def _show_for_placing(self) -> None:
        """All targets belong to one frame: the one on show when the first is placed."""
        frames = sequences.played_by(self._inputs()[0])
        if browser := frames.IsA(sequences.SEQUENCE) and sequences.browser_of(frames):
            browser.SetPlaybackActive(False)
            if not self._targets():
                self.binder.set_options({"target_frame": max(0, browser.GetSelectedItemNumber())})
            browser.SetSelectedItemNumber(self.binder.options().target_frame)
        self._show_frames()
        for node in self._targets():
            node.SetDisplayVisibility(True)

    def _follow(self, inputs: list[Node]) -> None:
        """Ties the cursors to the browsers of the inputs."""
        frames = [node for node in map(sequences.played_by, inputs) if node.IsA("vtkMRMLSequenceNode")]
        followed = {browser: node for node in frames if (browser := sequences.browser_of(node))}
        if followed != self._followed:
            self.removeObservers(self._move_cursors)
            self._followed = followed
            for browser in followed:
                self.addObserver(browser, vtk.vtkCommand.ModifiedEvent, self._move_cursors)
        first = next(iter(followed), None)
        for control in (self.ui.frame_player, self.ui.frame_slider):
            control.setMRMLSequenceBrowserNode(first)
            control.visible = first is not None

    def _move_cursors(self, browser: Node, *_event: Any) -> None:
        if results := self.results:
            results.point_at(self._followed[browser], browser.GetSelectedItemNumber())
