import numpy as np
import SimpleITK as sitk
import slicer

import RespiratoryGating
from desktop import PanelTest, click_in, node_count, shown_in
from OrganMotionLib.scene import markups, sequences
from RespiratoryGatingLib.methods import phantom
from RespiratoryGatingLib.scene.recordings import add_recording
from RespiratoryGatingLib.selftest import capsule_error
from shared import data


class RespiratoryGatingPanel(PanelTest):
    module, tab = "RespiratoryGating", 0

    @property
    def results(self):
        return self.panel.results

    def cursor_time(self):
        return self.results["cursor"].GetTable().GetColumn(0).GetValue(0)

    def test_self_test(self):
        RespiratoryGating.RespiratoryGatingTest().runTest()
        self.assertIsNotNone(slicer.mrmlScene.GetFirstNodeByName("Merged cycle"))

    def test_empty_panel_says_what_to_do(self):
        self.assertFalse(self.ui.apply.enabled)
        self.assertIn("Choose the frames", self.ui.status.text)
        self.assert_panel_is_tidy()

    def test_cine_shows_signal_with_a_cursor(self):
        self.run_job(self.ui.sample_cine)
        self.run_job(self.ui.apply)
        self.assertGreater(np.corrcoef(self.results.signal["amplitude"], phantom.scan().amplitude)[0, 1], 0.995)
        self.assertEqual(shown_in("Red"), self.results["m_mode"])
        sequences.browser_of(self.ui.frames.currentNode()).SetSelectedItemNumber(123)
        self.assertAlmostEqual(self.cursor_time(), 12.3)
        self.assertIn("breaths a minute", self.ui.facts.text)
        self.screenshot("respiratory-gating-cine")

    def test_a_clicked_target_and_an_outline_are_followed(self):
        self.run_job(self.ui.sample_cine)
        browser, truth = sequences.browser_of(self.ui.frames.currentNode()), phantom.scan().amplitude
        browser.SetSelectedItemNumber(20)
        self.click(self.ui.place_targets)
        click_in("Red", phantom.LIVER_CENTRE)
        self.click(self.ui.place_outline)
        for corner in ((0, 12, 30), (0, 22, 20), (0, 12, 10), (0, 2, 20)):
            click_in("Red", phantom.LIVER_CENTRE + corner)
        click_in("Red", phantom.LIVER_CENTRE, "Right")
        self.run_job(self.ui.apply)
        self.assertEqual((self.ui.target_frame.value, len(self.results.summary["targets"])), (20, 2))
        browser.SetSelectedItemNumber(73)
        expected = phantom.LIVER_CENTRE + (truth[73] - truth[20]) * phantom.INHALE
        np.testing.assert_allclose(markups.world_points(self.results["marker_1_proxy"])[0], expected, atol=1.5)
        self.assertEqual(shown_in("Yellow"), self.results["stabilised_proxy"])
        self.assertEqual(self.results["marker_1_proxy"].GetDisplayNode().GetViewNodeIDs(), ("vtkMRMLSliceNodeGreen",))
        self.screenshot("respiratory-gating-target")
        self.assert_panel_is_tidy()
        self.click(self.ui.plot_intensity)
        shown = slicer.app.layoutManager().plotWidget(0).mrmlPlotViewNode().GetPlotChartNodeID()
        self.assertEqual(shown, self.results["intensity_chart"].GetID())

    def test_sweep_shows_volumes_side_by_side_and_survives_saving(self):
        self.run_job(self.ui.sample_sweep)
        self.ui.bins.value = 8
        self.run_job(self.ui.apply)
        sequences.browser_of(self.ui.frames.currentNode()).SetSelectedItemNumber(600)
        self.screenshot("respiratory-gating-sweep")
        self.assert_panel_is_tidy()
        before, summary = self.results.signal, self.results.summary
        window = shown_in("Yellow").GetDisplayNode().GetWindow()
        self.reopen_scene()
        self.assertEqual(shown_in("Yellow").GetDisplayNode().GetWindow(), window)
        self.assertEqual((self.ui.bins.value, self.results.summary), (8, summary))
        np.testing.assert_allclose(self.results.signal["amplitude"], before["amplitude"], atol=1e-5)
        self.assertEqual(
            (shown_in("Green"), shown_in("Yellow")), (self.results["volume"], self.results["volumes_proxy"])
        )
        self.assertLess(capsule_error(shown_in("Yellow")), 1)
        sequences.browser_of(self.ui.frames.currentNode()).SetSelectedItemNumber(50)
        self.assertAlmostEqual(self.cursor_time(), 5)
        self.screenshot("respiratory-gating-reopened")
        self.run_job(self.ui.apply)
        np.testing.assert_array_equal(self.results.signal["bin"], before["bin"])

    def test_applying_again_updates_the_same_nodes(self):
        self.run_job(self.ui.sample_cine)
        self.run_job(self.ui.apply)
        first, count = self.results.signal["amplitude"], node_count()
        self.ui.flip.click()
        self.run_job(self.ui.apply)
        self.assertEqual(node_count(), count)
        self.assertLess(np.corrcoef(first, self.results.signal["amplitude"])[0, 1], -0.99)

    def test_other_frames_keep_the_earlier_results(self):
        self.run_job(self.ui.sample_cine)
        self.run_job(self.ui.apply)
        earlier = self.results
        self.run_job(self.ui.sample_cine)
        self.run_job(self.ui.apply)
        self.assertNotEqual(self.results["signal"], earlier["signal"])
        self.assertEqual(len(earlier.signal["frame"]), 300)

    def test_cancel_is_quick_and_leaves_the_scene_alone(self):
        self.run_job(self.ui.sample_sweep)
        self.assert_cancel_is_quick(after=0.3)

    def test_another_recording_keeps_nothing_that_was_said_of_the_last(self):
        self.run_job(self.ui.sample_cine)
        scan, self.ui.fps.value = phantom.scan(), 12
        belt = np.c_[scan.recording.times * 10 / 12, scan.amplitude]
        np.savetxt(self.folder / "belt.csv", belt, delimiter=";")
        self.run_job(self.ui.open_trace, choosing=self.folder / "belt.csv")
        self.run_job(self.ui.apply)
        self.assertGreater(self.results.summary["trace_correlation"], 0.95)
        self.ui.inhale_towards.currentText, self.ui.flip.checked, self.ui.pixel_size.value = "left", True, 0.2
        self.run_job(self.ui.sample_cine)
        self.run_job(self.ui.apply)
        self.assertAlmostEqual(self.results.summary["fps"], 10)
        self.assertNotIn("trace_correlation", self.results.summary)
        options = self.results.summary["options"]
        self.assertEqual([options[name] for name in ("inhale_towards", "flip", "pixel_size")], ["auto", False, None])

    def test_stack_needs_a_frame_rate_and_noise_gets_a_message(self):
        noise = np.random.default_rng(0).integers(0, 255, (100, 60, 80), np.uint8)
        self.ui.frames.setCurrentNode(slicer.util.addVolumeFromArray(noise))
        self.assertIn("frame rate", self.ui.status.text)
        self.ui.fps.value = 10
        self.click(self.ui.apply)
        self.assertIn("No breathing found", self.ui.status.text)

    def test_markups_roi_limits_where_the_method_looks(self):
        self.run_job(self.ui.sample_cine)
        roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
        roi.SetCenter(0, -75, 0)
        roi.SetSize(10, 50, 100)
        self.ui.roi_node.setCurrentNode(roi)
        self.run_job(self.ui.apply)
        np.testing.assert_allclose(self.results.summary["options"]["roi"], [60, 60, 120, 60], atol=1)

    def test_clips_from_files_with_typed_angles_and_export(self):
        frames = np.array(phantom.sweep(600, stations=4).recording.frames)
        paths = [self.folder / f"clip {number}.nrrd" for number in (8, 9, 10, 11)]
        for path, clip in zip(paths, np.split(frames, 4), strict=True):
            sitk.WriteImage(sitk.GetImageFromArray(clip), str(path))
        self.run_job(self.ui.open_files, choosing=paths)
        self.assertEqual(len(self.ui.more_clips.checkedNodes()), 3)
        self.ui.fps.value, self.ui.angles.text, self.ui.pivot.value, self.ui.pixel_size.value = 10, "-18, 18", 0, 0.8333
        self.run_job(self.ui.apply)
        self.assertEqual(self.results.summary["pasted_frames"], 600)
        (out := self.folder / "out").mkdir()
        self.run_job(self.ui.export_results, choosing=out)
        self.assertLessEqual({"report.html", "signal.csv", "volumes.seq.nrrd"}, {path.name for path in out.iterdir()})

    def test_trace_from_a_file_is_compared(self):
        scan = phantom.scan()
        self.ui.frames.setCurrentNode(add_recording(scan.recording, "Cine"))
        np.savetxt(self.folder / "belt.csv", np.c_[scan.recording.times + 0.7, scan.amplitude], delimiter=";")
        self.run_job(self.ui.open_trace, choosing=self.folder / "belt.csv")
        self.ui.estimate_trace_offset.click()
        self.run_job(self.ui.apply)
        self.assertAlmostEqual(self.results.summary["trace_offset_s"], -0.7, delta=0.03)

    def test_real_recordings(self):
        for name, slowest, fastest in (
            ("lung-ultrasound/clip-1.mov", 18, 24),
            ("lung-ultrasound/clip-2.mov", 11, 18),
            ("liver-cine-mr/sagittal.seq.nrrd", 13, 16),
        ):
            self.run_job(self.ui.open_files, choosing=data(name))
            self.run_job(self.ui.apply)
            self.assertTrue(slowest < self.results.summary["breaths_per_minute"] < fastest, name)
            self.screenshot(f"real-{data(name).stem}")
        self.run_job(self.ui.open_files, choosing=data("plus/WaterTankBottomTranslationCombined.igs.mha"))
        self.click(self.ui.apply)
        self.assertIn("ImageToProbe", self.ui.status.text)
        self.ui.signal_only.click()
        self.run_job(self.ui.apply)
        self.assertIn(self.results.summary["breaths"], (17, 18))

    def test_real_sweep_with_its_configuration(self):
        self.ui.config.currentPath = str(
            data("plus/PlusDeviceSet_NwirePhantomFreehand_vtkVolumeReconstructorTest2.xml")
        )
        self.addCleanup(setattr, self.ui.config, "currentPath", "")
        self.run_job(self.ui.open_files, choosing=data("plus/NwirePhantomFreehand.igs.mha"))
        self.ui.gating.click()
        self.run_job(self.ui.apply)
        np.testing.assert_allclose(self.results["volume"].GetOrigin(), (-22.2573, -137.793, -58.5829), atol=0.1)
        self.screenshot("real-nwire")
