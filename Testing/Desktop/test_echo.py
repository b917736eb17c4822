import slicer

from desktop import PanelTest, shown_in
from RespiratoryGatingLib.methods.echo import phantom
from RespiratoryGatingLib.scene.recordings import add_recording
from shared import data


def plotted():
    return slicer.app.layoutManager().plotWidget(0).mrmlPlotViewNode().GetPlotChartNodeID()


class EchoTab(PanelTest):
    module, tab = "RespiratoryGating", 2

    def test_echo_plays_in_slow_motion_and_survives_saving(self):
        self.run_job(self.ui.sample_heart)
        self.ui.slow_motion.value = 4
        self.run_job(self.ui.apply)
        self.panel.results["browser"].SetSelectedItemNumber(50)
        self.screenshot("echo")
        self.assert_panel_is_tidy()
        self.assertEqual(plotted(), self.panel.results["chart"].GetID())
        self.ui.plot_loop.click()
        self.assertEqual(plotted(), self.panel.results["loop_chart"].GetID())
        self.reopen_scene()
        results = self.panel.results
        self.assertEqual((self.ui.slow_motion.value, shown_in("Red")), (4, results["cycle_proxy"]))
        self.assertAlmostEqual(results["browser"].GetPlaybackRateFps(), 30, delta=1)
        (out := self.folder / "out").mkdir()
        self.run_job(self.ui.export_results, choosing=out)
        self.assertGreater((out / "cycle.mp4").stat().st_size, 10_000)

    def test_echo_beats_are_corrected_for_one_clip_only(self):
        self.run_job(self.ui.sample_heart)
        self.run_job(self.ui.apply)
        found = self.panel.results.figures.end_systole_frames
        self.ui.beats_box.collapsed = False
        self.addCleanup(setattr, self.ui.beats_box, "collapsed", True)
        for frame in (found[1] + 1, found[1] + 3):
            self.ui.clip_frame.value = frame
            self.ui.mark_systole.click()
        self.ui.heart_rate.value = 70
        self.run_job(self.ui.apply)
        self.assertEqual(self.panel.results.figures.end_systole_frames, [found[0], found[1] + 3, *found[2:]])
        self.screenshot("echo-corrected")
        self.assert_panel_is_tidy()
        self.ui.swap_phases.checked = True
        self.run_job(self.ui.sample_heart)
        options = self.panel.binder.options()
        self.assertEqual((options.heart_rate, options.swap_phases, options.end_systole_frames), (None, False, ()))
        self.assertEqual(self.ui.end_systole_frames.text, "")

    def test_echo_in_colour(self):
        self.panel.use([add_recording(phantom.scan(doppler=True).recording, "Doppler")])
        self.run_job(self.ui.apply)
        self.panel.results["browser"].SetSelectedItemNumber(50)
        self.screenshot("echo-colour")
        self.assertEqual(slicer.util.arrayFromVolume(shown_in("Red")).shape, (1, 200, 200, 3))

    def test_echo_of_real_clips(self):
        for name, rate in (("echo/two-beats.dcm", 123), ("echo/two-beats-long-axis.mp4", 76)):
            self.run_job(self.ui.open_files, choosing=data(name))
            self.run_job(self.ui.apply)
            found = self.panel.results.summary["beats_per_minute"]
            self.assertAlmostEqual(found, rate, delta=0.05 * rate)
            self.screenshot(f"real-{data(name).stem}")
