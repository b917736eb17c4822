"""A large cohort from the command line: time, memory, and resuming after a kill."""

import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness import PHANTOM, Row, command_line
from lung_cases import write_gates
from LungParcellationLib.methods import phantom
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.registration import resize

SHAPE, GATES, FEW, MANY = (100, 256, 256), 10, 5, 20


def write_cohort(folder):
    """Each of the five phantoms four times, with other noise, so that no registration serves twice."""
    torsos, folders = [replace(torso, gates=GATES) for torso in phantom.cohort(4)], {}
    for first, torso in enumerate(torsos):
        with serial_blas():
            gates = [resize(gate.values, SHAPE).astype(np.int16) for gate in torso.scan()]
        for number in range(first, MANY, len(torsos)):
            noise = np.random.default_rng(number).integers(0, 16, SHAPE, np.int16)
            placement = torso.grid.resized(SHAPE).ijk_to_ras
            volumes = [Volume(gate + np.roll(noise, n, 0), placement) for n, gate in enumerate(gates)]
            folders[number] = write_gates(folder / str(number), volumes)
    return [folders[number] for number in range(MANY)]


def processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def entries(cache):
    return {path.name: path.stat().st_ino for path in cache.glob("*.npy")}


def measure_cohort():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subjects, marks = write_cohort(folder), [processor_seconds()]
        few = command_line("parcellate", *subjects[:FEW], "--cache", folder / "few")
        marks.append(processor_seconds())

        arguments, started = ["parcellate", *subjects, "--cache", cache := folder / "many"], time.perf_counter()
        with subprocess.Popen([sys.executable, "-m", "organmotion", *arguments, "--out", folder / "out"]) as stopped:
            while len(entries(cache)) < 22 and stopped.poll() is None:
                time.sleep(0.2)
            stopped.kill()
        before, many = entries(cache), command_line(*arguments)
        seconds, kept = time.perf_counter() - started, before.items() & entries(cache).items()
        growth = (processor_seconds() - marks[1]) / (marks[1] - marks[0])
    measured = (
        f"{seconds:.0f} s ({few.seconds:.0f} s for {FEW}; {growth:.1f}x the processor time); "
        f"peak {many.peak_bytes / 1e9:.2f} GB; after a kill, {len(kept)} of {len(before)} registrations reused"
    )
    met = growth < 1.25 * MANY / FEW and many.peak_bytes < 6e9 and len(kept) == len(before) > 0
    yield Row(
        f"`parcellate` on {MANY} subjects × {GATES} gates of 256×256×100",
        PHANTOM,
        measured,
        "linear; under 6 GB; resumes",
        met,
    )
