"""The commands, as one application."""

import typer

from organmotion import commands
from OrganMotionLib import RESEARCH_ONLY, __version__


def application(first_argument: str = "") -> typer.Typer:
    """If that names a command, the others are left out: their workflows' options take time to load."""
    app = typer.Typer(
        help=f"OrganMotion {__version__}: imaging of organs that will not hold still. {RESEARCH_ONLY}",
        callback=lambda: None,  # so that a lone command is still called by its name
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in [first_argument] if first_argument in commands.NAMES else commands.NAMES:
        app.command(name)(getattr(commands.module(name), name.replace("-", "_")))
    return app
