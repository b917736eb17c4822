"""Every command from start to exit, at the samples' size and at ten times it, and all workflows at once."""

import os
import tempfile
from pathlib import Path

from harness import PHANTOM, Row, command_line
from phantom_files import COMMANDS


def measure_demo():
    seconds = command_line("demo").seconds
    yield Row("`organmotion demo`, with its scenes", PHANTOM, f"{seconds:.0f} s", "about 60 s", seconds < 70)


def run(name, size):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder  # no registration is reused
        return command_line(name, *COMMANDS[name](Path(folder), size), "--scene")


def measure_commands():
    for name in COMMANDS:
        usual, large = run(name, 1), run(name, 10)
        measured = "; ".join(f"{each.seconds:.1f} s, {each.peak_bytes / 1e9:.1f} GB" for each in (usual, large))
        yield Row(f"`{name} --scene`", PHANTOM, measured, "at most tenfold", large.seconds <= 10 * usual.seconds)
