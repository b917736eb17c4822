import numpy as np
import qt
import slicer

import FetalVolumePDM
from desktop import PanelTest, click_in, idle, node_count, shown_in
from FetalVolumePDMLib.logic import SAMPLE_ML
from FetalVolumePDMLib.methods import phantom, protocol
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

    def test_guide_places_the_views_and_then_suggests_a_section(self):
        self.run_job(self.ui.sample)
        self.run_job(self.ui.start_new)
        liver = phantom.liver(0, SAMPLE_ML)
        self.run_job(self.ui.mark_axis)
        for end in protocol.long_axis(liver):
            views.slice_view("Red").JumpSliceByOffsetting(*end)
            click_in("Red", end)
        self.assertAlmostEqual(self.ui.long_axis.currentNode().GetLineLengthWorld(), liver.length, delta=1)
        for view, true in zip(("Red", "Green", "Yellow"), protocol.scheme_planes(liver, 2), strict=True):
            self.run_job(self.ui.draw_next)
            self.assertIn(view.lower(), self.ui.guide.text)
            self.assertGreater(abs(plane_of(view).normal @ true.normal), 0.95)
            self.outline(liver, view)
        self.run_job(self.ui.apply)
        width = np.ptp(self.summary["interval_ml"])
        self.run_job(self.ui.draw_next)
        self.outline(liver, "Red")
        self.assertEqual(self.summary["sections"], 4)
        self.assertLess(np.ptp(self.summary["interval_ml"]), 0.8 * width)
        self.assertAlmostEqual(self.summary["volume_ml"], SAMPLE_ML, delta=0.04 * SAMPLE_ML)
        for node in self.panel.binder.nodes("contours")[self.summary["section_of_contour"].index(4) :]:
            self.ui.left_out.setCheckState(node, qt.Qt.Checked)
        self.run_job(self.ui.apply)
        self.assertIn("Check 1: agrees", self.ui.facts.text)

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
