from pathlib import Path
from typing import Annotated

import typer

from organmotion import commands
from organmotion.arguments import command
from organmotion.console import tell
from organmotion.output import Out, Overwrite
from OrganMotionLib import __version__, report
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Progress


@command()
def demo(
    workflow: Annotated[str | None, typer.Argument(help="A command whose workflow to run; all by default.")] = None,
    *,
    out: Out = Path("organmotion-demo"),
    overwrite: Overwrite = False,
    progress: Progress,
) -> None:
    """Run workflows on their phantoms, and leave reports and scenes."""
    demos = {name: demo for name in commands.NAMES if (demo := getattr(commands.module(name), "DEMO", None))}
    if workflow and workflow not in demos:
        raise InputError(f"There is no workflow '{workflow}'. Choose one of {', '.join(demos)}.")
    from OrganMotionLib.scene import host

    names, links = [workflow] if workflow else list(demos), dict[str, str]()
    with report.folder.result_folder(out, overwrite, {"version": __version__, "workflows": names}) as staging:
        for name, part in zip(names, progress.parts(len(names)), strict=True):
            host.clear()
            demos[name].run(staging / name, part)
            title = demos[name].title
            links |= {f"{title}: report": f"{name}/report.html", f"{title}: Slicer scene": f"{name}/scene.mrb"}
        report.page.write_page(staging / "index.html", "OrganMotion on its phantoms", links=links)
    tell({"Open": str(out / "index.html")})
