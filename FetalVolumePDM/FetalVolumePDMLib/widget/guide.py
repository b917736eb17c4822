"""Walks the user through the protocol: the long axis, two sections across it, one along it, then suggested ones."""

from __future__ import annotations

from typing import Any

import numpy as np
from slicer.i18n import tr as _

from FetalVolumePDMLib.scene import drawing, inputs
from OrganMotionLib.errors import InputError
from OrganMotionLib.gui.placing import interaction, is_placing, start_placing, undo_point
from OrganMotionLib.scene import views
from OrganMotionLib.scene.host import Node

STEPS = (
    "Section 1 of 3, across the liver: outline it in the red view. Right-click ends the curve.",
    "Section 2 of 3, across the liver: outline it in the green view. Right-click ends the curve.",
    "Section 3 of 3, along the liver: outline it in the yellow view. Right-click ends the curve.",
    "The section that narrows the interval most: outline it in the red view. Right-click ends the curve.",
)
NO_POINTS = np.empty((0, 3))


class Guide:
    def __init__(self, panel: Any) -> None:
        self._panel, self._binder, self._instruction = panel, panel.binder, ""
        panel.on_click(
            mark_axis=lambda: self._attempt(self._mark_axis),
            draw_next=lambda: self._attempt(self._next),
            draw_here=lambda: self._attempt(self._here),
            undo_point=self._undo,
        )
        panel.addObserver(interaction(), interaction().InteractionModeChangedEvent, panel.refresh)

    def show_state(self) -> None:
        if is_placing() and self._instruction:
            text = self._instruction
        elif self._panel.results:
            text = "Drag a point to refit. Next section shows where one more would help most."
        elif (line := self._binder.chosen("long_axis")) and line.GetNumberOfDefinedControlPoints() == 2:
            text = "Click Next section for each of the three sections, then Apply."
        else:
            text = "Mark the long axis, and the sections are placed for you. On tracked frames, use Here."
        self._panel.ui.guide.text = _(text)
        self._panel.ui.undo_point.enabled = self._last_drawn() is not None

    def _last_drawn(self) -> Node | None:
        nodes = self._binder.nodes("long_axis") + self._binder.nodes("contours")
        lines = [node for node in nodes if node.IsA("vtkMRMLMarkupsNode")]
        return lines[-1] if lines else None

    def _undo(self) -> None:
        if node := self._last_drawn():
            undo_point(node)

    def _attempt(self, action: Any) -> None:
        with self._panel.telling_problems():
            interaction().SwitchToViewTransformMode()
            action()

    def _place(self, node: Node, instruction: str) -> None:
        self._instruction = instruction
        if not self._binder.chosen("image"):  # so that the run is shown on what it was drawn on
            self._binder.choose("image", [views.volume_in(drawing.VIEWS[0])])
        start_placing(node)

    def _mark_axis(self) -> None:
        if (line := self._binder.chosen("long_axis")) is None:
            self._panel.file_drawn(line := drawing.add_long_axis(NO_POINTS))
        line.RemoveAllControlPoints()
        self._binder.choose("long_axis", [line])
        self._place(line, "Click one end of the liver, then the other, in any views.")

    def _next(self) -> None:
        line, results = self._binder.chosen("long_axis"), self._panel.results
        count, plane = self._panel.logic.protocol_plane(line, self._binder.nodes("contours"))
        if plane:
            views.use_3d_layout()
            drawing.show_plane(drawing.VIEWS[count], plane, line.GetLineLengthWorld())
        elif results and not self._panel.is_stale:
            figures = results.figures
            drawing.show_plane(drawing.VIEWS[0], results.plane(figures.next_section), figures.length_mm)
        else:
            raise InputError("Three sections are drawn. Click Apply; the fit then suggests the next.")
        self._new_contour(STEPS[min(count, 3)])

    def _here(self) -> None:
        if (image := self._binder.chosen("image")) and drawing.is_frame(image):
            views.show_volume(drawing.VIEWS[0], image)
        self._new_contour("Outline the liver in one slice view. Right-click ends the curve.")

    def _new_contour(self, instruction: str) -> None:
        contours = self._binder.nodes("contours")
        curve = next((node for node in contours if not inputs.is_drawn(node)), None)
        if curve is None:
            curve = drawing.add_contour(NO_POINTS, f"Contour {len(contours) + 1}")
            self._panel.file_drawn(curve)
            self._binder.choose("contours", [*contours, curve])
        self._place(curve, instruction)
