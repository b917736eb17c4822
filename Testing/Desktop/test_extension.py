import logging

import qt
import slicer

from desktop import PanelTest, idle, node_count
from on_screen import open_page
from OrganMotionLib.scene import host

# The button of each page's sample, and the selector of its main input.
SAMPLES = {
    "gating": ("sample_sweep", "frames"),
    "echo": ("sample_heart", "frames"),
    "cbct": ("sample", "projections"),
    "lung": ("sample", "subjects"),
    "fetal": ("sample", "contours"),
}


class AllPanels(PanelTest):
    module, tab = "RespiratoryGating", 0

    def start_sample(self, page):
        slicer.mrmlScene.Clear()
        self.use_page(open_page(page))
        self.run_job(getattr(self.ui, SAMPLES[page][0]))
        if page == "lung":
            self.panel.logic.cache, self.ui.spacing.value = None, 8
        self.click(self.ui.apply, wait=False)
        self.assertTrue(self.panel.runner.busy)

    def test_each_listed_sample_opens_its_module_ready_to_apply(self):
        opened = set()
        for source in slicer.modules.sampleDataSources["OrganMotion"]:
            slicer.mrmlScene.Clear()
            slicer.util.selectModule("SampleData")
            count = node_count()
            source.customDownloader(source)
            opened.add(slicer.util.selectedModule())
            widget = slicer.util.getModuleWidget(slicer.util.selectedModule())
            self.use_page(widget.pages[widget.tabs.currentIndex] if hasattr(widget, "pages") else widget)
            self.wait()
            idle(0.1)
            self.assertGreater(node_count(), count, source.sampleName)
            self.assertTrue(self.ui.apply.enabled, source.sampleName)
        ours = {name for name in slicer.util.moduleNames() if "OrganMotion" in slicer.util.getModule(name).categories}
        self.assertEqual(opened, ours - {"OrganMotionCommon"})

    def test_closing_the_scene_during_a_job_leaves_it_empty(self):
        for page in SAMPLES:
            with self.subTest(page), self.assertNoLogs(level=logging.ERROR):
                self.start_sample(page)
                slicer.mrmlScene.Clear()
                count = node_count()
                self.wait()
                self.assertEqual((node_count(), self.panel.results, self.ui.status.styleSheet), (count, None, ""))

    def test_deleting_the_input_during_a_job_still_gives_its_results(self):
        for page, (_, selector) in SAMPLES.items():
            with self.subTest(page), self.assertNoLogs(level=logging.ERROR):
                self.start_sample(page)
                for node in self.panel.binder.nodes(selector):
                    slicer.mrmlScene.RemoveNode(node)
                self.wait()
                self.assertTrue(self.ui.facts.text and self.panel.results.summary, self.ui.status.text)
                self.assertFalse(self.ui.apply.enabled)

    def test_deleting_any_output_leaves_show_and_apply_working(self):
        for page in SAMPLES:
            with self.subTest(page), self.assertNoLogs(level=logging.ERROR):
                self.start_sample(page)
                self.wait()
                facts, roles = self.ui.facts.text, self.panel.results.node.GetParameter("outputs").split()
                for role in roles:
                    if node := self.panel.results[role]:
                        host.scene().RemoveNode(node)
                    self.click(self.ui.show_results)
                self.run_job(self.ui.apply)
                self.assertEqual(self.ui.facts.text, facts)
                self.assertTrue(all(self.panel.results[role] for role in roles))

    def test_no_module_draws_over_anothers_results(self):
        def drawn():
            kinds = ("vtkMRMLModelNode", "vtkMRMLSegmentationNode")
            nodes = [node for kind in kinds for node in host.nodes_of(kind) if "Volume Slice" not in node.GetName()]
            return {node.GetName() for node in nodes if node.GetDisplayVisibility()}

        for page, own in (
            ("gating", {"M-mode cursor"}),
            ("fetal", {"Liver surface", "Liver segmentation"}),
            ("echo", set()),
        ):
            self.use_page(open_page(page))
            self.run_job(getattr(self.ui, SAMPLES[page][0]))
            self.assertEqual(drawn(), set())
            self.run_job(self.ui.apply)
            self.assertEqual(drawn(), own)
        open_page("gating").ui.show_results.click()
        self.assertEqual(drawn(), {"M-mode cursor"})

    def test_markup_in_a_message_stays_text(self):
        self.run_job(self.ui.sample_cine)
        rows = "".join(f"{time},1,{time % 4}\n" for time in range(20))
        (path := self.folder / "belt.csv").write_text(f"time_s,<b>a</b>,<i>b</i>\n{rows}")
        self.run_job(self.ui.open_trace, choosing=path)
        self.click(self.ui.apply)
        self.assertIn("<b>a</b>", self.ui.status.text)
        self.assertEqual(self.ui.status.textFormat, qt.Qt.PlainText)
