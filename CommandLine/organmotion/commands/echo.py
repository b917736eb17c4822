from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from organmotion.arguments import command
from organmotion.commands import Demo
from organmotion.gating import run_demo, run_gating
from organmotion.output import FramesOutput
from OrganMotionLib.job import Progress
from RespiratoryGatingLib.options import EchoOptions

DEMO = Demo("Slow-motion echocardiography", partial(run_demo, "echo"))


@command(EchoOptions)
def echo(
    cine: Annotated[Path, typer.Argument(help="A clip of one heartbeat or more.")],
    *,
    output: FramesOutput,
    options: EchoOptions,
    progress: Progress,
) -> None:
    """Find each end-diastole and end-systole, and merge the beats into one cycle at a higher frame rate."""
    run_gating([cine], None, None, options, output, progress)
