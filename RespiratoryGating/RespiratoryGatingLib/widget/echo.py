"""The tab for slow-motion echocardiography."""

from OrganMotionLib.job import Job
from RespiratoryGatingLib.options import EchoOptions
from RespiratoryGatingLib.scene.echo import EchoResults
from RespiratoryGatingLib.widget.recorded import RecordingPage


class EchoPage(RecordingPage):
    options_type, results_type = EchoOptions, EchoResults
    selectors = ("frames", "roi_node")

    def build(self) -> None:
        super().build()
        self.on_click(sample_heart=lambda: self.load_sample("echo"))

    def why_not_ready(self) -> str:
        return self.logic.why_not_ready(self.binder.nodes("frames"), self.binder.options())

    def job(self) -> Job[EchoResults]:
        return self.logic.echo_job(self.binder.chosen("frames"), self.job_options(), self.shown())
