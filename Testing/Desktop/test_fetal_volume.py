import numpy as np
import slicer

import FetalVolumePDM
from desktop import PanelTest, click_in, idle, node_count, shown_in
from FetalVolumePDMLib.figures import half_width
from FetalVolumePDMLib.logic import SAMPLE_ML
from FetalVolumePDMLib.methods import phantom, protocol
from FetalVolumePDMLib.scene.drawing import add_contours
from OrganMotionLib.gui.placing import interaction, is_placing
from OrganMotionLib.scene import host, markups, models, views
from OrganMotionLib.scene.files import save_node
from OrganMotionLib.scene.volumes import matrix_from, to_vtk


def plane_of(view):
    matrix = np.reshape(views.slice_view(view).GetSliceToRAS().GetData(), (4, 4))
    return protocol.Plane(matrix[:3, 3], matrix[:3, 2])


class FetalVolumePanel(PanelTest):
    module = "FetalVolumePDM"

    @property
    def summary(self):
        return self.panel.results.summary

    def settle(self):
        idle(0.5)
        self.wait()

    def fit_sample(self):
        self.run_job(self.ui.sample)
        self.run_job(self.ui.apply)

    def outline(self, liver, view):
        for number, loop in enumerate(protocol.draw(liver, plane_of(view), np.random.default_rng(0), 0)):
            if number:
                self.run_job(self.ui.draw_here)
            for point in loop:
                click_in(view, point)
            self.assertTrue(is_placing())
            click_in(view, loop.mean(0), "Right")
            self.settle()

    def test_self_test(self):
        FetalVolumePDM.FetalVolumePDMTest().runTest()
        self.assertIsNotNone(slicer.mrmlScene.GetFirstNodeByName("Liver surface"))

    def test_empty_panel_says_what_to_do(self):
        self.assertFalse(self.ui.apply.enabled)
        self.assertIn("Draw three sections", self.ui.status.text)
        self.click(self.ui.draw_next)
        self.assertIn("long axis", self.ui.status.text)
        self.assert_panel_is_tidy()

    def test_sample_gives_a_volume_that_survives_saving(self):
        self.ui.weeks.value = 24
        self.fit_sample()
        summary = self.summary
        self.assertAlmostEqual(summary["volume_ml"], SAMPLE_ML, delta=0.06 * SAMPLE_ML)
        self.assertIn("not validated on foetuses", self.ui.cautions.text)
        self.assertEqual(shown_in("Yellow").GetName(), "Phantom ultrasound")
        self.screenshot("fetal-volume")
        self.assert_panel_is_tidy()
        self.reopen_scene()
        self.settle()
        self.assertEqual((self.ui.weeks.value, self.summary), (24, summary))
        self.assertIn("90% interval", self.ui.facts.text)
        self.assertAlmostEqual(abs(plane_of("Red").normal @ summary["section_planes"][0]["normal_ras"]), 1, 5)
        self.assertEqual(self.panel.results["chart"].GetNumberOfPlotSeriesNodes(), 4)
        self.screenshot("fetal-volume-reopened")
        count = node_count()
        self.run_job(self.ui.apply)
        self.assertAlmostEqual(self.summary["volume_ml"], summary["volume_ml"], 2)
        self.assertEqual(node_count(), count)
        (out := self.folder / "out").mkdir()
        self.run_job(self.ui.export_results, choosing=out)
        self.assertLessEqual({"report.html", "liver.vtp", "liver.seg.nrrd"}, {path.name for path in out.iterdir()})

    def test_moving_a_point_refits_and_bad_contours_mark_the_fit_as_out_of_date(self):
        self.fit_sample()
        before, count, curve = self.summary["volume_ml"], node_count(), self.panel.binder.nodes("contours")[0]
        points = markups.world_points(curve)
        for number in range(5):
            curve.SetNthControlPointPositionWorld(number, *(points[number] + 0.1 * (points[number] - points.mean(0))))
        self.settle()
        self.assertGreater(self.summary["volume_ml"], before)
        self.assertEqual(node_count(), count)
        markups.set_points(curve, np.outer(range(4), (1, 2, 3)))
        self.settle()
        self.assertIn("encloses no area", self.ui.status.text)
        self.assertTrue(self.ui.cautions.text.startswith("The contours or the model have changed"))
        self.assertFalse(self.ui.export_results.enabled)

    def test_guide_places_the_views_and_suggests_sections_until_the_interval_is_narrow(self):
        self.run_job(self.ui.sample)
        image = self.ui.image.currentNode()
        self.run_job(self.ui.start_new)
        self.ui.image.setCurrentNode(image)
        liver = phantom.liver(0, SAMPLE_ML)
        self.run_job(self.ui.mark_axis)
        for end in (ends := protocol.long_axis(liver)):
            views.slice_view("Red").JumpSliceByOffsetting(*end)
            click_in("Red", end)
        self.assertAlmostEqual(self.ui.long_axis.currentNode().GetLineLengthWorld(), liver.length, delta=1)
        idle(0.2)
        self.assertIn("Click the middle", self.ui.guide.text)
        self.assertGreater(abs(plane_of("Red").normal @ liver.frame[1][0]), 0.99)
        click_in("Red", ends.mean(0))
        np.testing.assert_allclose(markups.world_points(self.ui.middle.currentNode())[0], ends.mean(0), atol=1)
        normals = []
        for view in ("Red", "Green", "Yellow"):
            self.run_job(self.ui.draw_next)
            self.assertIn(view.lower(), self.ui.guide.text)
            normals.append(plane_of(view).normal)
            self.outline(liver, view)
        np.testing.assert_allclose(np.abs(np.vecdot(normals, np.roll(normals, 1, 0))), 0.5, atol=0.02)

        self.ui.edge_sd.value = self.ui.section_sd.value = 0
        self.run_job(self.ui.apply)
        width = half_width(self.summary["interval_ml"])
        self.ui.within.value = 0.9 * width
        self.run_job(self.ui.apply)
        self.assertIn("Click Next section", self.ui.guide.text)
        self.run_job(self.ui.draw_next)
        self.outline(liver, "Red")
        self.assertEqual(self.summary["sections"], 4)
        self.assertLess(half_width(self.summary["interval_ml"]), self.ui.within.value)
        self.assertAlmostEqual(self.summary["volume_ml"], SAMPLE_ML, delta=0.04 * SAMPLE_ML)
        self.click(self.ui.draw_next)
        self.assertFalse(is_placing())
        self.assertIn("as narrow as you asked", self.ui.guide.text)
        for node in self.panel.binder.nodes("contours")[self.summary["section_of_contour"].index(4) :]:
            self.tick(self.ui.left_out, node)
        self.run_job(self.ui.apply)
        self.assertIn("Check 1: agrees", self.ui.facts.text)

    def test_a_deleted_section_is_asked_for_and_another_is_redone(self):
        self.fit_sample()
        liver, before = phantom.liver(0, SAMPLE_ML), self.summary
        normals = [plane["normal_ras"] for plane in before["section_planes"]]
        for node in self.panel.logic.sections_of(self.panel.binder.nodes("contours"))[0][1]:
            host.remove_node(node)
        self.run_job(self.ui.draw_next)
        self.assertIn("Section 1, which is missing", self.ui.guide.text)
        self.assertAlmostEqual(abs(plane_of("Red").normal @ normals[0]), 1, 4)
        self.outline(liver, "Red")
        self.assertAlmostEqual(self.summary["volume_ml"], before["volume_ml"], delta=0.02 * SAMPLE_ML)

        second = self.panel.binder.nodes("contours")[0]
        self.choose(self.ui.redone, second.GetName())
        self.run_job(self.ui.redo_section)
        self.assertNotIn(second, self.panel.binder.nodes("contours"))
        self.assertAlmostEqual(abs(plane_of("Red").normal @ normals[1]), 1, 4)
        self.outline(liver, "Red")
        self.assertEqual(self.summary["sections"], 3)
        self.assertFalse(self.panel.is_stale)

    def test_new_drawing_forgets_the_foetus_and_earlier_runs_give_its_growth(self):
        (chart := self.folder / "chart.csv").write_text("weeks,P5,P50,P95\n20,8,12,18\n34,50,75,110\n")
        self.ui.weeks.value, self.ui.chart_name.text = 24, "Ours"
        self.run_job(self.ui.open_chart, choosing=chart)
        self.fit_sample()
        first = self.panel.results
        self.assertEqual(first.summary["chart"], "Ours")
        self.run_job(self.ui.start_new)
        self.assertEqual([self.panel.binder.nodes(role) for role in ("image", "chart", "contours")], [[], [], []])
        self.assertEqual((self.panel.binder.options().weeks, self.ui.chart_name.text), (None, ""))
        self.assertIsNone(shown_in("Red"))

        later = protocol.draw_scheme(phantom.liver(0, 48), 3, np.random.default_rng(0))
        self.panel.binder.choose("contours", add_contours(later))
        self.ui.weeks.value, self.ui.checks_box.collapsed = 30, False
        self.addCleanup(setattr, self.ui.checks_box, "collapsed", True)
        self.assertEqual((self.ui.earlier.nodeCount(), self.ui.earlier.nodeFromIndex(0)), (1, first.node))
        self.tick(self.ui.earlier, first.node)
        self.run_job(self.ui.apply)
        self.assertAlmostEqual(self.summary["growth_ml_per_week"], 4, delta=0.3)
        self.assertIn("mL a week", self.ui.facts.text)
        self.screenshot("fetal-volume-growth")
        self.assert_panel_is_tidy()

    def test_repeated_drawings_set_the_readers_error(self):
        liver, self.ui.reader_box.collapsed = phantom.liver(0, SAMPLE_ML), False
        self.addCleanup(setattr, self.ui.reader_box, "collapsed", True)
        for number, too_wide in enumerate((-0.3, 0, 0.3)):
            if number:
                self.run_job(self.ui.draw_again)
            planes, rng = protocol.scheme_planes(liver, 3), np.random.default_rng(0)
            loops = [loop for plane in planes for loop in protocol.draw(liver, plane, rng, 0, too_wide)]
            self.panel.binder.choose("contours", add_contours(loops))
            self.run_job(self.ui.apply)
        self.run_job(self.ui.measure_reader)
        self.assertAlmostEqual(self.ui.edge_sd.value, 0.3 * 2.92 / 1.645, delta=0.08)
        self.screenshot("fetal-volume-reader")
        self.assert_panel_is_tidy()

    def test_an_image_without_a_spacing_is_asked_about(self):
        self.run_job(self.ui.sample)
        self.assertTrue(self.ui.one_mm_voxels.isHidden())
        for _ in range(2):  # the answer is for one image
            self.ui.image.setCurrentNode(slicer.util.addVolumeFromArray(np.zeros((9, 9, 9), np.uint8)))
            self.settle()
            self.assertIn("exactly 1 mm", self.ui.status.text)
            self.assertFalse(self.ui.apply.enabled or self.ui.one_mm_voxels.isHidden())
            self.screenshot("fetal-volume-spacing")
            self.click(self.ui.one_mm_voxels)
            self.assertTrue(self.ui.apply.enabled)
        self.assert_panel_is_tidy()

    def test_here_shows_the_tracked_frame_where_it_lies(self):
        frame = slicer.util.addVolumeFromArray(np.zeros((1, 50, 60), np.uint8))
        probe = host.add_node("vtkMRMLLinearTransformNode", "Probe")
        frame.SetAndObserveTransformNodeID(probe.GetID())
        self.ui.image.setCurrentNode(frame)
        probe.SetMatrixTransformToParent(
            to_vtk(np.array([[1, 0, 0, 5], [0, 0.6, -0.8, 6], [0, 0.8, 0.6, 7], [0, 0, 0, 1]]))
        )
        self.run_job(self.ui.draw_here)
        pose, plane = matrix_from(probe.GetMatrixTransformToWorld), plane_of("Red")
        self.assertAlmostEqual(abs(plane.normal @ pose[:3, 2]), 1)
        self.assertAlmostEqual((plane.origin - pose[:3, 3]) @ plane.normal, 0)
        interaction().SwitchToViewTransformMode()

    def test_model_from_files_has_modes_and_is_saved_with_the_scene(self):
        paths, node = [self.folder / f"DOE {seed}.vtp" for seed in range(1, 6)], host.add_node("vtkMRMLModelNode", "A")
        for seed, path in enumerate(paths, 1):
            mesh = phantom.liver(seed, 10 + 4 * seed)
            models.set_mesh(node, mesh.points, mesh.triangles)
            save_node(node, path)
        host.remove_node(node)
        self.ui.model_box.collapsed, self.ui.poses.value = False, 1
        self.addCleanup(setattr, self.ui.model_box, "collapsed", True)
        self.run_job(self.ui.open_livers, choosing=paths)
        self.run_job(self.ui.build_model)
        self.assertEqual((self.ui.mode_table.rowCount, self.ui.error_table.rowCount), (4, 5))
        shape = self.ui.model.currentNode().GetNodeReference("shape")
        before = models.mesh_of(shape)[0]
        self.ui.mode_0.value = 2
        self.assertGreater(np.abs(models.mesh_of(shape)[0] - before).max(), 2)
        self.screenshot("fetal-volume-model")
        self.assert_panel_is_tidy()
        self.reopen_scene()
        self.ui.weeks.value = 24
        self.fit_sample()
        self.assertEqual((self.summary["model_livers"], self.summary["synthetic_prior"]), (5, False))
        self.assertIn("z-score: ", self.ui.facts.text)

    def test_prior_shows_its_modes(self):
        self.run_job(self.ui.show_model)
        self.assertIn("synthetic", self.ui.model_facts.text)
        self.assertTrue(self.ui.mode_4.enabled)

    def test_cancel_is_quick_and_leaves_the_scene_alone(self):
        self.run_job(self.ui.sample)
        self.ui.method.currentIndex, self.ui.individuals.value = 1, 100_000
        self.assert_cancel_is_quick(after=1.5)
