"""One file a command, with a function of the file's name. A file may also offer a `DEMO` of its workflow.

MRML takes a second to import, which --help can do without, so a command imports its logic once it runs.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from OrganMotionLib.job import Progress

NAMES = [found.name.replace("_", "-") for found in pkgutil.iter_modules(__path__)]


@dataclass(frozen=True)
class Demo:
    """`run` leaves report.html and scene.mrb in a folder, starting from an empty scene."""

    title: str
    run: Callable[[Path, Progress], None]


def module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name.replace('-', '_')}")
