"""Over real sockets on loopback, against pyigtl's own client and server."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pyigtl
import pytest

from cli import fail, running, succeed
from RespiratoryGatingLib.formats.igtl import Connection
from RespiratoryGatingLib.formats.plus import write_plus
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.methods import phantom
from shared import data
from streams import FPS, looped


@contextmanager
def started(*arguments, **how):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with running(*arguments, "--duration", 90, **pipes, **how) as (process, send):
        try:
            yield process
        finally:
            send(signal.SIGTERM)
            process.communicate()
    assert process.returncode == 0


def test_replay_serves_frames_poses_and_pace_on_loopback(tmp_path, sweep):
    write_plus(tmp_path / "a.igs.mha", sweep.recording)
    with started("replay", tmp_path / "a.igs.mha", "--port", 0) as server:
        address, port = server.stdout.readline().split()[-1].split(":")
        client = pyigtl.OpenIGTLinkClient(address, int(port))
        messages = [client.wait_for_message("Image", 20) for _ in range(4)]
        client.stop()
    assert address == "127.0.0.1"
    poses = sweep.recording.links[1].matrices
    numbers = [np.abs(poses - message.ijk_to_world_matrix).max((1, 2)).argmin() for message in messages]
    for number, message in zip(numbers, messages, strict=True):
        np.testing.assert_array_equal(message.image[0, 40:140, 90:150], sweep.recording.frames[number][40:140, 90:150])
        assert message.timestamp - messages[0].timestamp == pytest.approx((number - numbers[0]) / 10, abs=1e-3)


def test_live_answers_pyigtls_server_and_closes_on_silence():
    server = pyigtl.OpenIGTLinkServer(port=0)
    frames, truth, heard = looped().recording.frames[::2], looped().amplitude[::2], []
    with started("live", "--connect", f"127.0.0.1:{server.server_address[1]}", "--inhale", "as-detected"):
        assert server.wait_for_message("Gate", 30).string == "CLOSED"
        for number in range(len(frames) + 1):  # faster than life: the sender's times count
            image = pyigtl.ImageMessage(
                frames[number % len(frames)][None], timestamp=1000 + 2 * number / FPS, device_name="US"
            )
            server.send_message(image)
            time.sleep(0.02)
            server.get_latest_messages()
            signal, gate = (server.wait_for_message(name, 10) for name in ("Breathing", "Gate"))
            heard.append((signal.matrix[0, 3], gate.string == "OPEN"))
        time.sleep(0.6)
        assert server.wait_for_message("Gate", 10).string == "CLOSED"
    threading.Thread(target=server.stop, daemon=True).start()
    amplitude, is_open = np.array(heard[:-1]).T
    assert not is_open[:60].any() and is_open.any() and truth[is_open > 0].max() < 0.5
    assert np.corrcoef(amplitude[-30:], truth[-30:])[0, 1] > 0.9


def test_live_reconnects_and_survives_a_peer_that_talks_nonsense():
    frame = pyigtl.ImageMessage(looped().recording.frames[0][None], device_name="US").pack()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        with started("live", "--connect", f"127.0.0.1:{listener.getsockname()[1]}"):
            for sent in (b"HTTP/1.1 400 Bad Request\r\n" * 9, frame[:5000], frame):
                with listener.accept()[0] as peer:
                    peer.sendall(sent)
                    time.sleep(0.5)
                    if sent is frame:
                        gates = [
                            packet.unpack().string for packet in Connection(peer).receive(10) if packet.device == "Gate"
                        ]
    assert set(gates) == {"CLOSED"}


def test_live_asks_for_metadata_sends_the_target_and_refuses_a_sub_volume():
    recording = looped().recording
    pose = recording.links[0].matrices[0]
    whole = pyigtl.ImageMessage(recording.frames[0][None], pose, "ras", device_name="US").pack()
    part = bytearray(whole)
    part[58 + 60 : 58 + 62] = (1).to_bytes(2)  # the sub-volume's first column
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with started("live", "--connect", address, "--target", "110,100") as process, listener.accept()[0] as peer:
            peer.sendall(part)
            assert any("sub-volume" in line for line in process.stdout)
            peer.sendall(whole)
            connection, sent = Connection(peer), []
            while not sent:
                sent = [packet.unpack() for packet in connection.receive(10) if packet.device == "Target"]
    assert connection.header_version == 2
    np.testing.assert_allclose(sent[0].matrix[:, 3], pose @ (110, 100, 0, 1), atol=1e-3)


def test_a_program_accepts_a_drift_through_a_pipe_and_gets_the_results(tmp_path):
    times = np.arange(380) / 10
    amplitude = np.sin(np.pi * times / 3) ** 4 + 0.7 * np.clip((times - 11) / 10, 0, 1)  # drifts by 10 mm
    recording, is_open = phantom.scan(len(times), fps=10, width=120, amplitude=amplitude).recording, []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        flags = "--connect", f"127.0.0.1:{listener.getsockname()[1]}", "--inhale", "as-detected", "--out", tmp_path
        with started("live", *flags, stdin=subprocess.PIPE) as process, listener.accept()[0] as peer:
            connection = Connection(peer)
            for number, frame in enumerate(recording.frames):
                if number == 300:
                    print("accept", file=process.stdin, flush=True)
                pose = recording.links[0].matrices[0]
                connection.send(pyigtl.ImageMessage(frame[None], pose, "ras", 1000 + times[number], "US"))
                while not (gates := [each for each in connection.receive(10) if each.device == "Gate"]):
                    pass
                is_open.append(gates[-1].unpack().string == "OPEN")
    assert not any(is_open[260:300]) and any(is_open[300:])
    assert "log.csv" in json.loads((tmp_path / "summary.json").read_text())["files"]


@pytest.mark.skipif(sys.platform == "win32" and sys.version_info < (3, 12), reason="its pipes always block")
def test_the_gate_is_sent_while_nobody_reads_what_live_prints():
    unread, printed = os.pipe()
    os.set_blocking(printed, False)
    with suppress(BlockingIOError):
        while os.write(printed, b"\n" * 64):
            pass
    os.set_blocking(printed, True)
    with socket.create_server(("127.0.0.1", 0)) as listener, os.fdopen(unread, "rb") as output:
        listener.settimeout(60)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with running("live", "--connect", address, stdout=printed) as (process, _), listener.accept()[0] as peer:
            os.close(printed)
            connection = Connection(peer)
            heard = [packet.device for _ in range(5) for packet in connection.receive(2)]
            process.kill()
        output.read()
    assert heard.count("Gate") >= 2


def test_a_bad_address_gets_a_message(tmp_path):
    assert "HOST:PORT" in fail("live", "--connect", "localhost", out=tmp_path / "out")


def test_echo_on_a_real_clip(tmp_path):
    summary = succeed("echo", data("echo/two-beats.dcm"), "--scene", out=tmp_path)
    assert summary["beats_per_minute"] == pytest.approx(123, rel=0.05) and summary["frame_rate_gain"] > 1.9
    video = read_recording(tmp_path / "cycle.mp4")
    assert video.times[-1] == pytest.approx(5 * 60 / summary["beats_per_minute"], abs=0.1)
    assert np.array(video.frames)[:, 365:].max() < 10  # where the ECG is burned in
    assert {"signal.csv", "cycle.seq.nrrd", "report.html", "scene.mrb"} <= set(summary["files"])
