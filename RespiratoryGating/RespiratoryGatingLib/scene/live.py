"""Live gating on a volume node, with the gate and the signal as nodes."""

from __future__ import annotations

import logging
import re
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Job
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.scene import host
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Shown
from OrganMotionLib.scene.volumes import matrix_from, set_voxels, to_vtk, voxels
from RespiratoryGatingLib import methods
from RespiratoryGatingLib.figures import NOTABLE_LEVEL_MM, LiveFigures
from RespiratoryGatingLib.options import LiveOptions
from RespiratoryGatingLib.scene import live_views
from RespiratoryGatingLib.scene.live_results import LiveResults
from RespiratoryGatingLib.scene.live_views import SHOWN_S, named
from RespiratoryGatingLib.scene.recordings import as_frame
from RespiratoryGatingLib.scene.targets import Target, read_outlines

METADATA = "OpenIGTLink."
TIMESTAMP = METADATA + "Timestamp"
# PLUS tells of all its tools. These are the ones that place the image.
POSE_STATUS = re.compile(
    r"OpenIGTLink\.(Image|Probe|Transducer|Reference|Tracker)\w*To(?!Stylus|Needle)\w+TransformStatus"
)
TICK_S = 0.04
ASCII = 3  # OpenIGTLink sends a text node's encoding as an IANA code
STOPPED = "Stopped"


