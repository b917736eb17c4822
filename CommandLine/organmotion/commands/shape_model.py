from pathlib import Path
from typing import Annotated

import typer

from FetalVolumePDMLib.options import ModelOptions
from organmotion.arguments import command
from organmotion.output import Output
from OrganMotionLib.job import Progress


@command(ModelOptions)
def shape_model(
    segmentations: Annotated[list[Path], typer.Argument(help="Segmentations, label maps or meshes: an organ each.")],
    *,
    output: Output,
    options: ModelOptions,
    progress: Progress,
) -> None:
    """Build a shape model of livers, or of another organ, for fetal-volume."""
    from FetalVolumePDMLib.export import export_model
    from FetalVolumePDMLib.logic import FetalVolumePDMLogic

    logic = FetalVolumePDMLogic()
    livers = logic.load_livers_job(segmentations, options.segment, options.organ).run(progress.part(0, 0.1))
    results = logic.build_model(livers, options, progress.part(0.1, 0.9))
    output.write(export_model, results, progress, livers)
