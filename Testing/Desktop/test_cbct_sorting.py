import numpy as np
import SimpleITK as sitk
import slicer

import CBCTSorting
from CBCTSortingLib.methods import phantom
from CBCTSortingLib.selftest import moving_error
from desktop import PanelTest, click_in, idle, node_count, shown_in


class CBCTSortingPanel(PanelTest):
    module = "CBCTSorting"

    @property
    def results(self):
        return self.panel.results

    def wait_for_preview(self):
        while self.panel.runner.busy and not slicer.mrmlScene.GetFirstNodeByName("CBCT preview"):
            idle(0.02)
        self.assertEqual(shown_in("Green").GetName(), "CBCT preview")

    def test_self_test(self):
        CBCTSorting.CBCTSortingTest().runTest()
        self.assertIsNotNone(slicer.mrmlScene.GetFirstNodeByName("4D CBCT volumes"))

    def test_empty_panel_says_what_to_do(self):
        self.assertFalse(self.ui.apply.enabled)
        self.assertIn("Choose the projections", self.ui.status.text)
        self.assert_panel_is_tidy()

    def test_sample_gives_a_preview_then_volumes_that_survive_saving(self):
        self.run_job(self.ui.sample)
        self.assertIn("GB", self.ui.estimate.text)
        self.ui.spacing.value = 2.5
        self.click(self.ui.apply, wait=False)
        self.wait_for_preview()
        self.wait()
        self.assertIsNone(slicer.mrmlScene.GetFirstNodeByName("CBCT preview"))
        self.screenshot("cbct-volumes")
        self.assert_panel_is_tidy()
        summary = self.results.summary
        self.reopen_scene()
        self.assertEqual((self.ui.spacing.value, self.results.summary), (2.5, summary))
        self.assertEqual(shown_in("Red"), self.results["shroud"])
        self.assertLess(moving_error(shown_in("Yellow"), 0), 0.7 * moving_error(shown_in("Green"), 0))
        self.run_job(self.ui.compare)
        self.assertIn("PSNR", self.ui.measures.text)
        self.screenshot("cbct-comparison")
        self.ui.signal_only.click()
        self.run_job(self.ui.apply)
        self.assertEqual(self.results.summary["frames_per_bin"], summary["frames_per_bin"])

    def test_a_clicked_target_is_followed(self):
        self.run_job(self.ui.sample)
        self.assertFalse(self.ui.place_targets.enabled)
        self.ui.spacing.value, self.ui.bins.value, self.ui.method.currentIndex = 4, 6, self.ui.method.findData("fdk")
        self.run_job(self.ui.apply)
        path = phantom.tumour_path(self.results.signal["amplitude"])
        self.click(self.ui.place_targets)
        self.assertEqual(shown_in("Green"), self.results["average"])
        slicer.modules.markups.logic().JumpSlicesToLocation(*path.mean(0), True)
        click_in("Green", path.mean(0))
        self.ui.method.currentIndex = self.ui.method.findData("motion-compensated")
        self.run_job(self.ui.apply)
        (target,) = self.results.summary["targets"]
        self.assertAlmostEqual(target["travel_mm"][2], np.ptp(path[:, 2]), delta=1.5)
        self.results["browser"].SetSelectedItemNumber(3)
        marker = self.results["marker_1_proxy"].GetNthControlPointPositionWorld(0)
        np.testing.assert_allclose(marker, path[self.results.signal["bin"] == 3].mean(0), atol=2.5)
        self.screenshot("cbct-sorting")
        self.assert_panel_is_tidy()

    def test_cancel_is_quick_and_leaves_the_scene_alone(self):
        self.run_job(self.ui.sample)
        for delay in (0.1, 1, 2.5):
            self.assert_cancel_is_quick(after=delay)

    def test_files_with_geometry_and_trace_and_export(self):
        made = phantom.scan(200, 64)
        image = sitk.GetImageFromArray(made.scan.frames)
        image.SetSpacing([6.25, 6.25, 1])
        sitk.WriteImage(image, str(self.folder / "scan.mha"))
        views = "".join(f"<Projection><GantryAngle>{a}</GantryAngle></Projection>" for a in made.scan.orbit.angle)
        (self.folder / "geometry.xml").write_text(
            '<RTKThreeDCircularGeometry version="3"><SourceToIsocenterDistance>1000</SourceToIsocenterDistance>'
            "<SourceToDetectorDistance>1500</SourceToDetectorDistance><ProjectionOffsetX>120</ProjectionOffsetX>"
            f"{views}</RTKThreeDCircularGeometry>"
        )
        np.savetxt(self.folder / "belt.csv", np.c_[made.scan.times, made.amplitude], delimiter=";")
        self.run_job(self.ui.open_files, choosing=self.folder / "scan.mha")
        self.assertIn("no geometry", self.ui.status.text)
        self.run_job(self.ui.open_geometry, choosing=self.folder / "geometry.xml")
        self.assertIn("frame rate", self.ui.status.text)
        self.run_job(self.ui.open_trace, choosing=self.folder / "belt.csv")
        self.ui.fps.value, self.ui.spacing.value, self.ui.bins.value = 3.33, 8, 4
        self.run_job(self.ui.apply)
        self.assertLess(self.results.summary["phase_shift"], 0.5)
        count = node_count()
        self.run_job(self.ui.apply)
        self.assertEqual(node_count(), count)
        (out := self.folder / "out").mkdir()
        self.run_job(self.ui.export_results, choosing=out)
        self.assertLessEqual({"report.html", "phases.txt", "volumes.seq.nrrd"}, {path.name for path in out.iterdir()})

    def test_another_scan_drops_the_typed_position_and_pixel_size(self):
        self.run_job(self.ui.sample)
        self.ui.signal_only.checked = True
        self.run_job(self.ui.apply)
        self.ui.position.currentText, self.ui.pixel_size.value = "FFS", 0.5
        self.run_job(self.ui.sample)
        self.assertEqual(
            (self.ui.position.currentText, self.ui.pixel_size.text), ("auto", self.ui.pixel_size.specialValueText)
        )

    def test_another_volume_drops_the_geometry_and_a_ct_is_named(self):
        self.run_job(self.ui.sample)
        self.assertIsNotNone(self.ui.geometry_table.currentNode())
        self.ui.projections.setCurrentNode(slicer.util.addVolumeFromArray(np.full((360, 32, 32), -1000, np.int16)))
        self.assertIsNone(self.ui.geometry_table.currentNode())
        self.assertIn("reconstructed volume", self.ui.status.text)
