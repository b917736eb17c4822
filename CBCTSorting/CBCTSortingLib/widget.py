"""The panel."""

import qt
from slicer.i18n import tr as _

from CBCTSortingLib import describe
from CBCTSortingLib.export import export
from CBCTSortingLib.logic import CBCTSortingLogic
from CBCTSortingLib.options import CBCTOptions
from CBCTSortingLib.scene import scans
from CBCTSortingLib.scene.results import CBCTResults, ComparisonResults, show_sections
from OrganMotionLib.gui.page import in_words
from OrganMotionLib.gui.panel import Panel
from OrganMotionLib.job import Job
from OrganMotionLib.scene import host, sequences, views
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Results


class CBCTSortingWidget(Panel):
    options_type, results_type, exporter = CBCTOptions, CBCTResults, export
    selectors = ("projections", "geometry_table", "signal", "trace", "compared", "reference", "line", "results")

    def build(self) -> None:
        super().build()
        self.logic = logic = CBCTSortingLogic()
        self._preview: Node | None = None
        self.ui.geometry_table.addAttribute("vtkMRMLTableNode", scans.GEOMETRY)
        self.binder.on_picked["projections"] = lambda nodes: self._use(nodes[0] if nodes else None)
        self.on_click(
            sample=lambda: self.start(logic.sample_job, self._use),
            open_files=lambda: self._load(qt.QFileDialog.getOpenFileName(self.form, _("Stack of projections"))),
            open_folder=lambda: self._load(qt.QFileDialog.getExistingDirectory(self.form, _("Folder of a scan"))),
            open_geometry=lambda: self.open_into("geometry_table", _("Geometry"), logic.load_geometry),
            open_signal=lambda: self.open_into("signal", _("Phases or breathing signal"), logic.load_trace),
            open_trace=lambda: self.open_into("trace", _("External trace"), logic.load_trace),
            compare=self._compare,
        )

    def why_not_ready(self) -> str:
        return self.logic.why_not_ready(*self._inputs(), self.binder.chosen("signal"))

    def show_state(self) -> None:
        super().show_state()
        ui, results, busy = self.ui, self.results, self.runner.busy
        if not busy and self._preview is not None:
            preview, self._preview = self._preview, None
            host.remove_node(preview)
        ui.compare.enabled = not busy
        gated, compared = results["browser"] if results else None, self.binder.chosen("comparison")
        ui.gated_player.setMRMLSequenceBrowserNode(gated)
        ui.gated_player.visible = gated is not None
        ui.measures.text = in_words(ComparisonResults(compared).facts) if compared else ""
        ui.estimate.text = ""
        projections, options, geometry = self._inputs()
        ui.method.enabled = options.gating and not options.signal_only
        ui.water.enabled = options.units == "HU"
        ui.apply.text = _("Apply: find breathing") if options.signal_only else _("Apply: build volumes")
        if projections and (plan := self.logic.plan(projections, options, geometry)):
            ui.estimate.text = describe.estimate(plan)

    def job(self) -> Job[CBCTResults]:
        return self.logic.reconstruct_job(*self._inputs(), *map(self.binder.chosen, ("signal", "trace", "results")))

    def apply(self) -> None:
        """The preview is shown while the job runs, and goes when it ends."""
        if self.binder.options().signal_only:
            super().apply()
            return
        jobs = []

        def preview_job() -> Job[Node]:
            jobs.append(self.job())  # read now: the inputs may be gone by the time the preview is done
            return self.logic.preview_job(*self._inputs())

        def previewed(preview: Node) -> None:
            show_sections(preview)
            self.start(jobs.pop, self.finished)
            self._preview = preview

        self.start(preview_job, previewed)

    def finished(self, results: Results) -> None:
        for role, output in (("compared", "volumes_proxy"), ("reference", "volume")):
            self.binder.choose(role, [self.binder.chosen(role) or results[output]])
        super().finished(results)

    def _inputs(self) -> tuple[Node, CBCTOptions, Node]:
        return self.binder.chosen("projections"), self.binder.options(), self.binder.chosen("geometry_table")

    def _use(self, node: Node | None) -> None:
        """Another scan gets results of its own, and none of the earlier one's geometry or signals."""
        for role in ("results", "signal", "trace", "compared", "reference", "comparison"):
            self.binder.choose(role, [])
        self.binder.choose("projections", [node])
        self.binder.choose("geometry_table", [node and scans.geometry_of(node)])
        if node is not None:
            if scans.is_timed(node):  # a rate typed for another scan must not replace these times
                self.binder.set_options({"fps": None})
            views.show_frames(sequences.shown_node(node))

    def _load(self, path: str) -> None:
        if path:
            self.start(lambda: self.logic.load_job(path), self._use)

    def _compare(self) -> None:
        def compared(results: ComparisonResults) -> None:
            self.binder.choose("comparison", [results.node])
            results.show()

        roles = ("compared", "reference", "line", "comparison")
        self.start(lambda: self.logic.compare_job(*map(self.binder.chosen, roles)), compared)
