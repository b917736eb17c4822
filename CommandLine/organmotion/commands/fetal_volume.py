from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from FetalVolumePDMLib.options import FitOptions
from organmotion.arguments import command
from organmotion.commands import Demo
from organmotion.output import Output, remove_sources
from OrganMotionLib.errors import InputError, blaming
from OrganMotionLib.job import Progress


def run_demo(folder: Path, progress: Progress) -> None:
    from FetalVolumePDMLib.export import export
    from FetalVolumePDMLib.logic import FetalVolumePDMLogic

    logic = FetalVolumePDMLogic()
    image, _, contours = logic.sample_job().run(progress.part(0, 0.2))
    results = logic.measure(contours, FitOptions(weeks=24), progress=progress.part(0.2, 0.5))
    progress.part(0.5, 1, "Writing")
    export(results, folder, scene=True, image=image)


DEMO = Demo("Foetal liver volume from three contours", run_demo)


@command(FitOptions)
def fetal_volume(
    contours: Annotated[list[Path], typer.Argument(help="Closed curves as .mrk.json, or segmented slices.")],
    *,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A model.npz from shape-model. Unset: the synthetic prior.")
    ] = None,
    check: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A section to compare with the fit, and leave out of it.")
    ] = None,
    chart: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Your own growth chart: weeks, with mean and SD or centiles.")
    ] = None,
    earlier: Annotated[
        list[Path] | None, typer.Option(metavar="JSON", help="The summary.json of another examination of this foetus.")
    ] = None,
    repeat: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Another drawing of this scan. Two or more measure the reader's error."),
    ] = None,
    output: Output,
    options: FitOptions,
    progress: Progress,
) -> None:
    """Measure a foetal liver, or the organ of a model, from three or more contours."""
    from FetalVolumePDMLib.export import export
    from FetalVolumePDMLib.logic import FetalVolumePDMLogic

    logic = FetalVolumePDMLogic()
    drawn, shapes = logic.load_contours(contours), logic.load_model(model).node if model else None
    left_out = logic.load_contours(check, "Check contour") if check else ()
    own_chart, history = logic.load_chart(chart) if chart else None, logic.load_examinations(earlier or ())
    if repeat:
        if options.edge_sd is not None or options.section_sd is not None:
            raise InputError("Repeated drawings measure the edge and section SDs. Give either them or the SDs.")
        options = replace(options, **_reader_error(logic, drawn, repeat, options, shapes, progress.part(0.1, 0.7)))
    fitting = progress.part(0.7 if repeat else 0.1, 0.9)
    results = logic.measure(drawn, options, shapes, left_out, own_chart, progress=fitting, earlier=history)
    output.write(export, results, progress)


def _reader_error(
    logic: Any, drawn: list[Any], paths: list[Path], options: FitOptions, model: Any, progress: Progress
) -> dict[str, Any]:
    """The other drawings and all these fits leave the scene again."""
    parts = progress.parts(len(paths) + 1)
    runs = [logic.measure(drawn, options, model, progress=next(parts))]
    for number, path in enumerate(paths, 1):
        with blaming(f"Repeat {number}"):
            runs.append(logic.measure(nodes := logic.load_contours([path]), options, model, progress=next(parts)))
        remove_sources(nodes)
    found = logic.reader_error([run.node for run in runs])
    for run in runs:
        run.delete()
    return found
