"""The commands as one application, and its entry point."""

from typing import Any

import typer
from typer.core import TyperGroup

from organmotion import commands, process
from OrganMotionLib import RESEARCH_ONLY, __version__


class _OnDemand(TyperGroup):
    """Loads only the command that is asked for: the workflows' options take time to import."""

    def list_commands(self, ctx: Any) -> list[str]:
        return commands.NAMES

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        for name in [cmd_name] if cmd_name in commands.NAMES else commands.NAMES:  # all, to suggest the nearest
            alone = typer.Typer(add_completion=False)
            alone.command(name)(getattr(commands.module(name), name.replace("-", "_")))
            self.add_command(typer.main.get_command(alone))
        return super().get_command(ctx, cmd_name)


app = typer.Typer(
    cls=_OnDemand,
    help=f"OrganMotion {__version__}: imaging of organs that will not hold still. {RESEARCH_ONLY}",
    callback=lambda: None,  # which makes it a group, though it has no command yet
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    process.run(app)
