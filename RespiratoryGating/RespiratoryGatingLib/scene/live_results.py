"""What a live session leaves in the scene."""

from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.scene import views
from OrganMotionLib.scene.results import Results
from OrganMotionLib.scene.volumes import set_voxels, show_range
from RespiratoryGatingLib import describe
from RespiratoryGatingLib.figures import LiveFigures
from RespiratoryGatingLib.options import LiveOptions


class LiveResults(Results[LiveFigures]):
    """Role: volume, of the frames that the gate let through."""

    kind, title, figures_type = "LiveGating", "Live gating", LiveFigures

    def write(self, figures: LiveFigures, volume: Volume | None, options: LiveOptions) -> None:
        with self.writing(figures, options):
            if volume:
                node = self.output("volume", "vtkMRMLScalarVolumeNode", "Live gated volume")
                set_voxels(node, volume.values, volume.ijk_to_ras)
                show_range(node, volume.values.min(), volume.values.max())

    def _describe(self, figures: LiveFigures) -> dict[str, str]:
        return describe.live_facts(figures)

    def _lay_out(self) -> None:
        views.use_3d_layout()
        views.show_sections(self["volume"])
