"""The tab for breathing and gated volumes from a recording."""

from typing import Any

import vtk
from slicer.i18n import tr as _

from OrganMotionLib.job import Job
from OrganMotionLib.scene import sequences
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Results
from RespiratoryGatingLib.options import SweepOptions
from RespiratoryGatingLib.scene.results import GatingResults
from RespiratoryGatingLib.widget.recorded import RecordingPage


class GatingPage(RecordingPage):
    options_type, results_type = SweepOptions, GatingResults
    selectors = ("frames", "more_clips", "roi_node", "trace")

    def build(self) -> None:
        super().build()
        self._followed: dict[Node, Node] = {}
        self.on_click(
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
        builds = not options.gating or (not options.signal_only and self.logic.is_sweep(self._inputs(), options))
        ui.apply.text = _("Apply: build volumes") if builds else _("Apply: find breathing")

    def config(self) -> str | None:
        return self.ui.config.currentPath or None

    def use(self, nodes: list[Node]) -> None:
        if self.results:  # it was the earlier recording's
            self.binder.choose("trace", [])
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
        make = self.logic.sweep_job if is_sweep else self.logic.breathing_job
        return make(inputs, options, self.binder.chosen("trace"), self.shown())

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
