"""The panel."""

import qt

from CBCTSortingLib import describe
from CBCTSortingLib.export import export
from CBCTSortingLib.logic import CBCTSortingLogic
from CBCTSortingLib.options import CBCTOptions
from CBCTSortingLib.scene import scans
from CBCTSortingLib.scene.results import CBCTResults, ComparisonResults, show_sections
from OrganMotionLib.gui.labels import in_words
from OrganMotionLib.gui.panel import Panel
from OrganMotionLib.gui.placing import Placer
from OrganMotionLib.gui.structures import ask_structures
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Job
from OrganMotionLib.scene import host, sequences, views
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.overlays import hide_overlays
from OrganMotionLib.scene.results import Results, Shown


class CBCTSortingWidget(Panel):
    options_type = CBCTOptions
    results_type = CBCTResults
    exporter = export
    selectors = ("projections", "geometry_table", "signal", "trace", "air", "targets", "compared", "reference", "line")

    def build(self) -> None:
        super().build()
        self.logic = logic = CBCTSortingLogic()
        self._preview: Node | None = None
        self.ui.geometry_table.addAttribute("vtkMRMLTableNode", scans.GEOMETRY)
        self.binder.on_picked["projections"] = lambda nodes: self._use(nodes[0] if nodes else None)
        self._line = Placer(self, "line", "Line", "Profile line", lambda: None)
        self._targets = Placer(self, "targets", "Fiducial", "Targets", self._show_for_targets)
        self.on_click(
            sample=lambda: self.start(logic.sample_job, self._use),
            open_files=lambda: self._load(qt.QFileDialog.getOpenFileName(self.form, _("Stack of projections"))),
            open_folder=lambda: self._load(qt.QFileDialog.getExistingDirectory(self.form, _("Folder of a scan"))),
            open_geometry=lambda: self.open_into("geometry_table", _("Geometry"), logic.load_geometry),
            open_signal=lambda: self.open_into("signal", _("Phases or breathing signal"), logic.load_trace),
            open_trace=lambda: self.open_into("trace", _("External trace"), logic.load_trace),
            open_air=lambda: self.open_into("air", _("Air scan"), logic.load_air),
            open_targets=lambda: self.open_into("targets", _("Points or structures to follow"), self._load_targets),
            compare=self._compare,
        )

    def input_selectors(self) -> list[str]:
        return ["projections", "geometry_table", "signal", "trace", "air", "targets"]

    def restore(self, results: Results) -> None:
        super().restore(results)
        self._offer_comparison(results)

    def why_not_ready(self) -> str:
        return self.logic.why_not_ready(*self._inputs(), self.binder.chosen("signal"))

    def show_state(self) -> None:
        super().show_state()
        ui = self.ui
        busy = self.runner.busy
        if not busy and self._preview is not None:
            preview = self._preview
            self._preview = None
            host.remove_node(preview)
        ui.compare.enabled = not busy
        compared = self.binder.chosen("comparison")
        self._line.show_state(has_image=self.binder.chosen("compared") is not None)
        self._targets.show_state(has_image=bool(self.results and self.results["average"]))
        ui.measures.text = in_words(ComparisonResults(compared).facts) if compared else ""
        ui.estimate.text = ""
        projections, options, geometry = self._inputs()
        ui.method.enabled = options.gating and not options.signal_only
        ui.apply.text = _("Apply: find breathing") if options.signal_only else _("Apply: build volumes")
        if projections and (plan := self.logic.plan(projections, options, geometry)):
            ui.estimate.text = describe.estimate(plan)

    def job(self) -> Job[CBCTResults]:
        signal, trace, air, targets = map(self.binder.chosen, ("signal", "trace", "air", "targets"))
        return self.logic.reconstruct_job(*self._inputs(), signal, trace, self.shown(), air, targets)

    def apply(self) -> None:
        """The preview is shown while the job runs, and goes when it ends."""
        if self.binder.options().signal_only:
            super().apply()
            return
        jobs = []

        def preview_job() -> Job[Node]:
            jobs.append(self.job())  # read now: the inputs may be gone by the time the preview is done
            return self.logic.preview_job(*self._inputs(), self.binder.chosen("air"))

        def previewed(preview: Node) -> None:
            hide_overlays()
            show_sections(preview)
            self.start(jobs.pop, self.finished)
            self._preview = preview

        self.start(preview_job, previewed)

    def finished(self, results: Results) -> None:
        if results.node is not self.binder.chosen("results") or not self.binder.chosen("compared"):
            self._offer_comparison(results)
        super().finished(results)

    def _show_for_targets(self) -> None:
        """The volume that the targets' places refer to."""
        results = self.results
        number = self.binder.options().target_bin
        hide_overlays()
        if number is not None:
            results["browser"].SetPlaybackActive(False)
            results["browser"].SetSelectedItemNumber(min(number, results["browser"].GetNumberOfItems() - 1))
        show_sections(results["average" if number is None else "volumes_proxy"])

    def _offer_comparison(self, results: Results) -> None:
        self.binder.choose("compared", [results["volumes_proxy"]])
        self.binder.choose("reference", [results["volume"]])
        self.binder.choose("comparison", [])

    def _inputs(self) -> tuple[Node, CBCTOptions, Node]:
        return self.binder.chosen("projections"), self.binder.options(), self.binder.chosen("geometry_table")

    def _use(self, node: Node | None) -> None:
        """Another scan gets results of its own, and none of the earlier one's geometry, signals or targets."""
        if self.results:  # these described the earlier scan
            self.binder.restore_defaults("position", "flip", "pixel_size", "air_counts", "trace_offset")
        self.show_run(None)
        for role in ("signal", "trace", "targets", "compared", "reference", "comparison"):
            self.binder.choose(role, [])
        self.binder.choose("projections", [node])
        self.binder.choose("geometry_table", [node and scans.geometry_of(node)])
        self.binder.choose("air", [node and scans.air_of(node)])
        if node is not None:
            if scans.is_timed(node):  # a rate typed for another scan must not replace these times
                self.binder.set_options({"fps": None})
            hide_overlays()
            views.show_frames(sequences.shown_node(node))

    def _load(self, path: str) -> None:
        if path:
            self.start(lambda: self.logic.load_job(path), self._use)

    def _load_targets(self, path: str) -> Node:
        return self.logic.load_targets(path, ask_structures(self.form, path))

    def _compare(self) -> None:
        def compared(results: ComparisonResults) -> None:
            self.binder.choose("comparison", [results.node])
            results.show()

        roles = ("compared", "reference", "line")
        shown = Shown(self.binder.chosen("comparison"), {role: self.binder.nodes(role) for role in roles}, {})
        volume, reference, line = map(self.binder.chosen, roles)
        self.start(lambda: self.logic.compare_job(volume, reference, line, shown), compared)