class LiveSession:
    """Call `tick` every `TICK_S`: it closes the gate on a stall, and repeats it so that receivers never go without.

    Each of `listeners` gets every reading, once `gate_node` and the transforms hold it.
    """

    def __init__(
        self,
        volume: Node,
        options: LiveOptions,
        inhale: methods.live.orientation.Inhale | None,
        targets: Sequence[Target] = (),
    ) -> None:
        self.volume, self.gate, self.collector = volume, methods.live.Gate(options, inhale), methods.live.Collector()
        self.listeners: list[Callable[[methods.live.Reading], object]] = []
        self._connectors: list[Node] = []
        self.clock: Callable[[], float] = time.monotonic
        self.gate_node = named("vtkMRMLTextNode", "Gate")
        self.gate_node.SetEncoding(ASCII)
        self.gate_node.SetSaveWithScene(False)  # no scene may open with the gate open
        self._transforms: dict[str, Node] = {}
        self.signal_node = self._transform("Breathing")
        self.log, self._waiting = methods.live.Log(), list(targets)
        read_outlines(targets, np.eye(4))  # to refuse a bad one at once
        self.refusal = ""  # why a frame was last of no use
        self.results: LiveResults | None = None  # each session has a run of its own
        self._built: Volume | None = None
        self._unseen_mm = 0.0  # the change of level that the built volume may hide
        self.frames, self.running, self._work, self._sent = 0, True, 0.0, -np.inf
        self._recent: deque[tuple[float, ...]] = deque(maxlen=4000)
        self._observer = volume.AddObserver(volume.ImageDataModifiedEvent, self._on_frame)
        self._publish(self.gate.reading)

    def feed(
        self,
        image: np.ndarray,
        ijk_to_ras: np.ndarray,
        stamp: float | None = None,
        skipped: int = 0,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        """For a script that has the frames itself. `image` is [k, j, i] or [k, j, i, channel]."""
        if metadata is not None:
            for name in filter(POSE_STATUS.fullmatch, self.volume.GetAttributeNames()):
                self.volume.RemoveAttribute(name)
            for key, value in metadata.items():
                if key.endswith("Status"):
                    self.volume.SetAttribute(METADATA + key, str(value))
        self.gate.clock.skip(skipped)
        self.volume.SetAttribute(TIMESTAMP, f"{stamp:.6f}" if stamp else "")
        single = image[..., 0] if image.ndim == 4 and image.shape[3] < 3 else image
        values = single.astype(single.dtype.newbyteorder("="), copy=False)
        if values.ndim == 4:
            values = methods.frames.grey(values.reshape(-1, *values.shape[2:])).reshape(values.shape[:3])
        set_voxels(self.volume, values, ijk_to_ras.astype(float))

    def refuse(self, error: InputError) -> None:
        """Closes the gate on a frame that is of no use."""
        self.refusal = str(error)
        self._publish(self.gate.hold(self.refusal))

    def add_targets(self, targets: Sequence[Target]) -> None:
        """They are taken from the next frame."""
        self._waiting += targets

    def send_over(self, connector: Node) -> None:
        """Through OpenIGTLinkIF, which sends a node when it changes; the gate must go out unchanged too."""
        for node in (self.gate_node, *self._transforms.values()):
            connector.RegisterOutgoingMRMLNode(node)
        self._connectors.append(connector)

    def tick(self) -> None:
        if self.running and self.clock() - self._sent >= TICK_S / 2:
            self._publish(self.gate.check(self.clock()))

    def stop(self) -> None:
        if self.running:
            self.running = False
            self.volume.RemoveObserver(self._observer)
            self._publish(replace(self.gate.hold(STOPPED), targets=(), cardiac_phase=np.nan))
            self._draw(np.zeros((0, 3)), np.zeros((0, 3)))
            for connector, node in product(self._connectors, (self.gate_node, *self._transforms.values())):
                connector.UnregisterOutgoingMRMLNode(node)  # or the next session, on whatever image, would reach it

    def figures(self) -> LiveFigures:
        times, *_, is_open = self._trace()
        return LiveFigures(
            frames=self.frames,
            dropped_frames=self.gate.clock.dropped,
            fps=float((len(times) - 1) / np.ptp(times)) if len(times) > 1 else 0.0,
            duty_cycle=float(is_open.mean()) if len(times) else 0.0,
            delay_s=self.gate.clock.delay + self._work,
            inhale_direction=self.gate.inhale_direction,
            inhale_is_assumed=self.gate.inhale_is_assumed,
            breaths_per_minute=self.gate.breaths_per_minute,
            beats_per_minute=self.gate.beats_per_minute,
            volume_is_joined=self._unseen_mm <= NOTABLE_LEVEL_MM,
        )

    def write_results(self) -> LiveResults:
        """The figures so far, the volume last built, and once stopped the log.

        A run that the user has renamed or kept stays as it is.
        """
        inputs, options = {"volume": [self.volume]}, self.gate.options
        into = Shown(self.results.node if self.results else None, inputs, {})
        self.results = LiveResults.written(
            into, inputs, self.figures(), self._built, options, None if self.running else self.log.columns()
        )
        return self.results

    def plot(self) -> Node:
        """Brings the scrolling chart up to date, and returns it."""
        times, *columns = self._trace() if len(self._recent) > 1 else np.zeros((5, 2))
        trace = dict(zip(("amplitude", "phase", "distance", "open"), columns, strict=True))
        return live_views.plot(times - self.gate.clock.time, trace, self.gate.options)

    def draw(self) -> None:
        """Brings the targets' markers and the boundary up to date."""
        gate, pose = self.gate, self.gate.poses.pose
        if pose is None or (to_mm := gate.to_mm()) is None:
            to_mm = pose = np.eye(4) if pose is None else pose
        pixels = np.reshape([each.pixel for each in gate.reading.targets if np.isfinite(each.pixel[0])], (-1, 2))
        ring = np.zeros((0, 2))
        if (centre := gate.boundary_centre) is not None and gate.options.boundary:
            turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
            circle = gate.options.boundary * np.column_stack([np.cos(turn), np.sin(turn)])
            ring = np.linalg.pinv(to_mm[:3, :2]) @ (centre - to_mm[:3, 3]) + circle / np.linalg.norm(
                to_mm[:3, :2], axis=0
            )
        self._draw(*(each @ pose[:3, :2].T + pose[:3, 3] for each in (pixels, ring)))

    def _draw(self, targets: np.ndarray, boundary: np.ndarray) -> None:
        if not host.scene().IsClosing():
            live_views.draw("Fiducial", "Live targets", targets)
            live_views.draw("ClosedCurve", "Live boundary", boundary)

    def volume_job(self) -> Job[Node]:
        """The volume of the frames so far, as the tissue lies inside the window."""
        if not self.collector.spans_a_volume:
            raise InputError(_("No sweep has come through the gate yet. It needs a tracked probe that moves."))
        snapshot = self.collector.snapshot()

        def write(volumes: methods.sweep.volumes.Volumes) -> Node:
            self._built = volumes.gated[0]
            self._unseen_mm = volumes.levels.unseen_mm if volumes.levels else np.inf
            return self.write_results()["volume"]

        return Job(lambda progress: self.collector.volume(snapshot, progress), write)

    def _trace(self) -> np.ndarray:
        recent = np.reshape(np.array(self._recent), (-1, 5))
        return recent[recent[:, 0] > self.gate.clock.time - SHOWN_S].T

    def _on_frame(self, *_event: Any) -> None:
        arrival = self.clock()
        try:
            reading = self._measure(arrival)
        except InputError as error:
            self.refusal = str(error)
            reading = self.gate.hold(self.refusal)
        except Exception:  # whatever it was, the gate must close
            if self.gate.reading.fault != (fault := _("An error; see the log")):
                logging.exception("Live gating failed")
            reading = self.gate.hold(fault)
        self.log.add(reading, self.gate.measured)
        self._work += 0.1 * (self.clock() - arrival - self._work)
        self._publish(reading)

    def _measure(self, arrival: float) -> methods.live.Reading:
        if (values := voxels(self.volume)) is None:
            raise InputError(_("The volume holds no image."))
        frame, columns = as_frame(values)
        pose, stamp, gate = self._pose(), self.volume.GetAttribute(TIMESTAMP), self.gate
        if self.volume.GetAttribute(METADATA + "ImageStatus") not in (None, "", "OK"):
            raise InputError(_("The sender marks the image as invalid. Check the scanner."))
        if pose is not None:
            pose = pose[:, columns]
        if self._waiting:
            waiting, self._waiting = self._waiting, []
            for outline in read_outlines(waiting, np.eye(4) if pose is None else pose).values():
                gate.targets.add(outline)
        reading = gate.update(frame, arrival, float(stamp) if stamp else None, pose, pose_is_lost=pose is None)
        if gate.repeated:
            return reading
        self.frames += 1
        centre = gate.boundary_centre
        distance = np.nan if centre is None or not reading.targets else np.linalg.norm(reading.targets[0].ras - centre)
        self._recent.append((reading.time, reading.amplitude, reading.phase, float(distance), reading.open))
        if gate.poses.frozen_since is not None:
            self.collector.forget_since(gate.poses.frozen_since)
        if gate.options.build_volume and pose is not None and not reading.fault:
            self.collector.sort_by(gate.options.window, gate.inhale_vector)
            self.collector.add(frame, pose, reading.time, reading.amplitude, gate.frame_is_in_window)
        return reading

    def _pose(self) -> np.ndarray | None:
        """None while the tracker has lost sight. PLUS goes on sending images then, with the identity in the chain."""
        statuses = map(self.volume.GetAttribute, filter(POSE_STATUS.fullmatch, self.volume.GetAttributeNames()))
        if set(statuses) - {"", "OK"}:
            return None
        pose, parent = matrix_from(self.volume.GetIJKToRASMatrix), self.volume.GetParentTransformNode()
        while parent:
            if not parent.IsLinear() or parent.GetAttribute("TransformStatus") not in (None, "", "OK"):
                return None
            pose, parent = matrix_from(parent.GetMatrixTransformToParent) @ pose, parent.GetParentTransformNode()
        return pose if np.isfinite(pose).all() else None

    def _transform(self, name: str) -> Node:
        if name not in self._transforms:
            self._transforms[name] = node = named("vtkMRMLLinearTransformNode", name)
            node.SetSaveWithScene(False)
            for connector in self._connectors:
                connector.RegisterOutgoingMRMLNode(node)
        return self._transforms[name]

    def _publish(self, reading: methods.live.Reading) -> None:
        transforms = reading.transforms()
        for name, matrix in transforms.items():
            self._transform(name).SetMatrixTransformToParent(to_vtk(matrix))
        self.gate_node.SetText("OPEN" if reading.open else "CLOSED")
        self._sent = self.clock()
        for connector, node in product(self._connectors, (*map(self._transform, transforms), self.gate_node)):
            connector.PushNode(node)
        for listener in self.listeners:
            listener(reading)
