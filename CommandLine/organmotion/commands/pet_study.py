from pathlib import Path
from typing import Annotated

import typer

from LungParcellationLib.options import PetOptions
from organmotion.arguments import command
from organmotion.lung import SCAN, Cache, Transforms, finish, lung_logic
from organmotion.output import Output
from OrganMotionLib.job import Progress


@command(PetOptions)
def pet_study(
    subject: Annotated[Path, typer.Argument(help=SCAN)],
    *,
    lesion: Annotated[
        Path | None, typer.Option(metavar="POINTS.mrk.json", help="Lesions at end-exhale. Unset: two in each lung.")
    ] = None,
    sites: Annotated[
        Path | None, typer.Option(metavar="POINTS.mrk.json", help="More marker sites to try, such as advised ones.")
    ] = None,
    transforms: Transforms = None,
    cache: Cache = None,
    output: Output,
    options: PetOptions,
    progress: Progress,
) -> None:
    """Simulate PET gated from a marker in each region, and compare the lesions' recovery."""
    logic = lung_logic(cache)
    lesions, markers = (logic.load_points(path, "Points") if path else None for path in (lesion, sites))
    ready = [logic.load_transforms(path) for path in transforms or []]
    results = logic.study_pet(
        subject, options, progress.part(0, 0.9), lesions=lesions, sites=markers, ready_transforms=ready
    )
    finish(results, output, progress, [lesions, markers, *ready])
