"""Live gating on a volume node, with the gate and the signal as nodes."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Job
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.scene import folders, host
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Shown
from OrganMotionLib.scene.signal import BLUE, ORANGE
from OrganMotionLib.scene.tables import set_chart, set_columns, set_series
from OrganMotionLib.scene.volumes import matrix_from, set_voxels, to_vtk, voxels
from RespiratoryGatingLib import methods
from RespiratoryGatingLib.figures import LiveFigures
from RespiratoryGatingLib.options import LiveOptions
from RespiratoryGatingLib.scene.live_results import LiveResults
from RespiratoryGatingLib.scene.recordings import as_frame

TIMESTAMP = "OpenIGTLink.Timestamp"
TICK_S = 0.04
SHOWN_S = 20.0
ASCII = 3  # OpenIGTLink sends a text node's encoding as an IANA code
STOPPED = "Stopped"


def _named(class_name: str, name: str) -> Node:
    """Receivers know these nodes by name, so each session uses the same ones."""
    found = (node for node in host.nodes_of(class_name) if node.GetName() == name)
    if (node := next(found, None)) is None:
        node = host.scene().AddNewNodeByClass(class_name, name)
        folders.put([node], folders.shared_folder("Live signals"))
    return node


class LiveSession:
    """Call `tick` every `TICK_S`: it closes the gate on a stall, and repeats it so that receivers never go without.

    Each of `listeners` gets every reading, once `gate_node` and `signal_node` hold it.
    """

    def __init__(self, volume: Node, options: LiveOptions, inhale: methods.live.gate.Inhale | None) -> None:
        self.volume, self.gate, self.collector = volume, methods.live.Gate(options, inhale), methods.live.Collector()
        self.listeners: list[Callable[[methods.live.Reading], object]] = []
        self._connectors: list[Node] = []
        self.clock: Callable[[], float] = time.monotonic
        self.gate_node, self.signal_node = (
            _named("vtkMRMLTextNode", "Gate"),
            _named("vtkMRMLLinearTransformNode", "Breathing"),
        )
        self.gate_node.SetEncoding(ASCII)
        for node in (self.gate_node, self.signal_node):
            node.SetSaveWithScene(False)  # no scene may open with the gate open
        self.results: LiveResults | None = None  # each session has a run of its own
        self._built: Volume | None = None
        self.frames, self.running, self._work, self._sent = 0, True, 0.0, -np.inf
        self._recent: deque[tuple[float, float, bool]] = deque(maxlen=4000)
        self._observer = volume.AddObserver(volume.ImageDataModifiedEvent, self._on_frame)
        self._publish(self.gate.reading)

    def feed(self, image: np.ndarray, ijk_to_ras: np.ndarray, stamp: float | None = None, skipped: int = 0) -> None:
        """For a script that has the frames itself. `image` is [k, j, i] or [k, j, i, channel]."""
        self.gate.clock.skip(skipped)
        self.volume.SetAttribute(TIMESTAMP, f"{stamp:.6f}" if stamp else "")
        single = image[..., 0] if image.ndim == 4 and image.shape[3] < 3 else image
        values = single.astype(single.dtype.newbyteorder("="), copy=False)
        if values.ndim == 4:
            values = methods.frames.grey(values.reshape(-1, *values.shape[2:])).reshape(values.shape[:3])
        set_voxels(self.volume, values, ijk_to_ras.astype(float))

    def send_over(self, connector: Node) -> None:
        """Through OpenIGTLinkIF, which sends a node when it changes; the gate must go out unchanged too."""
        for node in (self.gate_node, self.signal_node):
            connector.RegisterOutgoingMRMLNode(node)
        self._connectors.append(connector)

    def tick(self) -> None:
        if self.running and self.clock() - self._sent >= TICK_S / 2:
            self._publish(self.gate.check(self.clock()))

    def stop(self) -> None:
        if self.running:
            self.running = False
            self.volume.RemoveObserver(self._observer)
            self._publish(self.gate.hold(STOPPED))
            for connector, node in product(self._connectors, (self.gate_node, self.signal_node)):
                connector.UnregisterOutgoingMRMLNode(node)  # or the next session, on whatever image, would reach it

    def figures(self) -> LiveFigures:
        times, _, is_open = self._trace()
        return LiveFigures(
            frames=self.frames,
            dropped_frames=self.gate.clock.dropped,
            fps=float((len(times) - 1) / np.ptp(times)) if len(times) > 1 else 0.0,
            duty_cycle=float(is_open.mean()) if len(times) else 0.0,
            delay_s=self.gate.clock.delay + self._work,
        )

    def write_results(self) -> LiveResults:
        """The figures so far, and the volume last built. A run that the user has renamed or kept stays as it is."""
        inputs, options = {"volume": [self.volume]}, self.gate.options
        into = Shown(self.results.node if self.results else None, inputs, {})
        self.results = LiveResults.written(into, inputs, self.figures(), self._built, options)
        return self.results

    def plot(self) -> Node:
        """Brings the scrolling chart up to date, and returns it."""
        times, amplitude, is_open = self._trace() if len(self._recent) > 1 else np.zeros((3, 2))
        table, chart = _named("vtkMRMLTableNode", "Live trace"), _named("vtkMRMLPlotChartNode", "Live chart")
        set_columns(
            table, {"seconds": times - self.gate.clock.time, "amplitude": amplitude, "gate": 0.1 * is_open - 0.3}
        )
        if not chart.GetNumberOfPlotSeriesNodes():
            series = [_named("vtkMRMLPlotSeriesNode", name) for name in ("Live breathing", "Gate open")]
            set_series(series[0], table, "seconds", "amplitude", BLUE)
            set_series(series[1], table, "seconds", "gate", ORANGE)
            set_chart(chart, series, "Time (s)", "Amplitude")
            chart.SetXAxisRangeAuto(False)
            chart.SetYAxisRangeAuto(False)
            chart.SetXAxisRange(-SHOWN_S, 0)
            chart.SetYAxisRange(-0.4, 1.6)
        return chart

    def volume_job(self) -> Job[Node]:
        """The volume of the frames that the gate has let through so far."""
        if not self.collector.spans_a_volume:
            raise InputError("No sweep has come through the gate yet. It needs a tracked probe that moves.")
        snapshot = self.collector.snapshot()

        def write(volumes: methods.volumes.Volumes) -> Node:
            self._built = volumes.ungated
            return self.write_results()["volume"]

        return Job(lambda progress: self.collector.volume(snapshot, progress), write)

    def _trace(self) -> np.ndarray:
        recent = np.reshape(np.array(self._recent), (-1, 3))
        return recent[recent[:, 0] > self.gate.clock.time - SHOWN_S].T

    def _on_frame(self, *_event: Any) -> None:
        arrival = self.clock()
        try:
            reading = self._measure(arrival)
        except InputError as error:
            reading = self.gate.hold(str(error))
        except Exception:  # whatever it was, the gate must close
            if self.gate.reading.fault != (fault := "An error; see the log"):
                logging.exception("Live gating failed")
            reading = self.gate.hold(fault)
        self._work += 0.1 * (self.clock() - arrival - self._work)
        self._publish(reading)

    def _measure(self, arrival: float) -> methods.live.Reading:
        if (values := voxels(self.volume)) is None:
            raise InputError("The volume holds no image.")
        frame, columns = as_frame(values)
        pose, stamp = self._pose(), self.volume.GetAttribute(TIMESTAMP)
        if pose is not None:
            pose = pose[:, columns]
        reading = self.gate.update(frame, arrival, float(stamp) if stamp else None, pose)
        if self.gate.repeated:
            return reading
        self.frames += 1
        self._recent.append((reading.time, reading.amplitude, reading.open))
        if self.gate.options.build_volume and pose is not None and self.gate.frame_is_in_window:
            self.collector.add(frame, pose)
        return reading

    def _pose(self) -> np.ndarray | None:
        """None while the tracker has lost sight."""
        pose, parent = matrix_from(self.volume.GetIJKToRASMatrix), self.volume.GetParentTransformNode()
        while parent:
            if not parent.IsLinear() or parent.GetAttribute("TransformStatus") not in (None, "", "OK"):
                return None
            pose, parent = matrix_from(parent.GetMatrixTransformToParent) @ pose, parent.GetParentTransformNode()
        return pose if np.isfinite(pose).all() else None

    def _publish(self, reading: methods.live.Reading) -> None:
        self.signal_node.SetMatrixTransformToParent(to_vtk(reading.as_transform()))
        self.gate_node.SetText("OPEN" if reading.open else "CLOSED")
        self._sent = self.clock()
        for connector, node in product(self._connectors, (self.signal_node, self.gate_node)):
            connector.PushNode(node)
        for listener in self.listeners:
            listener(reading)
