"""What a job leaves in the scene, and how it is shown."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from vtkmodules.vtkFiltersSources import vtkPlaneSource

from OrganMotionLib.scene import host, sequences, views
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Results
from OrganMotionLib.scene.signal import ORANGE, move_cursor, read_signal, write_signal
from OrganMotionLib.scene.tables import set_columns
from OrganMotionLib.scene.volumes import set_voxels, show_range
from RespiratoryGatingLib import describe, methods
from RespiratoryGatingLib.options import BreathingOptions
from RespiratoryGatingLib.scene import recordings

STRIP_MM = (400, 300)  # the M-mode strip is a volume, so it needs a size


class GatingResults(Results):
    """Roles: signal, chart, m_mode, picture; for a sweep volume, volumes, coverage, coverage_maps and gated_frames."""

    kind, title = "RespiratoryGating", "Gating results"
    facts_of, notes_of = describe.facts, describe.notes

    @property
    def signal(self) -> dict[str, np.ndarray]:
        return read_signal(self)

    @property
    def inputs(self) -> list[Node]:
        return host.references(self.node, "input")

    def inputs_for(self, selector: str) -> list[Node]:
        return {"frames": self.inputs[:1], "more_clips": self.inputs[1:]}.get(selector, super().inputs_for(selector))

    def write(self, outcome: methods.pipeline.Outcome, options: BreathingOptions, inputs: Sequence[Node]) -> None:
        for earlier in recordings.parts_of(self["gated_frames"]) if self["gated_frames"] else []:
            host.remove_node(earlier)
        host.set_references(self.node, "input", inputs)
        with self.writing(outcome.figures, options):
            if outcome.gating and outcome.m_mode:
                write_signal(self, outcome.gating.breathing, outcome.gating.trace, cursor=True)
                self._write_m_mode(outcome.m_mode)
            if outcome.volumes:
                self._write_volumes(outcome.volumes, options, outcome.figures.get("breaths_per_minute", 0))
            if outcome.gated_frames:
                self.adopt("gated_frames", recordings.add_recording(outcome.gated_frames, "Gated frames"))

    def _write_image(self, role: str, name: str, values: np.ndarray, ijk_to_ras: np.ndarray) -> Node:
        node = self.output(role, "vtkMRMLScalarVolumeNode", name)
        set_voxels(node, values, ijk_to_ras)
        show_range(node, values.min(), values.max())
        return node

    def _write_m_mode(self, m_mode: methods.mmode.MMode) -> None:
        rows, columns = m_mode.strip.shape
        self._write_image(
            "m_mode", "M-mode", m_mode.strip[None], np.diag([-STRIP_MM[0] / (columns - 1), -STRIP_MM[1] / rows, 1, 1])
        )
        self._write_image("picture", "End-exhale frame", m_mode.picture[None], np.diag([-1.0, -1, 1, 1]))
        cursor = self.output("m_mode_cursor", "vtkMRMLModelNode", "M-mode cursor")
        cursor.SetHideFromEditors(True)
        cursor.CreateDefaultDisplayNodes()
        display = cursor.GetDisplayNode()
        display.SetColor(ORANGE)
        display.SetVisibility2D(True)
        display.SetSliceIntersectionThickness(2)
        display.SetViewNodeIDs([views.slice_view("Red").GetID()])
        self._move_m_mode_cursor(0)

    def _write_volumes(self, volumes: methods.volumes.Volumes, options: BreathingOptions, rate: float) -> None:
        placement = volumes.grid.ijk_to_ras
        self._write_image("volume", "Ungated volume", volumes.ungated.values, placement)
        if not volumes.gated:
            return
        set_columns(self.output("coverage", "vtkMRMLTableNode", "Coverage per bin"), volumes.coverage_table())
        browser = self.output("browser", "vtkMRMLSequenceBrowserNode", "Gated volumes browser")
        greys = volumes.ungated.values.min(), max(volume.values.max() for volume in [volumes.ungated, *volumes.gated])
        show_range(self["volume"], *greys)
        for role, name, arrays, window in (
            ("volumes", "Gated volume", [volume.values for volume in volumes.gated], greys),
            ("coverage_maps", "Coverage map", [volume.coverage for volume in volumes.gated], (0, 2)),
        ):
            sequence = self.output(role, "vtkMRMLSequenceNode", f"{name}s")
            sequences.set_bins(sequence, arrays, placement, options)
            browser.SetSelectedItemNumber(0)
            show_range(self.adopt(f"{role}_proxy", sequences.browse(browser, sequence, name)), *window)
        browser.SetPlaybackRateFps(options.bins * rate / 60)

    def _lay_out(self) -> None:
        """M-mode beside the plot; below them the ungated and gated volumes, or the frames."""
        views.use_plot_layout(self["chart"])
        shown = sequences.shown_node(self.inputs[0]) if self.inputs else None
        views.show_volume("Red", self["m_mode"] or shown)
        if self["volume"] is None:
            views.show_volume("Green", shown or self["picture"])
            views.show_volume("Yellow", self["picture"] if shown else None)
            return
        section = self.summary["section_axis"], np.array(self.summary["section_point"])
        views.show_volume("Green", self["volume"], *section)
        if self["volumes_proxy"]:
            views.show_volume("Yellow", self["volumes_proxy"], *section)
        else:
            views.show_volume("Yellow", self["volume"], (section[0] + 1) % 3, section[1])

    def point_at(self, frames: Node, item: int) -> None:
        """Moves both cursors to an item of one of the input sequences."""
        if self["signal"] is None or frames not in self.inputs:
            return
        first = sum(self.summary["frames_per_recording"][: self.inputs.index(frames)])
        elapsed = self["signal"].GetTable().GetColumnByName("elapsed_s")
        if 0 <= first + item < elapsed.GetNumberOfTuples():
            move_cursor(self, elapsed.GetValue(first + item))
            self._move_m_mode_cursor(elapsed.GetValue(first + item) / elapsed.GetRange()[1])

    def _move_m_mode_cursor(self, share: float) -> None:
        """The cursor is a plane that stands on the strip; the view draws where they meet."""
        if (cursor := self["m_mode_cursor"]) is not None:
            plane, across = vtkPlaneSource(), -share * STRIP_MM[0]
            plane.SetOrigin(across, 0, -1)
            plane.SetPoint1(across, -STRIP_MM[1], -1)
            plane.SetPoint2(across, 0, 1)
            plane.Update()
            cursor.SetAndObservePolyData(plane.GetOutput())
