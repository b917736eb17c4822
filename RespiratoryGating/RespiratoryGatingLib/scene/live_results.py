"""What a live session leaves in the scene."""

import numpy as np

from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.scene import views
from OrganMotionLib.scene.results import Results
from OrganMotionLib.scene.tables import set_columns
from OrganMotionLib.scene.volumes import set_voxels, show_range
from RespiratoryGatingLib import describe
from RespiratoryGatingLib.figures import LiveFigures
from RespiratoryGatingLib.options import LiveOptions


class LiveResults(Results[LiveFigures]):
    """Roles: volume, as the tissue lies inside the window; log, a row for each frame."""

    kind, title, figures_type = "LiveGating", "Live gating", LiveFigures

    def write(
        self, figures: LiveFigures, volume: Volume | None, options: LiveOptions, log: dict[str, np.ndarray] | None
    ) -> None:
        with self.writing(figures, options):
            if log and len(log["frame"]):
                texts = {"time_s": [f"{time:.6f}" for time in log["time_s"]], "fault": log["fault"].tolist()}
                set_columns(self.output("log", "vtkMRMLTableNode", "Live log"), {**log, **texts})
            if volume:
                node = self.output("volume", "vtkMRMLScalarVolumeNode", "Live gated volume")
                set_voxels(node, volume.values, volume.ijk_to_ras)
                show_range(node, volume.values.min(), volume.values.max())

    def _describe(self, figures: LiveFigures) -> dict[str, str]:
        return describe.live_facts(figures)

    def _caution(self, figures: LiveFigures) -> list[str]:
        return describe.live_cautions(figures)

    def _lay_out(self) -> None:
        if self["volume"]:
            views.use_3d_layout()
            views.show_sections(self["volume"])
