import math
from dataclasses import replace

import slicer

import LungParcellation
from desktop import PanelTest, click_in, node_count, shown_in
from lung_cases import true_path, write_gates
from LungParcellationLib.methods import phantom
from OrganMotionLib.scene import markups, sequences
from shared import data


class LungParcellationPanel(PanelTest):
    module = "LungParcellation"

    def setUp(self):
        super().setUp()
        self.panel.logic.cache = self.folder / "cache"

    @property
    def results(self):
        return self.panel.results

    def choose_task(self, task):
        self.ui.task.currentIndex = self.ui.task.findData(task)

    def test_self_test(self):
        LungParcellation.LungParcellationTest().runTest()
        self.assertIsNotNone(slicer.mrmlScene.GetFirstNodeByName("Recovery coefficients"))

    def test_empty_panel_says_what_to_do(self):
        for task in ("motion regions", "motion", "marker advice", "PET study", "registration"):
            self.choose_task(task)
            self.assertFalse(self.ui.apply.enabled)
            self.assertIn("load the sample", self.ui.status.text)
            self.assert_panel_is_tidy()

    def test_sample_gives_regions_then_advice_that_survive_saving(self):
        self.run_job(self.ui.sample)
        self.ui.seed.value = 3
        self.run_job(self.ui.apply)
        self.assertEqual((self.results.summary["subjects"], shown_in("Red")), (5, self.results["anatomy"]))
        self.screenshot("lung-parcellation-regions")
        self.assert_panel_is_tidy()
        self.choose_task("marker advice")
        self.run_job(self.ui.apply)
        legend = slicer.modules.colors.logic().GetColorLegendDisplayNode(self.results["skin"])
        self.assertEqual((legend.GetTitleText(), legend.GetVisibility()), ("Skin r", 1))
        self.screenshot("lung-parcellation-markers")
        summary = self.results.summary
        self.reopen_scene()
        self.assertEqual((self.ui.seed.value, self.ui.task.currentData), (3, "marker advice"))
        self.assertEqual((self.results.summary, len(self.ui.subjects.checkedNodes())), (summary, 5))
        self.screenshot("lung-parcellation-reopened")
        count = node_count()
        self.run_job(self.ui.apply)
        self.assertEqual((self.results.summary["sites"], node_count()), (summary["sites"], count))
        (out := self.folder / "out").mkdir()
        self.run_job(self.ui.export_results, choosing=out)
        self.assertTrue((out / "markers.mrk.json").exists())

        self.ui.lesions.currentNode().RemoveAllControlPoints()
        self.assertIn("Place a lesion", self.ui.status.text)
        self.click(self.ui.place_lesions)
        click_in("Red", summary["lesions"][0]["position_ras"])
        placed = markups.world_points(self.ui.lesions.currentNode())
        self.assertLess(math.dist(placed[0], summary["lesions"][0]["position_ras"]), 2)
        self.ui.lesions.currentNode().AddControlPoint(0, 0, 900)
        self.click(self.ui.apply)
        self.assertIn("outside the torso", self.ui.status.text)

    def test_sample_gives_a_pet_study_and_a_transform(self):
        self.choose_task("PET study")
        self.run_job(self.ui.sample)
        self.run_job(self.ui.apply)
        recovery = self.results.tables["recovery"]
        self.assertLess(recovery["ungated"][0], 0.9 * recovery["motion_free"][0])
        self.assertEqual(shown_in("Yellow"), self.results["images_proxy"])
        self.screenshot("lung-parcellation-pet")
        self.assert_panel_is_tidy()
        self.ui.table.activated(0)
        self.assertEqual(
            slicer.app.layoutManager().tableWidget(0).tableView().mrmlTableNode(), self.results["recovery_table"]
        )
        self.choose_task("registration")
        self.run_job(self.ui.apply)
        lesions = self.ui.lesions.currentNode()
        low = markups.world_points(lesions)[0]
        self.assertLess(self.results["transform"].GetTransformFromParent().TransformPoint(low)[2], low[2] - 10)

    def test_motion_of_segments_and_of_a_point_placed_on_the_gate_on_show(self):
        self.choose_task("motion")
        self.run_job(self.ui.sample)
        self.run_job(self.ui.apply)
        scan = self.ui.scan.currentNode()
        browser, path = sequences.browser_of(scan), true_path(phantom.patient())
        self.assertEqual((self.results.players, shown_in("Red")), ([browser], sequences.proxy_of(scan)))
        self.assertAlmostEqual(self.results.figures.targets[0].travel_3d_mm, math.dist(path[0], path[4]), delta=0.6)
        browser.SetSelectedItemNumber(4)
        self.screenshot("lung-parcellation-motion")
        self.assert_panel_is_tidy()
        self.choose(self.ui.shown_image, "ventilation")
        self.assertEqual(shown_in("Green"), self.results["ventilation"])
        self.screenshot("lung-parcellation-ventilation")
        self.choose(self.ui.shown_image, "gates")

        self.ui.target_segments.setCurrentNode(None)
        self.click(self.ui.place_target_points)
        slicer.modules.markups.logic().JumpSlicesToLocation(*path[4], True)
        click_in("Green", path[4])
        self.assertEqual(self.ui.target_gate.value, 4)
        browser.SetSelectedItemNumber(1)
        self.run_job(self.ui.apply)
        self.assertLess(math.dist(self.results.figures.targets[0].mean_position_ras, path.mean(0)), 2.5)
        summary = self.results.summary
        self.reopen_scene()
        self.assertEqual(self.results.summary, summary)
        self.results.players[0].SetSelectedItemNumber(0)
        self.assertLess(math.dist(markups.world_points(self.results["marker_1_proxy"])[0], path[0]), 2.5)

    def test_two_files_or_two_gates_are_registered(self):
        folder = write_gates(self.folder / "scan", replace(phantom.patient(7), gates=4).scan())
        self.choose_task("registration")
        self.run_job(self.ui.open_files, choosing=[folder / "gate0.nrrd", folder / "gate2.nrrd"])
        self.assertEqual([box.currentNode().GetName() for box in (self.ui.fixed, self.ui.moving)], ["Fixed", "Moving"])
        self.assertEqual(len(self.ui.subjects.checkedNodes()), 0)
        self.run_job(self.ui.apply)
        of_files = self.results.figures.largest_shift_mm
        self.run_job(self.ui.open_folder, choosing=folder)
        self.assertEqual((self.ui.fixed_gate.value, self.ui.moving_gate.value), (0, 2))
        self.run_job(self.ui.apply)
        self.assertAlmostEqual(self.results.figures.largest_shift_mm, of_files, delta=0.1)
        self.choose(self.ui.shown_image, "inverse consistency")
        self.screenshot("lung-parcellation-registration")
        self.assert_panel_is_tidy()
        self.ui.moving_gate.value = 4
        self.assertIn("no gate 4", self.ui.status.text)

    def test_cancel_answers_within_a_second_and_leaves_the_scene(self):
        self.run_job(self.ui.sample)
        self.run_job(self.ui.open_folder, choosing=data("lung-4dct"))
        self.assertEqual([scan.GetNumberOfDataNodes() for scan in self.ui.subjects.checkedNodes()], [10])
        self.assert_cancel_is_quick(after=2)
