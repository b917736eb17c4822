"""The tab for slow-motion echocardiography."""

from OrganMotionLib.job import Job
from OrganMotionLib.scene import sequences, views
from OrganMotionLib.scene.host import Node
from RespiratoryGatingLib.options import EchoOptions
from RespiratoryGatingLib.scene import recordings
from RespiratoryGatingLib.scene.echo import EchoResults
from RespiratoryGatingLib.widget.recorded import RecordingPage

CORRECTIONS = ("heart_rate", "swap_phases", "end_diastole_frames", "end_systole_frames")


class EchoPage(RecordingPage):
    options_type, results_type = EchoOptions, EchoResults
    selectors = ("frames", "roi_node")

    def build(self) -> None:
        super().build()
        self.ui.clip_frame.connect("valueChanged(double)", self._show_frame)
        self.on_click(
            sample_heart=lambda: self.load_sample("echo"),
            mark_diastole=lambda: self._mark("end_diastole_frames"),
            mark_systole=lambda: self._mark("end_systole_frames"),
            plot_phase=lambda: views.plot(self.results["chart"]),
            plot_loop=lambda: views.plot(self.results["loop_chart"]),
        )

    def show_state(self) -> None:
        super().show_state()
        browser = self._clip_browser()
        for control in (self.ui.clip_frame, self.ui.mark_diastole, self.ui.mark_systole):
            control.enabled = bool(browser)
        if browser:
            shown = browser.GetSelectedItemNumber()
            self.ui.clip_frame.maximum = recordings.count_frames(browser.GetMasterSequenceNode()) - 1
            self.ui.clip_frame.value = shown
        self.ui.plot_phase.enabled = self.ui.plot_loop.enabled = bool(self.results and self.results["loop_chart"])

    def use(self, nodes: list[Node]) -> None:
        """Corrections belong to the clip that they were made on."""
        super().use(nodes)
        self.binder.restore_defaults(*CORRECTIONS)

    def why_not_ready(self) -> str:
        return self.logic.why_not_ready(self.binder.nodes("frames"), self.binder.options())

    def job(self) -> Job[EchoResults]:
        return self.logic.echo_job(self.binder.chosen("frames"), self.job_options(), self.shown())

    def _clip_browser(self) -> Node | None:
        frames = self.binder.chosen("frames")
        return sequences.browser_of(frames) if frames and frames.IsA(sequences.SEQUENCE) else None

    def _show_frame(self, frame: float) -> None:
        if browser := self._clip_browser():
            browser.SetSelectedItemNumber(int(frame))

    def _mark(self, option: str) -> None:
        """It replaces an earlier mark in the same beat."""
        browser = self._clip_browser()
        assert browser is not None
        frame = browser.GetSelectedItemNumber()
        reach = self.results.figures.fps * self.results.figures.period / 2 if self.results else 1
        others = [each for each in getattr(self.binder.options(), option) if abs(each - frame) >= reach]
        self.binder.set_options({option: sorted([*others, frame])})
