"""Walks the user through a drawing: the long axis, the scheme's three sections, then suggested ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import qt

from FetalVolumePDMLib import methods
from FetalVolumePDMLib.figures import Goal
from FetalVolumePDMLib.scene import drawing, images, inputs
from OrganMotionLib.errors import InputError
from OrganMotionLib.gui import labels
from OrganMotionLib.gui.placing import interaction, is_placing, start_placing, undo_point
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.scene import markups, views
from OrganMotionLib.scene.host import Node

OUTLINE = _("{what}: outline it in the {view} view. Right-click ends the curve.")
NO_POINTS = np.empty((0, 3))


class Guide:
    def __init__(self, panel: Any) -> None:
        self._panel = panel
        self._binder = panel.binder
        self._instruction = ""
        self._asks_for_middle = False
        self._listed: tuple[list[Node], list[Node]] = ([], [])
        panel.on_click(
            mark_axis=lambda: self._attempt(self._mark_axis),
            draw_next=lambda: self._attempt(self._next),
            draw_here=lambda: self._attempt(self._here),
            redo_section=lambda: self._attempt(self._redo),
            undo_point=self._undo,
        )
        panel.addObserver(interaction(), interaction().InteractionModeChangedEvent, self._mode_changed)

    def show_state(self) -> None:
        ui = self._panel.ui
        ui.guide.text = self._advice()
        ui.undo_point.enabled = self._last_drawn() is not None
        curves = [node for node in self._binder.nodes("contours") if node.IsA(inputs.CURVE) and inputs.is_drawn(node)]
        flagged = [node for node in curves if drawing.is_flagged(node)]
        likeliest = [node.GetID() for node in flagged[:1] or curves[-1:]]
        chosen = ui.redone.currentData if (curves, flagged) == self._listed else next(iter(likeliest), "")
        self._listed = (curves, flagged)
        labels.fill(ui.redone, {node.GetID(): node.GetName() for node in curves}, chosen or "")
        ui.redo_section.enabled = ui.redone.enabled = bool(curves)

    def _advice(self) -> str:
        if is_placing() and self._instruction:
            return self._instruction
        if goal := self._goal():
            reached = _("The interval is ±{percent:.1f}%").format(percent=goal.reached_percent)
            if goal.is_met:
                return _("{reached}, as narrow as you asked. Drag a point to refit.").format(reached=reached)
            if goal.is_within_reach:
                return _("{reached}, and you asked for ±{wanted_percent:g}%. Click Next section.").format(
                    reached=reached, wanted_percent=goal.wanted_percent
                )
            return _(
                "{reached}. No sections take it below ±{least_percent:.1f}%: the rest is the reader's error."
            ).format(reached=reached, least_percent=goal.least_percent)
        if self._panel.results:
            return _("Drag a point to refit. Next section shows where one more would help most.")
        if len(self._ends()) == 2:
            return _("Click Next section for each of the three sections, then Apply.")
        return _("Mark the long axis, and the sections are placed for you. On tracked frames, use Here.")

    def _is_fitted(self) -> bool:
        results = self._panel.results
        return bool(results) and not self._panel.is_stale and results.options.get("within") == self._options().within

    def _goal(self) -> Goal | None:
        return self._panel.results.figures.goal if self._options().within and self._is_fitted() else None

    def _options(self) -> Any:
        return self._binder.options()

    def _ends(self) -> np.ndarray:
        line = self._binder.chosen("long_axis")
        return markups.world_points(line) if line else NO_POINTS

    def _last_drawn(self) -> Node | None:
        nodes = [node for role in ("long_axis", "middle", "contours") for node in self._binder.nodes(role)]
        lines = [node for node in nodes if node.IsA("vtkMRMLMarkupsNode")]
        return lines[-1] if lines else None

    def _undo(self) -> None:
        if node := self._last_drawn():
            undo_point(node)

    def _attempt(self, action: Callable[[], None]) -> None:
        self._asks_for_middle = False
        with self._panel.telling_problems():
            interaction().SwitchToViewTransformMode()
            action()

    def _mode_changed(self, *_event: Any) -> None:
        if self._asks_for_middle and not is_placing():
            self._asks_for_middle = False
            qt.QTimer.singleShot(0, lambda: self._attempt(self._mark_middle))  # once the click has been handled
        self._panel.refresh()

    def _place(self, node: Node, instruction: str) -> None:
        self._instruction = instruction
        if not self._binder.chosen("image"):  # so that the run is shown on what it was drawn on
            self._binder.choose("image", [views.volume_in(drawing.VIEWS[0])])
        start_placing(node)

    def _emptied(self, role: str, add: Callable[[np.ndarray], Node]) -> Node:
        if (node := self._binder.chosen(role)) is None:
            self._panel.file_drawn(node := add(NO_POINTS))
        node.RemoveAllControlPoints()
        self._binder.choose(role, [node])
        return node

    def _mark_axis(self) -> None:
        self._panel.put_aside("middle")
        line = self._emptied("long_axis", drawing.add_long_axis)
        self._place(
            line, _("Click one end of the {organ}, then the other, in any views.").format(organ=self._panel.organ)
        )
        self._asks_for_middle = self._options().scheme == "rotational"

    def _mark_middle(self) -> None:
        if len(ends := self._ends()) == 2 and (length := float(np.linalg.norm(ends[1] - ends[0]))):
            drawing.show_plane(drawing.VIEWS[0], methods.protocol.Plane(ends.mean(0), ends[1] - ends[0]), length)
            point = self._emptied("middle", drawing.add_middle)
            self._place(
                point,
                _("The red view cuts the {organ} halfway. Click the middle of it there.").format(
                    organ=self._panel.organ
                ),
            )

    def _next(self) -> None:
        panel = self._panel
        chosen = self._binder.chosen
        contours = self._binder.nodes("contours")
        if panel.results and (lost := panel.logic.lost_section(panel.results, contours)):
            number, plane = lost
            self._outline(
                plane,
                panel.results.figures.length_mm,
                number,
                _("Section {number}, which is missing").format(number=number + 1),
            )
        elif step := panel.logic.next_step(chosen("long_axis"), contours, self._options().scheme, chosen("middle")):
            what = _("Section {number} of 3, {direction} the {organ}").format(
                number=step.number + 1, direction="across" if step.is_across else "along", organ=panel.organ
            )
            self._outline(step.plane, chosen("long_axis").GetLineLengthWorld(), step.number, what)
        elif self._is_fitted():
            self._suggest()
        else:
            qt.QTimer.singleShot(0, lambda: panel.start(panel.job, self._fitted))

    def _fitted(self, results: Any) -> None:
        self._panel.refitted(results)
        self._suggest()

    def _suggest(self) -> None:
        results = self._panel.results
        if (goal := results.figures.goal) and goal.is_met:
            return
        plane = results.plane(results.figures.next_section)
        self._outline(plane, results.figures.length_mm, 0, _("The section that narrows the interval most"))

    def _redo(self) -> None:
        """All loops of the chosen contour's section are put aside, since an earlier run may have used them."""
        contours = self._binder.nodes("contours")
        curve = next(node for node in contours if node.GetID() == self._panel.ui.redone.currentData)
        try:
            found = self._panel.logic.sections_of(contours)
        except InputError:  # a contour that makes no section has no plane to go back to
            self._drop([curve])
            self._next()
            return
        number, (section, nodes) = next(each for each in enumerate(found) if curve in each[1][1])
        self._drop([node for node in nodes if node.IsA(inputs.CURVE)])
        length = methods.sections.span([loop for each, _ in found for loop in each.loops])
        self._outline(methods.protocol.Plane(section.origin, section.normal), length, number, "The same section again")

    def _drop(self, curves: Sequence[Node]) -> None:
        for curve in curves:
            curve.SetDisplayVisibility(False)
        self._binder.choose("contours", [node for node in self._binder.nodes("contours") if node not in curves])

    def _outline(self, plane: methods.protocol.Plane, length: float, number: int, what: str) -> None:
        view = drawing.VIEWS[number if number < len(drawing.VIEWS) else 0]
        if not self._panel.results:
            views.use_3d_layout()
        drawing.show_plane(view, plane, length)
        self._new_contour(OUTLINE.format(what=what, view=view.lower()))

    def _here(self) -> None:
        if (image := self._binder.chosen("image")) and images.is_frame(image):
            views.show_volume(drawing.VIEWS[0], image)
        self._new_contour(
            _("Outline the {organ} in one slice view. Right-click ends the curve.").format(organ=self._panel.organ)
        )

    def _new_contour(self, instruction: str) -> None:
        contours = self._binder.nodes("contours")
        curve = next((node for node in contours if not inputs.is_drawn(node)), None)
        if curve is None:
            taken = {node.GetName() for node in contours}
            names = (f"Contour {number}" for number in range(1, len(contours) + 2))
            curve = drawing.add_contour(NO_POINTS, next(name for name in names if name not in taken))
            self._panel.file_drawn(curve)
            self._binder.choose("contours", [*contours, curve])
        self._place(curve, instruction)
