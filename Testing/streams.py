"""Live streams with one fault each, played to a gate on a simulated clock."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from RespiratoryGatingLib.methods import live, phantom
from RespiratoryGatingLib.options import LiveOptions
from RespiratoryGatingLib.scene.live import TICK_S

FPS = 15
ONSET, END = 18 + 7.25, 18 + 10.6  # from one end-exhale of the loop to the next, so the gate is open at both
FAULTS = ("stall", "frozen", "frozen with a clock", "lifted", "black", "cough", "backlog")


@cache
def looped():
    return phantom.loop(FPS)


@cache
def coughing():
    times = np.arange(round((END - ONSET) * FPS) + 1) / FPS
    return phantom.scan(
        len(times), fps=FPS, amplitude=0.7 * np.abs(np.sin(np.pi * times / times[-1] * 8))
    ).recording.frames


def pulsing(recording, per_minute):
    """With the lower left of the picture pushed down and up by 2 mm; furthest down at time 0."""
    rows, columns = np.indices(recording.frames[0].shape, np.float32)
    height = len(rows)
    push = height / 75 * np.exp(-((columns / height - 0.45) ** 2 + (rows / height - 0.65) ** 2) / 0.2**2)
    beats = np.cos(2 * np.pi * recording.times * per_minute / 60).astype(np.float32)
    frames = [
        cv2.remap(frame, columns, rows - beat * push, cv2.INTER_LINEAR)
        for frame, beat in zip(recording.frames, beats, strict=True)
    ]
    return replace(recording, frames=frames)


def stream(fault=None, seconds=40):
    """(arrival, stamp, frame)"""
    frames, rng = looped().recording.frames, np.random.default_rng(0)
    for number in range(seconds * FPS):
        time, frame, late = number / FPS, frames[number % len(frames)], 0
        if fault and ONSET <= time < END:
            held = frames[int(ONSET * FPS) % len(frames)].copy()
            if fault == "stall":
                continue
            if fault == "frozen with a clock":
                held[:8, :30] = 255 * (number % 2)
            late = (END - time) * (fault == "backlog")
            frame = {
                "lifted": rng.integers(0, 30, frame.shape, np.uint8),
                "black": 0 * frame,
                "cough": coughing()[int((time - ONSET) * FPS)],
                "backlog": frame,
            }.get(fault, held)
        yield time + late, 1000 + time, frame


def play(gate, frames):
    """Every reading that would be sent, as (time, reading)."""
    sent, now = [], 0.0
    for arrival, stamp, frame in frames:
        while (now := now + TICK_S) < arrival:
            sent.append((now, gate.check(now)))
        sent.append((now := arrival, gate.update(frame, arrival, stamp)))
    return sent


def open_times(fault):
    sent = play(live.Gate(LiveOptions(), "as-detected"), stream(fault))
    return np.array([time for time, reading in sent if reading.open])
