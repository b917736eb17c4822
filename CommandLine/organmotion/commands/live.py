from __future__ import annotations

import contextlib
import math
import os
import socket
import sys
import threading
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from organmotion.arguments import Duration, command
from organmotion.console import tell, until_stopped
from organmotion.output import Overwrite
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Progress
from RespiratoryGatingLib import describe, formats, methods
from RespiratoryGatingLib.options import LiveOptions

if TYPE_CHECKING:
    from RespiratoryGatingLib.scene.live import LiveSession

RETRY_S = 0.25
REPEAT_S = 1.0  # before a state is printed again; two can alternate with every frame


@command(LiveOptions, bar=False)
def live(
    *,
    connect: Annotated[str, typer.Option(metavar="HOST:PORT", help="The OpenIGTLink server that sends the frames.")],
    inhale: Annotated[
        str | None,
        typer.Option(
            metavar="as-detected|opposite",
            help="Take inhale as the images suggest. Without this or --inhale-towards the gate stays closed.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN,ROW", help="Follow this pixel of the first frame, and send its place in mm."),
    ] = None,
    device: Annotated[str | None, typer.Option(help="The image stream to follow; by default the first.")] = None,
    duration: Duration = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder for the summary, the log and the volume.")
    ] = None,
    overwrite: Overwrite = False,
    options: LiveOptions,
    progress: Progress,
) -> None:
    """Gate a live ultrasound or MR stream, and send the gate back over OpenIGTLink.

    Once the organ has drifted, type accept and Enter to take its new position.
    """
    name, _, port = connect.rpartition(":")
    if not name or not port.isdecimal() or not 0 < int(port) < 65536:
        raise InputError(f"--connect takes HOST:PORT, such as localhost:18944; not '{connect}'.")
    if inhale not in (None, "as-detected", "opposite"):
        raise InputError(f"--inhale is as-detected or opposite, not '{inhale}'.")
    if inhale and options.inhale_towards != "auto":
        raise InputError("Give --inhale or --inhale-towards, not both.")
    if options.build_volume and out is None:
        raise InputError("--build-volume needs --out, a folder for the volume.")
    if options.boundary and not target:
        raise InputError("--boundary needs --target, the point that it lies round.")
    from OrganMotionLib.scene import host
    from RespiratoryGatingLib.logic import RespiratoryGatingLogic

    standing: Any = inhale
    volume = host.add_node("vtkMRMLScalarVolumeNode", "Live image")
    session = RespiratoryGatingLogic().watch(volume, options, standing, target or ())
    accepted = threading.Event()
    threading.Thread(target=_hear_operator, args=[accepted], daemon=True).start()
    # A full pipe, or selected text in a Windows console, blocks printing. The gate must not wait for that.
    with ThreadPoolExecutor(1) as printer, until_stopped(duration) as running:
        client = _Client(session, (name.strip("[]"), int(port)), device, printer)
        try:
            while running():
                client.step()
                if accepted.is_set() and session.gate.awaits_acceptance:
                    session.gate.accept_position()
                accepted.clear()
                if target and session.frames > 1 and not len(session.gate.targets):
                    raise InputError(
                        session.refusal or "The frames have changed size, so the target is gone. Start again."
                    )
        finally:
            session.stop()
            client.disconnect()
    if not session.frames:
        raise InputError(
            session.refusal
            or f"No frame came from {connect}. Check that it sends IMAGE messages, and the device's name."
        )
    if out:
        from RespiratoryGatingLib.export import export

        if options.build_volume:
            session.volume_job().run(progress)
        export(session.write_results(), out, overwrite=overwrite)
    figures = session.figures()
    tell(describe.live_facts(figures), describe.live_cautions(figures))


def _hear_operator(accepted: threading.Event) -> None:
    """From the descriptor itself: a thread that waits on sys.stdin would hold its lock while Python ends."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        descriptor = sys.stdin.fileno()
        # A background job that reads its terminal is stopped.
        if hasattr(os, "tcgetpgrp") and os.isatty(descriptor) and os.tcgetpgrp(descriptor) != os.getpgrp():
            return
        while typed := os.read(descriptor, 256):
            if b"accept" in typed.lower():
                accepted.set()


class _Client:
    """Feeds the session's volume with the newest frame, sends its readings back, and reconnects."""

    def __init__(self, session: LiveSession, address: tuple[str, int], device: str | None, printer: Executor) -> None:
        self._session, self._address, self._wanted, self._device = session, address, device, device
        self._connection: formats.igtl.Connection | None = None
        self._printer = printer
        self._state = ""
        self._printed_at: dict[str, float] = {}
        self._assumed: str | None = None
        session.listeners.append(self._send)

    def step(self) -> None:
        from RespiratoryGatingLib.scene.live import TICK_S

        try:
            if self._connection is None:
                self._connection = formats.igtl.Connection(socket.create_connection(self._address, 1))
                self._connection.send(formats.igtl.greeting())
                self._device = self._wanted
            self._feed([packet for packet in self._connection.receive(TICK_S) if packet.kind == "IMAGE"])
            self._session.tick()
        except OSError as error:
            self.disconnect()
            self._session.gate.hold(methods.live.faults.STALLED)
            self._say(f"Not connected: {error}")
            time.sleep(RETRY_S)

    def disconnect(self) -> None:
        if self._connection:
            # Closing with unread frames would reset the connection, and lose the last CLOSED.
            with contextlib.suppress(OSError), self._connection.socket as peer:
                peer.shutdown(socket.SHUT_WR)
                time.sleep(0.05)
            self._connection = None

    def _feed(self, images: list[formats.igtl.Packet]) -> None:
        self._device = self._device or next((packet.device for packet in images), None)
        if images := [packet for packet in images if packet.device == self._device]:
            # Targets are given in the very first frame.
            if not self._session.frames:
                self._feed_one(images.pop(0), 0)
            if images:
                self._feed_one(images[-1], len(images) - 1)

    def _feed_one(self, packet: formats.igtl.Packet, skipped: int) -> None:
        try:
            message = packet.unpack()
        except InputError as error:
            self._session.refuse(error)
        else:
            self._session.feed(message.image, message.ijk_to_world_matrix, message.timestamp, skipped, message.metadata)

    def _send(self, reading: methods.live.Reading) -> None:
        if self._connection:
            fault = reading.fault.replace("is inhale", "is inhale, with --inhale-towards or --inhale")
            gate = self._session.gate
            if gate.inhale_is_assumed and gate.inhale_direction != self._assumed:
                self._assumed = gate.inhale_direction
                self._printer.submit(tell, {}, describe.live_cautions(self._session.figures()))
            self._say(
                fault.replace("new position", "new position: type accept")
                or ("Breath held" if reading.held else "Gating")
            )
            with contextlib.suppress(OSError):  # the next read tells
                self._connection.send(*formats.igtl.gate_messages(reading.open, reading.transforms()))

    def _say(self, state: str) -> None:
        now = time.monotonic()
        if state != self._state and now > self._printed_at.get(state, -math.inf) + REPEAT_S:
            self._state = state
            self._printed_at[state] = now
            self._printer.submit(typer.echo, state)
