"""The tab for live gating."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import qt
import slicer

from OrganMotionLib.gui import packages
from OrganMotionLib.gui.labels import in_words
from OrganMotionLib.gui.panel import ResultsPage
from OrganMotionLib.gui.placing import Placer
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.scene import host, markups, sequences
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.overlays import hide_overlays
from OrganMotionLib.scene.views import show_frames, show_volume
from RespiratoryGatingLib import describe, methods
from RespiratoryGatingLib.export import export
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.options import ServerOptions
from RespiratoryGatingLib.scene.live import TICK_S, LiveSession
from RespiratoryGatingLib.scene.live_results import LiveResults
from RespiratoryGatingLib.scene.targets import read_outlines

CONNECTOR = "vtkMRMLIGTLConnectorNode"
REDRAW_S, REBUILD_S = 0.2, 3.0
LAMP = "color: white; font-weight: bold; padding: 6px; background: {}"


class LivePage(ResultsPage):
    options_type, results_type, exporter = ServerOptions, LiveResults, export
    selectors = ("volume", "connector", "targets")

    def build(self) -> None:
        super().build()
        self.logic = RespiratoryGatingLogic()
        self.session: LiveSession | None = None
        self._drawn, self._built, self._built_from = 0.0, 0.0, 0
        self._timer = qt.QTimer()
        self._timer.setTimerType(qt.Qt.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        ui, installed = self.ui, slicer.mrmlScene.IsNodeClassRegistered(CONNECTOR)
        ui.not_installed.visible = not installed
        ui.connector.enabled = ui.host.enabled = ui.port.enabled = ui.connect_client.enabled = installed
        ui.connector.nodeTypes = [CONNECTOR] if installed else ["vtkMRMLNoNode"]
        self._placer, self._placed = Placer(self, "targets", "Fiducial", "Placed targets", lambda: None), 0
        self.on_click(
            accept_position=lambda: self._tell_gate(lambda gate: gate.accept_position()),
            connect_client=self._connect,
            sample_loop=lambda: self.start(lambda: self.logic.sample_job("loop"), self._play),
            confirm=lambda: self._tell_gate(lambda gate: gate.confirm()),
            turn_over=lambda: self._tell_gate(lambda gate: gate.turn_over()),
        )
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._stop)

    def cleanup(self) -> None:
        self._stop()
        super().cleanup()

    def apply(self) -> None:
        if self.session:
            self._stop()
        else:
            self._start()

    def why_not_ready(self) -> str:
        is_ready = self.session or self.binder.chosen("volume")
        return "" if is_ready else _("Choose the image, connect to a scanner, or load the sample.")

    def show_state(self) -> None:
        super().show_state()
        ui, session = self.ui, self.session
        if session and self.binder.chosen("volume") is not session.volume:
            self._stop()
            return
        ui.apply.text = _("Stop") if session else _("Start")
        ui.input_box.enabled = session is None and not self.runner.busy
        ui.results_box.enabled = session is None  # another run would bring its own image and window
        ui.running_box.visible = session is not None
        options = self.binder.options()
        ui.amplitude_from.enabled = ui.amplitude_to.enabled = options.gate_by == "amplitude" and not options.boundary
        ui.phase_from.enabled = ui.phase_to.enabled = options.gate_by == "phase" and not options.boundary
        ui.gate_by.enabled, ui.boundary_at.enabled = not options.boundary, bool(options.boundary)
        self._placer.show_state(has_image=session is not None)
        self._show_connection()
        if session:
            session.gate.options = options
            self._hand_over_targets(session)

    def input_selectors(self) -> list[str]:
        return ["volume", "connector"]

    def _hand_over_targets(self, session: LiveSession) -> None:
        """A click holds for the frame on show, so only new points are taken, and the list itself is hidden."""
        node = self.binder.chosen("targets")
        points = markups.world_points(node) if node else np.zeros((0, 3))
        if len(points) < self._placed:
            session.gate.targets.keep_first(len(points))
        elif node and len(points) > self._placed and (pose := session.gate.poses.pose) is not None:
            session.add_targets(list(read_outlines([node], pose).values())[self._placed :])
            node.SetDisplayVisibility(False)
        self._placed = len(points)

    def _show_connection(self) -> None:
        connector = self.binder.chosen("connector")
        if connector and not self.hasObserver(connector, connector.ConnectedEvent, self._connection_changed):
            self.removeObservers(self._connection_changed)
            for event in ("Connected", "Disconnected", "Activated", "Deactivated"):
                self.addObserver(connector, getattr(connector, f"{event}Event"), self._connection_changed)
        states = {connector.StateConnected: _("Connected"), connector.StateOff: _("Off")} if connector else {}
        self.ui.connection.text = (
            states.get(connector.GetState(), _("Waiting for the other side")) if connector else _("None")
        )

    def _connection_changed(self, *_event: Any) -> None:
        self._show_connection()

    def refresh(self, *event: Any) -> None:
        super().refresh(*event)
        if self.session:  # Stop is always at hand, and the volume's rebuilding is no job to watch
            self.ui.apply.enabled = True
            self.ui.progress.visible = self.ui.cancel.visible = False

    def _connect(self) -> None:
        with self.telling_problems():
            options, connector = self.binder.options(), self.binder.chosen("connector")
            if connector is None:
                connector = host.add_node(CONNECTOR, "Ultrasound connector")
                connector.SetTypeClient(options.host, options.port)
                self.binder.choose("connector", [connector])
            self.removeObservers(self._take_first_image)
            self.addObserver(connector, connector.DeviceModifiedEvent, self._take_first_image)
            if connector.GetState() == connector.StateOff:
                if connector.GetType() != connector.TypeServer:
                    connector.SetTypeClient(options.host, options.port)
                connector.Start()

    def _take_first_image(self, connector: Node, *_event: Any) -> None:
        incoming = map(connector.GetIncomingMRMLNode, range(connector.GetNumberOfIncomingMRMLNodes()))
        if volumes := [node for node in incoming if node and node.IsA("vtkMRMLVolumeNode")]:
            self.removeObservers(self._take_first_image)
            if self.binder.chosen("volume") not in volumes:
                self.binder.choose("volume", volumes[:1])

    def _play(self, frames: Node) -> None:
        self.binder.choose("connector", [])  # a phantom's gate must reach no device
        self.binder.choose("volume", [sequences.proxy_of(frames)])
        sequences.browser_of(frames).SetPlaybackActive(True)
        hide_overlays()
        show_frames(sequences.proxy_of(frames))

    def _start(self) -> None:
        with self.telling_problems():
            packages.ensure(packages.FOR_JOBS)
            self.binder.choose("targets", [])  # they were placed on earlier frames
            self.session = session = self.logic.watch(self.binder.chosen("volume"), self.binder.options())
            self._built_from = self._placed = 0
            if connector := self.binder.chosen("connector"):
                session.send_over(connector)
            self.show_run(None)
            hide_overlays()
            show_frames(session.volume, session.plot())
            self._timer.start(round(1000 * TICK_S))

    def _stop(self, *_event: Any) -> None:
        if session := self.session:
            self._timer.stop()
            self.session = None
            session.stop()
            if session.frames and not slicer.mrmlScene.IsClosing():
                self.show_run(session.write_results().node)
                if session.collector.added > self._built_from:
                    self._rebuild(session)
            self.refresh()

    def _tell_gate(self, action: Callable[[methods.live.Gate], None]) -> None:
        if self.session:
            action(self.session.gate)

    def _tick(self) -> None:
        if (session := self.session) is None:
            return
        session.tick()
        reading, ui, now = session.gate.reading, self.ui, time.monotonic()
        if ui.lamp.text != (text := _("OPEN") if reading.open else _("CLOSED")):
            ui.lamp.text, ui.lamp.styleSheet = text, LAMP.format("#2e8b46" if reading.open else "#b3261e")
        if now - self._drawn > REDRAW_S:
            self._drawn = now
            session.plot()
            session.draw()
            facts = describe.live_facts(session.figures())
            if self.binder.chosen("connector"):
                facts = {"Connection": ui.connection.text} | facts
            ui.accept_position.enabled = session.gate.awaits_acceptance
            ui.now.text = (
                (reading.fault or (_("Breath held") if reading.held else _("Gating"))) + "\n" + in_words(facts)
            )
            ui.confirm.enabled = session.gate.has_learned and not session.gate.confirmed
            ui.turn_over.enabled = session.gate.has_learned and session.gate.options.inhale_towards == "auto"
        if now - self._built > REBUILD_S and session.collector.added > self._built_from:
            self._rebuild(session)

    def _rebuild(self, session: LiveSession) -> None:
        def show(volume: Node) -> None:
            self.show_run(session.results.node if session.results else None)
            show_volume("Green", volume, 1)
            show_volume("Yellow", volume, 2)

        if session.collector.spans_a_volume and not self.runner.busy:
            self._built, self._built_from = time.monotonic(), session.collector.added
            self.start(session.volume_job, show)
