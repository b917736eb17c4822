"""MRML nodes in, MRML nodes out. The panel, the command line and scripts all call this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import OrganMotionLib.formats as shared_formats
from OrganMotionLib.errors import blaming, refuse
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Job, Progress
from OrganMotionLib.paths import existing
from OrganMotionLib.scene import inputs, sequences
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Into
from OrganMotionLib.scene.tables import add_table, cells_of
from RespiratoryGatingLib import formats, methods
from RespiratoryGatingLib.options import BreathingOptions, ClipOptions, EchoOptions, LiveOptions, SweepOptions
from RespiratoryGatingLib.scene import recordings
from RespiratoryGatingLib.scene.echo import EchoResults
from RespiratoryGatingLib.scene.live import LiveSession
from RespiratoryGatingLib.scene.results import GatingResults
from RespiratoryGatingLib.scene.targets import Target, nodes_among, read_outlines

Inputs = Node | Sequence[Node]


class RespiratoryGatingLogic:
    """Each `…_job` reads the scene at once and returns the rest as a `Job`; its twin runs that job to the end.

    `frames` is a sequence of 2D frames, its proxy or browser, a volume whose slices are frames, or a list of these.
    Each of `targets` is a point list or a closed curve; or, in pixels, a (column, row) or an outline of them.
    """

    def load(self, path: str | Path, config: str | Path | None = None, name: str = "Recording") -> Node:
        return self.load_job([path], config, name).run()[0]

    def find_breathing(
        self,
        frames: Inputs,
        options: BreathingOptions | None = None,
        trace: Node | None = None,
        into: Into = None,
        progress: Progress = SILENT,
        targets: Sequence[Target] = (),
    ) -> GatingResults:
        return self.breathing_job(frames, options or BreathingOptions(), trace, into, targets).run(progress)

    def build_sweep(
        self,
        frames: Inputs,
        options: SweepOptions | None = None,
        trace: Node | None = None,
        into: Into = None,
        progress: Progress = SILENT,
    ) -> GatingResults:
        return self.sweep_job(frames, options or SweepOptions(), trace, into).run(progress)

    def merge_beats(
        self, frames: Node, options: EchoOptions | None = None, into: Into = None, progress: Progress = SILENT
    ) -> EchoResults:
        return self.echo_job(frames, options or EchoOptions(), into).run(progress)

    def watch(
        self,
        volume: Node,
        options: LiveOptions | None = None,
        inhale: methods.live.orientation.Inhale | None = None,
        targets: Sequence[Target] = (),
    ) -> LiveSession:
        """Gates on each frame that `volume` gets from now on, whoever feeds it. Targets are in the first."""
        return LiveSession(volume, options or LiveOptions(), inhale, targets)

    def load_job(
        self, paths: Sequence[str | Path], config: str | Path | None = None, name: str = "Recording"
    ) -> Job[list[Node]]:
        """Nodes get `name`, not their file's, which may be the patient's."""
        files, settings = [existing(path) for path in paths], existing(config) if config else None
        names = [name] if len(files) == 1 else [f"{name} {number + 1}" for number in range(len(files))]

        def compute(progress: Progress) -> list[methods.recording.Recording | Node]:
            read = []
            for path, name, part in zip(files, names, progress.part(0, 1, _("Reading")).parts(len(files)), strict=True):
                with blaming(name, len(files) > 1):
                    read.append(formats.reading.read_recording(path, settings, part) or sequences.read_sequence(path))
            return read

        def add(read: methods.recording.Recording | Node, name: str) -> Node:
            is_saved = not isinstance(read, methods.recording.Recording)
            with inputs.loading(name) as label:
                return (recordings.add_saved_sequence if is_saved else recordings.add_recording)(read, label)

        return Job(compute, lambda read: list(map(add, read, names)))

    def sample_job(self, kind: Literal["cine", "sweep", "loop", "echo"]) -> Job[Node]:
        """A generated phantom: a liver under a still probe, swept, or in a seamless loop; or a beating heart."""

        def compute(progress: Progress) -> methods.recording.Recording:
            liver, heart = methods.phantom, methods.echo.phantom
            makers: dict[str, Callable] = {
                "cine": liver.scan,
                "sweep": liver.sweep,
                "loop": liver.loop,
                "echo": heart.scan,
            }
            return makers[kind](progress=progress.part(0, 1, _("Generating the phantom"))).recording

        return inputs.job(compute, recordings.add_recording, f"Phantom {kind}")

    def load_trace(self, path: str | Path) -> Node:
        return add_table("Breathing trace", shared_formats.trace.read_trace(existing(path, folder_too=False)))

    def is_sweep(self, frames: Inputs, options: SweepOptions) -> bool:
        """Whether these frames have places in space, tracked or typed."""
        return bool(options.angles) or any(map(recordings.is_tracked, _listed(frames)))

    def why_not_ready(self, frames: Inputs, options: ClipOptions, trace: Node | None = None) -> str:
        """What keeps a job from starting, or nothing."""
        nodes = _listed(frames)
        if not nodes:
            return _("Choose the frames, open a recording, or load a sample.")
        fewest = min(map(recordings.count_frames, nodes))
        if fewest == 0:
            return _("The input holds no images. Choose a sequence or a stack of frames.")
        if fewest == 1 and len(nodes) == 1:
            return _("The input is a single still image. Choose a sequence or a stack of frames.")
        if options.fps is None and not all(map(recordings.is_timed, nodes)):
            return max(map(recordings.why_untimed, nodes)) or _("The frames have no times. Give the frame rate (fps).")
        needs_trace = isinstance(options, BreathingOptions) and (
            options.trace_use == "replace" or options.estimate_trace_offset
        )
        if needs_trace and trace is None:
            return _("These options need an external trace. Choose one.")
        return ""

    def breathing_job(
        self,
        frames: Inputs,
        options: BreathingOptions,
        trace: Node | None = None,
        into: Into = None,
        targets: Sequence[Target] = (),
    ) -> Job[GatingResults]:
        return self._job(frames, options, trace, into, None, targets)

    def sweep_job(
        self, frames: Inputs, options: SweepOptions, trace: Node | None = None, into: Into = None
    ) -> Job[GatingResults]:
        return self._job(frames, options, trace, into, options, ())

    def echo_job(self, frames: Node, options: EchoOptions, into: Into = None) -> Job[EchoResults]:
        refuse(self.why_not_ready(frames, options))
        node = sequences.played_by(frames)
        recording = recordings.read_recording(node, options.fps, needs_poses=False)
        return EchoResults.job(
            lambda progress: methods.echo.merge_beats(recording, options, progress), into, options, frames=[node]
        )

    def _job(
        self,
        frames: Inputs,
        options: BreathingOptions,
        trace: Node | None,
        into: Into,
        sweep: SweepOptions | None,
        targets: Sequence[Target],
    ) -> Job[GatingResults]:
        refuse(self.why_not_ready(frames, options, trace))
        nodes = _listed(frames)
        read = [recordings.read_recording(node, options.fps, needs_poses=sweep is not None) for node in nodes]
        table = cells_of(trace) if trace else None
        placed_in = min(options.target_frame, len(read[0].frames) - 1)
        outlines = read_outlines(targets, read[0].placement(placed_in)) if targets else {}

        def compute(progress: Progress) -> methods.pipeline.Outcome:
            external = None if table is None else shared_formats.trace.to_trace(table, options.trace_column)
            if sweep:
                return methods.pipeline.build_sweep(read, sweep, external, progress)
            return methods.pipeline.find_breathing(read, options, external, progress, outlines)

        return GatingResults.job(
            compute,
            into,
            options,
            frames=nodes[:1],
            more_clips=nodes[1:],
            trace=[trace],
            targets=nodes_among(targets, "vtkMRMLMarkupsFiducialNode"),
            outline=nodes_among(targets, "vtkMRMLMarkupsCurveNode"),
        )


def _listed(frames: Inputs) -> list[Node]:
    nodes = frames if isinstance(frames, list | tuple) else [frames]
    return list(dict.fromkeys(sequences.played_by(node) for node in nodes if node is not None))
