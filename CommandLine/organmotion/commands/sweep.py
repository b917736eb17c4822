from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from organmotion.arguments import Trace, command
from organmotion.commands import Demo
from organmotion.gating import run_demo, run_gating
from organmotion.output import FramesOutput
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Progress
from OrganMotionLib.paths import by_numbers
from RespiratoryGatingLib.options import SweepOptions

DEMO = Demo("Gated 3D ultrasound from a tracked sweep", partial(run_demo, "sweep"))


@command(SweepOptions)
def sweep(
    recordings: Annotated[list[Path], typer.Argument(help="Tracked recordings, or one clip for each of --angles.")],
    *,
    config: Annotated[Path | None, typer.Option(metavar="PLUS.xml", help="Calibration and clip rectangle.")] = None,
    trace: Trace = None,
    output: FramesOutput,
    options: SweepOptions,
    progress: Progress,
) -> None:
    """Build gated 3D ultrasound from a sweep."""
    # A shell puts clip-10 before clip-2, which would give them each other's angles.
    if (
        options.angles
        and len({path.parent for path in recordings}) == 1
        and recordings == sorted(recordings) != sorted(recordings, key=by_numbers)
    ):
        if len(options.angles) > 2:
            raise InputError(
                "The clips are in the shell's order, not that of their numbers. List them as the angles go."
            )
        recordings = sorted(recordings, key=by_numbers)
    run_gating(recordings, config, trace, options, output, progress)
