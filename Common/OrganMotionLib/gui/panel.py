"""A page whose job leaves results: it says what they hold, shows them and exports them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from OrganMotionLib import report
from OrganMotionLib.gui import packages
from OrganMotionLib.gui.page import Page, in_words
from OrganMotionLib.job import Job
from OrganMotionLib.scene.results import CLASS_NAME, Results


class ResultsPage(Page):
    """Its .ui file also has results, results_box, facts, show_results and export_results."""

    results_type: ClassVar[type[Results]]
    exporter: ClassVar[Callable[..., None]]

    def job(self) -> Job[Any]:
        """What Apply runs."""
        raise NotImplementedError

    @property
    def results(self) -> Any:
        node = self.binder.chosen("results")
        return self.results_type.at(node) if node else None

    def build(self) -> None:
        self.ui.results.addAttribute(CLASS_NAME, *self.results_type.mark())
        self.on_click(
            apply=self.apply,
            show_results=self.show_results,
            export_results=lambda: self.export_to_chosen_folder(type(self).exporter, self.results),
        )

    def apply(self) -> None:
        self.start(self.job, self.finished)

    def finished(self, results: Results) -> None:
        self.binder.choose("results", [results.node])
        self.show_results()
        qt.QTimer.singleShot(100, self.show_results)  # the views fit their images once a new layout has its size

    def show_results(self) -> None:
        if results := self.results:
            results.show()

    def show_state(self) -> None:
        results = self.results
        self.ui.results_box.visible = has_run = bool(results and results.summary)
        self.ui.facts.text = in_words(results.facts, results.notes) if has_run else ""

    def take_over(self) -> None:
        """The newest results that a script left, with their options and inputs."""
        self.binder.choose("results", self.results_type.nodes()[-1:])
        if results := self.results:
            self.binder.set_options(results.summary.get("options", {}))
            for selector in set(self.selectors) - {"results"}:
                self.binder.choose(selector, results.inputs_for(selector))

    def export_to_chosen_folder(self, export: Callable[..., None], results: Results) -> None:
        if not (chosen := qt.QFileDialog.getExistingDirectory(self.form, _("Folder for the report and results"))):
            return
        with self.telling_problems():
            packages.ensure(packages.FOR_JOBS + packages.FOR_REPORTS)
            folder, question = Path(chosen), _("The folder is not empty. Replace files that have the results' names?")
            if earlier := report.folder.earlier_files(folder):
                names = ", ".join(path.name for path in earlier)
                question = _("The folder holds earlier results. Delete or replace them?\n\n{names}").format(names=names)
            if not any(folder.iterdir()) or slicer.util.confirmOkCancelDisplay(question):
                with slicer.util.WaitCursor():
                    export(results, folder, overwrite=True)


class Panel(ScriptedLoadableModuleWidget, ResultsPage):
    """A module's widget of one page, whose .ui file has the module's name."""

    def __init__(self, parent: Any = None) -> None:
        ScriptedLoadableModuleWidget.__init__(self, parent)
        ResultsPage.__init__(self)

    def setup(self) -> None:
        super().setup()
        self.open(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.layout.addWidget(self.form)

    def cleanup(self) -> None:
        ResultsPage.cleanup(self)
