"""What a fit leaves in the scene, and how it is shown."""

from __future__ import annotations

import json

import numpy as np

from FetalVolumePDMLib import describe, methods
from FetalVolumePDMLib.figures import SectionPlane, VolumeFigures
from FetalVolumePDMLib.options import FitOptions
from FetalVolumePDMLib.scene import drawing
from OrganMotionLib.scene import models, segmentations, views
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Results
from OrganMotionLib.scene.signal import BLUE, GREY, RED
from OrganMotionLib.scene.tables import set_chart, set_columns, set_series

UNCERTAINTY = "uncertainty_mm"
LIVER_COLOUR = (0.87, 0.51, 0.4)
RAMP = np.array([(0.1, 0.45, 0.95), (0.5, 0.85, 0.85), (1, 0.9, 0.45), (0.9, 0.2, 0.1)])


class VolumeResults(Results[VolumeFigures]):
    """Roles: surface, segmentation, residuals, outlines; with a gestational age growth, measured and chart."""

    kind, title, figures_type = "FetalVolumePDM", "Liver volume", VolumeFigures

    def _describe(self, figures: VolumeFigures) -> dict[str, str]:
        return describe.facts(figures, self.options["weeks"])

    def _caution(self, figures: VolumeFigures) -> list[str]:
        return describe.cautions(figures, self.options["weeks"])

    def write(self, outcome: methods.pipeline.Outcome, options: FitOptions, fingerprint: list[float]) -> None:
        with self.writing(outcome.figures, options):
            self.node.SetParameter("fingerprint", json.dumps(fingerprint))
            is_new = self["surface"] is None
            surface = self.output("surface", "vtkMRMLModelNode", "Liver surface")
            mesh = outcome.surface
            models.set_mesh(surface, mesh.points, mesh.triangles, {UNCERTAINTY: outcome.uncertainty})
            if is_new:
                models.show_surface(surface, LIVER_COLOUR)
            models.colour_by(surface, UNCERTAINTY, 0, 0.03 * mesh.length, self._write_colours().GetID())
            liver = self.output("segmentation", "vtkMRMLSegmentationNode", "Liver segmentation")
            segmentations.set_labels(liver, outcome.mask.values, outcome.mask.ijk_to_ras, {1: ("Liver", LIVER_COLOUR)})
            if is_new:
                liver.GetDisplayNode().SetVisibility2DOutline(False)  # the surface draws it, in colour
                liver.GetDisplayNode().SetOpacity2DFill(0.15)
            residuals = self.output("residuals", "vtkMRMLTableNode", "Contour residuals")
            set_columns(residuals, outcome.residuals)
            set_columns(self.output("outlines", "vtkMRMLTableNode", "Fitted contours"), outcome.outlines)
            if outcome.chart and options.weeks is not None:
                self._write_chart(outcome.chart, options.weeks, outcome.figures)

    def _write_colours(self) -> Node:
        return models.set_ramp(self.output("colours", "vtkMRMLColorTableNode", "Uncertainty colours"), RAMP)

    def is_of(self, fingerprint: list[float]) -> bool:
        fitted = json.loads(self.node.GetParameter("fingerprint") or "[]")
        return len(fitted) == len(fingerprint) and np.allclose(fitted, fingerprint, rtol=0, atol=1e-4)

    def _write_chart(self, chart: methods.growth.Chart, weeks: float, figures: VolumeFigures) -> None:
        growth, reach = self.output("growth", "vtkMRMLTableNode", "Growth chart"), methods.pipeline.Z_90 * chart.sd
        lines = {"p5_ml": chart.mean - reach, "mean_ml": chart.mean, "p95_ml": chart.mean + reach}
        set_columns(growth, {"weeks": chart.weeks, **lines})
        measured = self.output("measured", "vtkMRMLTableNode", "Measured volume")
        volumes = np.sort([figures.volume_ml, *figures.interval_ml])
        set_columns(measured, {"weeks": np.full(3, float(weeks)), "volume_ml": volumes})
        series = []
        for table, column, name, colour in (
            (growth, "p95_ml", "95th centile", GREY),
            (growth, "mean_ml", "Mean", BLUE),
            (growth, "p5_ml", "5th centile", GREY),
            (measured, "volume_ml", "This liver", RED),
        ):
            series.append(self.output(f"{column}_series", "vtkMRMLPlotSeriesNode", name))
            set_series(series[-1], table, "weeks", column, colour)
        series[-1].SetMarkerStyle(series[-1].MarkerStyleCircle)
        plot = self.output("chart", "vtkMRMLPlotChartNode", "Growth plot")
        set_chart(plot, series, "Gestational age (weeks)", "Liver volume (mL)")
        plot.SetTitle(chart.name)
        plot.SetTitleFontSize(13)
        plot.SetLegendVisibility(False)

    @staticmethod
    def plane(entry: SectionPlane) -> methods.protocol.Plane:
        return methods.protocol.Plane(np.array(entry.origin_ras), np.array(entry.normal_ras))

    def _lay_out(self) -> None:
        """The surface in 3D, the chart if there is one, and a slice view on each of the first three sections."""
        figures = self.figures
        views.use_3d_layout(self["chart"])
        drawing.show_image(next(iter(self.inputs_for("image")), None))
        for view, entry in zip(drawing.VIEWS, figures.section_planes, strict=False):
            drawing.show_plane(view, self.plane(entry), figures.length_mm)
        if self["surface"]:
            views.look_at(models.mesh_of(self["surface"])[0])
