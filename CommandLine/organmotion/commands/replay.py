from __future__ import annotations

import select
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from organmotion.arguments import Duration, command
from organmotion.console import until_stopped
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Progress
from RespiratoryGatingLib import formats, methods
from RespiratoryGatingLib.options import ClipOptions

if TYPE_CHECKING:
    import numpy as np

MOST_CLIENTS = 16


@command(bar=False)
def replay(
    recording: Annotated[str, typer.Argument(help="Any recording, or 'phantom'.")] = "phantom",
    *,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 18944,
    bind: Annotated[
        str, typer.Option(help="The address to serve on. Anyone who reaches it sees the frames.")
    ] = "127.0.0.1",
    config: Annotated[Path | None, typer.Option(metavar="PLUS.xml", help="Calibration of a tracked recording.")] = None,
    fps: Annotated[float | None, typer.Option(help="Frames per second. Replaces the recording's own times.")] = None,
    loop: Annotated[bool, typer.Option("--loop/--once", help="Start again at the end.")] = True,
    duration: Duration = None,
    progress: Progress,
) -> None:
    """Serve a recording over OpenIGTLink at its own pace, from when the first client connects."""
    frames = _timed_frames(_load(recording, config, ClipOptions(fps=fps)), loop)
    with socket.create_server((bind, port)) as listener, until_stopped(duration) as running:
        typer.echo(f"Serving on {bind}:{listener.getsockname()[1]}")
        server = _Server(listener)
        while running() and not server.clients:
            server.listen(0.1)
        start, wall_start = time.monotonic(), time.time()
        for due, frame, pose, has_pose in frames:
            while running() and (wait := start + due - time.monotonic()) > 0:
                server.listen(min(wait, 0.01))
            if not running():
                break
            server.send(frame, pose, wall_start + due, has_pose)


def _load(path: str, config: Path | None, options: ClipOptions) -> methods.recording.Recording:
    from RespiratoryGatingLib.logic import RespiratoryGatingLogic
    from RespiratoryGatingLib.scene.recordings import read_recording

    logic = RespiratoryGatingLogic()
    frames = logic.sample_job("loop").run() if path == "phantom" else logic.load(path, config)
    if reason := logic.why_not_ready(frames, options):
        raise InputError(reason)
    return read_recording(frames, options.fps, needs_poses=True)


def _timed_frames(
    recording: methods.recording.Recording, loop: bool
) -> Iterator[tuple[float, np.ndarray, np.ndarray, bool]]:
    """Seconds from the start, frame, pose and whether it is valid.

    Frames are blank outside the sector, where names are burned in.
    """
    exam = methods.observation.Examination([recording])
    poses = methods.sweep.poses.Tracker(recording).poses(0)
    placed = recording.hints.calibrated and poses.known.any()
    matrices = poses.bridged() if placed else recording.links[0].matrices[[0] * len(exam.frames)]
    screening = exam.screen.search()
    times = exam.timeline.running
    frames = [exam.frames[screening.stand_in(index)] for index in range(len(times))]

    def play() -> Iterator[tuple[float, np.ndarray, np.ndarray, bool]]:
        start = 0.0
        while loop or not start:
            for due, frame, pose, is_known in zip(times, frames, matrices, poses.known, strict=True):
                yield start + due, methods.frames.grey(frame) * screening.sector, pose, is_known or not placed
            start += times[-1] + exam.timeline.interval

    return play()


class _Server:
    """Sends to all clients, skipping frames for a slow one, and tells when the gate that they send back changes."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._gate = listener, ""
        self.clients: list[formats.igtl.Connection] = []

    def listen(self, timeout: float) -> None:
        ready = select.select([self._listener, *(client.socket for client in self.clients)], [], [], timeout)[0]
        if self._listener in ready:
            self.clients.append(formats.igtl.Connection(self._listener.accept()[0]))
            if len(self.clients) > MOST_CLIENTS:
                self._drop(self.clients[-1])
        for client in list(self.clients):
            try:
                for packet in client.receive():
                    if (packet.kind, packet.device) == ("STRING", "Gate"):
                        self._tell("OPEN" if packet.unpack().string == "OPEN" else "CLOSED")
            except OSError:
                self._drop(client)

    def send(self, frame: np.ndarray, pose: np.ndarray, stamp: float, has_pose: bool) -> None:
        for client in list(self.clients):
            try:
                client.send(formats.igtl.image_message(frame, pose, stamp, client.header_version, has_pose))
            except OSError:
                self._drop(client)

    def _tell(self, gate: str) -> None:
        if gate != self._gate:
            self._gate = gate
            typer.echo(f"Gate {gate}")

    def _drop(self, client: formats.igtl.Connection) -> None:
        client.socket.close()
        self.clients.remove(client)
