"""What a command costs beside its work, and how that work grows with ten times the data."""

import contextlib
import io
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import phantom_files
from harness import PHANTOM, Row, command_line
from organmotion.main import app
from OrganMotionLib.job import Job
from OrganMotionLib.scene import host
from phantom_files import COMMANDS

SMALLEST = 0.2  # of the samples' size
MOST_FIXED_COST = 2  # times that of importing Slicer
REPEATS = 3  # of which the least counts. The things compared take turns, since the machine's speed drifts
# Under the command line's own settings: idle threads that spin would add to the work, and so lessen the fixed cost.
WARM_WORK = """
import sys, time, organmotion.process
organmotion.process.start_lightly()
from bench_commands import work_seconds
for _ in sys.stdin:
    print(work_seconds(sys.argv[1:], time.process_time), flush=True)
"""
MOST_GROWTH = 12  # for ten times the data: linear, and the fifth by which times vary
MOST_BATCH_COST = 0.6  # of running the clips one by one

# Title: the command, its inputs, the smaller size, and further arguments.
JOBS = {
    "Breathing, 900 frames": ("breathing", phantom_files.breathing, 3, []),
    "Breathing with a target, 300 frames": ("breathing", phantom_files.breathing, 1, ["--target", "110,100"]),
    "Gated sweep, 300 frames": ("sweep", phantom_files.sweep, 0.2, ["--volume-method", "gated"]),
    "Compensated sweep, 300 frames": ("sweep", phantom_files.sweep, 0.2, ["--volume-method", "compensated"]),
    "Echo, 4 beats": ("echo", phantom_files.echo, 1, []),
    "4D CBCT, 180 projections": ("cbct", partial(phantom_files.cone_beam, side=48, spacing=8), 0.5, []),
    "Registration, 7.5 mm voxels": ("register", phantom_files.register, 0.3, []),
    "Motion of a target, 7.5 mm voxels": ("motion", phantom_files.motion, 0.3, []),
    "Regions, 2 torsos in 7.5 mm voxels": ("parcellate", phantom_files.parcellate, 0.3, []),
    "Shape model, 3 livers": ("shape-model", phantom_files.shape_model, 0.3, []),
}


def measure_demo():
    seconds = command_line("demo").seconds
    yield Row("`organmotion demo`, with its scenes", PHANTOM, f"{seconds:.0f} s", "about 60 s", seconds < 70)


def processor_seconds(*arguments):
    """Of a new Python, from start to exit, with compiled modules kept as after an install, and no cached results."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache, "PYTHONDONTWRITEBYTECODE": ""}
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL, env=environment)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def work_seconds(arguments, clock=time.perf_counter):
    """Spent in a command's jobs, which read and compute, when it is run in this process. The export is left out."""
    spent = []
    run = Job.run

    def timed_run(job, *given, **named):
        earlier = len(spent)
        started = clock()
        result = run(job, *given, **named)
        spent[earlier:] = [clock() - started]  # in place of any jobs inside this one
        return result

    host.clear()
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, XDG_CACHE_HOME=folder),
        patch.object(Job, "run", timed_run),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        failed = app([*map(str, arguments), "--out", f"{folder}/out"], standalone_mode=False)
    assert spent and not failed, arguments
    return sum(spent)


@contextlib.contextmanager
def warm_process(arguments):
    """Yields a function that times the command's jobs in a process that has already run them."""
    command = [sys.executable, "-c", WARM_WORK, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as child:

        def seconds():
            print(file=child.stdin, flush=True)
            return float(child.stdout.readline())

        seconds()
        yield seconds


def measure_fixed_cost(commands=COMMANDS | {"motion": phantom_files.motion}):
    for name, inputs in commands.items():
        with tempfile.TemporaryDirectory() as folder:
            arguments = [name, *inputs(Path(folder), SMALLEST)]
            command = ["-m", "organmotion", *arguments, "--out", f"{folder}/out", "--overwrite"]
            with warm_process(arguments) as warm_work:
                rounds = [
                    (processor_seconds("-c", "import slicer"), processor_seconds(*command), warm_work())
                    for _ in range(REPEATS)
                ]
        slicer, whole, work = map(min, zip(*rounds, strict=True))
        ratio = (whole - work) / slicer
        measured = f"{ratio:.1f}x ({whole - work:.2f} s, {slicer:.2f} s)"
        what = f"`{name}`: fixed cost over `import slicer`"
        yield Row(what, PHANTOM, measured, f"≤ {MOST_FIXED_COST}x", ratio <= MOST_FIXED_COST)


def measure_many_clips():
    with tempfile.TemporaryDirectory() as folder:
        clip = phantom_files.breathing(Path(folder), 1)
        command = ["-m", "organmotion", "breathing", "--out", f"{folder}/out", "--overwrite"]
        alone = min(processor_seconds(*command, *clip) for _ in range(2))
        each = processor_seconds(*command, *clip * 10) / 10
    measured = f"{each:.2f} s a clip; {alone:.2f} s alone"
    what = "`breathing` on ten clips in one call"
    yield Row(what, PHANTOM, measured, f"≤ {MOST_BATCH_COST} of that", each <= MOST_BATCH_COST * alone)


def measure_growth(jobs=JOBS):
    for title, (name, inputs, size, flags) in jobs.items():
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            arguments = [name, *inputs(Path(small), size), *flags]
            usual = min(work_seconds(arguments) for _ in range(2))  # the first run loads the libraries
            tenfold = work_seconds([name, *inputs(Path(large), 10 * size), *flags])
        measured = f"{usual:.1f} s; {tenfold:.1f} s: {tenfold / usual:.1f}x"
        what = f"{title}; ten times the data"
        yield Row(what, PHANTOM, measured, f"≤ {MOST_GROWTH}x", tenfold <= MOST_GROWTH * usual)
