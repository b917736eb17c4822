"""The settings of the whole process. Slicer and scripts, which import the libraries, get none."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType

YOUNG_OBJECTS = 500_000  # between collections; more than the libraries make as they load
BLAS_SPIN = 20  # an idle thread spins for 2²⁰ cycles, under a millisecond, before it sleeps. OpenBLAS's own is 2²⁸
HEAP_BYTES = 31 * 2**20  # just under the most that glibc's malloc will take from its heap
UNUSED_NUMPY = ("f2py", "testing")  # SciPy loads them, and with them pytest, only by copying NumPy's names


def run(program: Callable[[], object]) -> None:
    statuses: list[int] = []  # the first one counts

    def unwind(number: int, _frame: object) -> None:
        """Which removes what was half written."""
        statuses.append(128 + number)
        sys.exit(128 + number)

    atexit.register(lambda: _leave(statuses[0]) if statuses else None)  # the first, and so the last clean-up to run
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, unwind)
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a code page that lacks most scripts
        sys.stdout.reconfigure(errors="backslashreplace")
    start_lightly()
    try:
        program()
    except SystemExit as ending:
        if isinstance(ending.code, int):
            statuses.append(ending.code)
        raise


def start_lightly() -> None:
    """Before NumPy is imported. None of this changes a result."""
    gc.set_threshold(YOUNG_OBJECTS)  # arrays are freed by their reference counts
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", str(BLAS_SPIN))  # NumPy, SciPy and OpenCV each start a pool
    numpy = import_module("numpy")
    for name in UNUSED_NUMPY:
        setattr(numpy, name, _on_first_use(f"numpy.{name}"))
    # Once it has freed a block, malloc reuses memory for any smaller one. Until then, each array gets new pages.
    numpy.empty(HEAP_BYTES, "uint8")


def _leave(status: int) -> None:
    """Unloading the libraries takes time, and one that was stopped halfway through its import can abort in it."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):  # closed
            stream.flush()
    os._exit(status)


def _on_first_use(name: str) -> ModuleType:
    stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = lambda attribute: getattr(import_module(name), attribute)
    return stand_in
