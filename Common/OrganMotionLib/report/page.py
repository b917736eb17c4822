"""A self-contained HTML page of figures, pictures and links."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from OrganMotionLib import RESEARCH_ONLY, __version__
from OrganMotionLib.report import layout, raster
from OrganMotionLib.report.figure import Figure, Scale


def write_page(
    path: Path,
    title: str,
    *,
    run: str = "",
    facts: Mapping[str, str] | None = None,
    checks: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
    figures: Mapping[str, Figure] | None = None,
    options: Mapping[str, Any] | None = None,
    links: Mapping[str, str] | None = None,
) -> None:
    page = _template().render(
        title=title,
        run=run,
        checks=checks,
        facts=facts,
        notes=notes,
        figures=figures or {},
        options=options,
        links=links,
        footer=f"OrganMotion {__version__}. {RESEARCH_ONLY}",
    )
    path.write_text(page, encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["kind"] = lambda mark: type(mark).__name__
    environment.globals |= {"boxes": layout.boxes, "swatch": layout.swatch, "edge": layout.EDGE}
    environment.globals |= {"png": raster.png, "colour_bar": _colour_bar}
    return environment.get_template("page.html")


def _colour_bar(scale: Scale) -> str:
    return raster.png(np.linspace(scale.high, scale.low, 256)[:, None], scale, 1, 256)
