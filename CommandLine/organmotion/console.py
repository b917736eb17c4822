"""What a command shows: a progress bar, and one message if it fails."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import TextIO

import typer

from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Progress

NO_MEMORY = "There is not enough memory. Use fewer frames or larger voxels."


@contextmanager
def reporting(bar: bool = True) -> Iterator[Progress]:
    try:
        with (
            _libraries_silenced() as terminal,
            _bar(terminal) if bar and terminal.isatty() else nullcontext(Progress()) as progress,
        ):
            yield progress
    except (InputError, OSError, MemoryError) as error:
        typer.echo(f"Error: {NO_MEMORY if isinstance(error, MemoryError) else error}", err=True)
        raise typer.Exit(1) from None


@contextmanager
def _bar(terminal: TextIO) -> Iterator[Progress]:
    import rich.console  # which a script's calls can do without
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(file=terminal), transient=True) as shown:
        task = shown.add_task("Starting", total=1)
        yield Progress(lambda fraction, text: shown.update(task, completed=fraction, description=text))


@contextmanager
def _libraries_silenced() -> Iterator[TextIO]:
    """ITK, VTK and FFmpeg write straight to standard error, file names and all. Yields the real one."""
    sys.stderr.flush()
    with os.fdopen(os.dup(2), "w", encoding="utf-8") as terminal, open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield terminal
        finally:
            sys.stderr.flush()
            os.dup2(terminal.fileno(), 2)


@contextmanager
def until_stopped(duration: float | None) -> Iterator[Callable[[], bool]]:
    """Yields a test of whether to go on. Ctrl+C and a request to terminate then end a command in good order."""
    end = time.monotonic() + (math.inf if duration is None else duration)

    def stop(*_: object) -> None:
        nonlocal end
        end = -math.inf

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield lambda: time.monotonic() < end
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def tell(facts: Mapping[str, str], notes: Sequence[str] = ()) -> None:
    typer.echo(
        "\n".join([*(f"Caution: {note}" for note in notes), *(f"{name}: {value}" for name, value in facts.items())])
    )
