"""The panel."""

from dataclasses import replace
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LungParcellationLib.export import export
from LungParcellationLib.logic import LungParcellationLogic, Scan
from LungParcellationLib.options import (
    MarkerOptions,
    PanelOptions,
    ParcellationOptions,
    PetOptions,
    RegisterOptions,
)
from LungParcellationLib.scene import templates
from LungParcellationLib.scene.results import (
    LungResults,
    MarkerResults,
    ParcellationResults,
    PetResults,
    RegistrationResults,
)
from LungParcellationLib.scene.sample import Sample
from OrganMotionLib.gui import labels
from OrganMotionLib.gui.panel import Panel
from OrganMotionLib.gui.placing import Placer
from OrganMotionLib.job import Job
from OrganMotionLib.paths import by_numbers
from OrganMotionLib.scene import sequences, texts, views
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.overlays import hide_overlays
from OrganMotionLib.scene.results import Results

REGIONS, MARKERS, PET, REGISTRATION = "motion regions", "marker advice", "PET study", "registration"
TASK_OF: dict[type, str] = {
    ParcellationResults: REGIONS,
    MarkerResults: MARKERS,
    PetResults: PET,
    RegistrationResults: REGISTRATION,
}
FROM_SAMPLE = "OrganMotion.LungSample"
SHOWN_FOR = {
    "subjects": (REGIONS, MARKERS, PET),
    "subjects_label": (REGIONS, MARKERS, PET),
    "patient_box": (MARKERS,),
    "pet_box": (PET,),
    "pair_box": (REGISTRATION,),
    "regions_box": (REGIONS, MARKERS, PET),
    "sites_box": (MARKERS,),
    "simulation_box": (PET,),
}


