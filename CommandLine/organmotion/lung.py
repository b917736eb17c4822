"""What `register`, `parcellate`, `markers` and `pet-study` share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from organmotion.output import Output
from OrganMotionLib.job import Progress

if TYPE_CHECKING:
    from LungParcellationLib.logic import LungParcellationLogic
    from LungParcellationLib.scene.results import LungResults

SCAN = "A 4D file, or a folder of gates: volumes or DICOM."
Cache = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where finished registrations are kept. Unset: the user's cache.")
]
ClearCache = Annotated[bool, typer.Option("--clear-cache", help="Empty the cache first, and register anew.")]
Transforms = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A sequence of transforms to use in place of registration; one a subject."),
]


def lung_logic(cache: Path | None = None, clear_cache: bool = False) -> LungParcellationLogic:
    from LungParcellationLib.logic import LungParcellationLogic

    logic = LungParcellationLogic(cache or True)
    if clear_cache:
        logic.clear_cache()
    return logic


def finish(results: LungResults, output: Output, progress: Progress, sources: Sequence[Any]) -> None:
    from LungParcellationLib.export import export

    output.write(export, results, progress, sources)
