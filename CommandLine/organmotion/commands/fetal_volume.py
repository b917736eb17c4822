from pathlib import Path
from typing import Annotated

import typer

from FetalVolumePDMLib.options import FitOptions
from organmotion.arguments import command
from organmotion.commands import Demo
from organmotion.output import Output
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
        Path | None, typer.Option(metavar="CSV", help="Your own growth chart: weeks, mean and SD in mL.")
    ] = None,
    output: Output,
    options: FitOptions,
    progress: Progress,
) -> None:
    """Measure a foetal liver from three or more contours."""
    from FetalVolumePDMLib.export import export
    from FetalVolumePDMLib.logic import FetalVolumePDMLogic

    logic = FetalVolumePDMLogic()
    results = logic.measure(
        logic.load_contours(contours),
        options,
        logic.load_model(model).node if model else None,
        logic.load_contours(check, "Check contour") if check else (),
        logic.load_chart(chart) if chart else None,
        progress=progress.part(0.1, 0.9),
    )
    output.write(export, results, progress)