class LungParcellationWidget(Panel):
    options_type, results_type, exporter = PanelOptions, LungResults, export
    selectors = (
        *("subjects", "gate_volumes", "ready_transforms", "template", "patient", "lesions"),
        *("pet_subject", "pet_lesions", "pet_sites"),
        *("fixed", "moving", "fixed_landmarks", "moving_landmarks"),
    )

    def build(self) -> None:
        super().build()
        self.logic, ui = LungParcellationLogic(), self.ui
        ui.template.addAttribute(texts.TEXT, templates.ATTRIBUTE)
        ui.skin_map.connect("activated(int)", lambda _row: self.results.colour_skin(ui.skin_map.currentData))
        ui.pet_image.connect("activated(int)", lambda row: self.results["browser"].SetSelectedItemNumber(row))
        ui.table.connect("activated(int)", self._show_table)
        self.binder.on_picked["patient"] = lambda nodes: self._show_scan(next(iter(nodes), None))
        self._placers = {
            "lesions": Placer(self, "lesions", "Fiducial", "Lesions", self._show_patient),
            "pet_lesions": Placer(self, "pet_lesions", "Fiducial", "PET lesions", self._show_pet_subject),
            "pet_sites": Placer(self, "pet_sites", "Fiducial", "PET marker sites", self._show_pet_subject),
        }
        self.on_click(
            sample=lambda: self.start(self.logic.sample_job, self._use_sample),
            open_files=self._open_files,
            open_folder=self._open_folder,
            open_template=lambda: self.open_into("template", _("Template"), self.logic.load_template, "*.zip"),
            clear_cache=self._clear_cache,
        )

    def input_selectors(self) -> list[str]:
        task, cohort = self.ui.task.currentData, ["subjects", "gate_volumes", "ready_transforms"]
        return {
            REGIONS: cohort,
            MARKERS: ["patient", "lesions", "template", *([] if self.binder.chosen("template") else cohort)],
            PET: ["pet_subject", "pet_lesions", "pet_sites", *cohort],
            REGISTRATION: ["fixed", "moving", "fixed_landmarks", "moving_landmarks"],
        }[task]

    def labelled(self) -> list[Node]:
        """Of a cohort, the subject that was added last."""
        return next(filter(None, map(self.binder.nodes, self.input_selectors())), [])[-1:]

    def restore(self, results: Results) -> None:
        self.binder.reset_options(results.settings | {"task": TASK_OF[type(results)]})
        self.binder.choose("template", results.inputs_for("template") or [results["template"]])
        self.binder.show()
        for selector in set(self.input_selectors()) - {"template"}:
            self.binder.choose(selector, results.inputs_for(selector))

    def why_not_ready(self) -> str:
        task, chosen = self.binder.options().task, self.binder.chosen
        if task == REGISTRATION:
            return self.logic.why_not_register(chosen("fixed"), chosen("moving"), self._landmarks())
        if task == MARKERS:
            return self.logic.why_not_markers(chosen("template") or self._subjects(), chosen("lesions"))
        if task == PET:
            return self.logic.why_not_subjects(self._pet_subjects(), 4)
        return self.logic.why_not_subjects(self._subjects())

    def show_state(self) -> None:
        super().show_state()
        ui, results, task = self.ui, self.results, self.ui.task.currentData
        for name, tasks in SHOWN_FOR.items():
            getattr(ui, name).visible = task in tasks
        ui.clear_cache.enabled = not self.runner.busy
        ui.apply.text = _("Apply: {task}").format(task=_(task))
        self._placers["lesions"].show_state(has_image=bool(self.binder.chosen("patient") or self._subjects()))
        for role in ("pet_lesions", "pet_sites"):
            self._placers[role].show_state(has_image=bool(self._pet_subjects()))
        self.removeObservers(self._landmarks_changed)
        for node in self._landmarks():
            for event in (node.PointPositionDefinedEvent, node.PointRemovedEvent):
                self.addObserver(node, event, self._landmarks_changed)

        display = results["skin"].GetDisplayNode() if results and results["skin"] else None
        maps = {name: name.replace("_", " ") for name in results.skin_maps} if results else {}
        _fill(ui.skin_map, ui.skin_map_label, maps, display.GetActiveScalarName() if display else None)
        tables = [node for role, node in results.outputs.items() if role.endswith("_table")] if results else []
        _fill(ui.table, ui.table_label, {node.GetID(): node.GetName() for node in tables}, ui.table.currentData)
        browser = results["browser"] if isinstance(results, PetResults) else None
        images = results.figures.images if browser and browser.GetNumberOfItems() else []
        shown = images[browser.GetSelectedItemNumber()] if browser and images else None
        _fill(ui.pet_image, ui.pet_image_label, {name: name.replace("_", " ") for name in images}, shown)

    def _subjects(self) -> list[Scan]:
        volumes = self.binder.nodes("gate_volumes")
        return [*self.binder.nodes("subjects"), *([volumes] if volumes else [])]

    def _pet_subjects(self) -> list[Scan]:
        return self.binder.nodes("pet_subject") or self._subjects()[:1]

    def _landmarks(self) -> list[Node]:
        return self.binder.nodes("fixed_landmarks") + self.binder.nodes("moving_landmarks")

    def job(self) -> Job[Any]:
        options, chosen, logic = self.binder.options(), self.binder.chosen, self.logic
        into, ready = self.shown(), self.binder.nodes("ready_transforms")
        if options.task == REGISTRATION:
            settings = options.only(RegisterOptions)
            return logic.register_job(chosen("fixed"), chosen("moving"), settings, self._landmarks(), into)
        if options.task == MARKERS:
            inputs = chosen("template") or self._subjects(), chosen("patient"), chosen("lesions")
            return logic.marker_job(*inputs, options.only(MarkerOptions), options, ready, into)
        if options.task == REGIONS:
            return logic.parcellation_job(self._subjects(), options.only(ParcellationOptions), ready, into)
        # The exhale gates and the ready transforms are listed by subject, and the study takes only this one's.
        subject, cohort = self._pet_subjects()[0], self._subjects()
        own = slice(cohort.index(subject), cohort.index(subject) + 1) if subject in cohort else slice(0)
        study = replace(options.only(PetOptions), exhale_gates=options.exhale_gates[own])
        return logic.pet_job(subject, study, chosen("pet_lesions"), chosen("pet_sites"), ready[own], into)

    def finished(self, results: Results) -> None:
        if results["template"]:
            is_sample = any(node.GetAttribute(FROM_SAMPLE) for node in self.binder.nodes("subjects"))
            results["template"].SetAttribute(FROM_SAMPLE, "1" if is_sample else None)
            self.binder.choose("template", [results["template"]])
        super().finished(results)

    def _use_sample(self, sample: Sample) -> None:
        inhaled = sequences.shown_node(sample.patient_scan)
        sequences.browser_of(sample.patient_scan).SetSelectedItemNumber(4)
        chosen = {
            "subjects": sample.subjects,
            "patient": [sample.patient],
            "lesions": [sample.lesions],
            "pet_subject": [sample.patient_scan],
            "fixed": [sample.patient],
            "moving": [inhaled],
        }
        self.show_run(None)
        for role in self.selectors:
            self.binder.choose(role, chosen.get(role, []))
            for node in chosen.get(role, []):
                node.SetAttribute(FROM_SAMPLE, "1")
        self._show_scan(sample.subjects[0] if self.ui.task.currentData == REGIONS else sample.patient)
        sample.lesions.SetDisplayVisibility(self.ui.task.currentData == MARKERS)

    def _show_scan(self, scan: Node | None) -> None:
        if scan is not None:
            hide_overlays()
            views.use_3d_layout()
            views.show_sections(sequences.shown_node(scan))

    def _use_scan(self, scan: Node) -> None:
        """A changed cohort gets results of its own, so that the earlier ones are kept."""
        for role in self.selectors:  # no phantom may stay in a real cohort unnoticed
            self.binder.choose(role, [node for node in self.binder.nodes(role) if not node.GetAttribute(FROM_SAMPLE)])
        if scan.IsA("vtkMRMLSequenceNode"):
            self.binder.choose("template", [])
            self.binder.choose("subjects", [*self.binder.nodes("subjects"), scan])
            self.binder.choose("pet_subject", [scan])
            self.show_run(None)
        elif self.ui.task.currentData == REGISTRATION:
            self.binder.choose("moving" if self.binder.chosen("fixed") else "fixed", [scan])
        else:
            self.binder.choose("patient", [scan])
        self._show_scan(scan)

    def _open_files(self) -> None:
        if paths := qt.QFileDialog.getOpenFileNames(self.form, _("One subject: a 4D file, or a file a gate")):
            self._load(sorted(paths, key=by_numbers))

    def _open_folder(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.form, _("One subject: a folder of gates")):
            self._load([folder])

    def _load(self, paths: list[str]) -> None:
        self.start(lambda: self.logic.load_job(paths), self._use_scan)

    def _show_patient(self) -> None:
        if not isinstance(self.results, MarkerResults):
            self._show_scan(self.binder.chosen("patient") or self.binder.chosen("subjects"))

    def _show_pet_subject(self) -> None:
        subject = self._pet_subjects()[0]
        self._show_scan(subject[0] if isinstance(subject, list) else subject)

    def _landmarks_changed(self, *_event: Any) -> None:
        self._refresh_soon()

    def _show_table(self, _row: int) -> None:
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpTableView)
        slicer.app.applicationLogic().GetSelectionNode().SetActiveTableID(self.ui.table.currentData)
        slicer.app.applicationLogic().PropagateTableSelection()

    def _clear_cache(self) -> None:
        with self.telling_problems():
            freed = self.logic.clear_cache()
            slicer.util.showStatusMessage(_("Freed {size:.0f} MB.").format(size=freed / 2**20), 5000)


def _fill(choice: Any, label: Any, entries: dict[str, str], current: str | None) -> None:
    labels.fill(choice, entries, current)
    choice.visible = label.visible = bool(entries)
