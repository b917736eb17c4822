"""What a report's figure shows: panels of marks, in the data's own units. `layout.py` places them on the page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

BLUE, ORANGE, GREEN, RED = "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728"
PALETTE = (BLUE, ORANGE, GREEN, RED, "#9467bd", "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf")  # Tableau 10
DARK, GREY, LIGHT = "#333", "#999", "#ddd"

Rgb = Sequence[float]  # from 0 to 1
Limits = tuple[float, float]


def nth_colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def css(colour: Rgb) -> str:
    return "#" + bytes(round(255 * part) for part in colour).hex()


@dataclass(frozen=True, eq=False)
class Scale:
    """Colours that are evenly spaced from `low` to `high`, and blend. Values beyond take the ends' colours."""

    low: float
    high: float
    colours: Sequence[Rgb] | np.ndarray = ((0, 0, 0), (1, 1, 1))

    def rgb(self, values: np.ndarray) -> np.ndarray:
        """(…, 3), from 0 to 1."""
        shares = np.nan_to_num((np.asarray(values, float) - self.low) / (float(self.high) - float(self.low) or 1))
        stops = np.linspace(0, 1, len(self.colours))
        return np.stack([np.interp(shares, stops, part) for part in np.transpose(self.colours)], -1)


@dataclass(frozen=True, eq=False)
class Mark:
    """`x` and `y` broadcast. Each row of the result is a stroke of its own, and NaN leaves a gap.

    `colour` is CSS. A `label` puts the mark in the legend.
    """

    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    label: str = ""

    @property
    def points(self) -> np.ndarray:
        """(n, 2), with NaN after each stroke."""
        strokes = np.stack(np.broadcast_arrays(*np.atleast_2d(self.x, self.y)), -1).astype(float)
        return np.pad(strokes, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Line(Mark):
    width: float = 1.7  # pixels
    dotted: bool = False


class Area(Mark):
    """Each stroke is filled."""


@dataclass(frozen=True, eq=False)
class Dots(Mark):
    size: float = 6  # pixels
    shape: Literal["circle", "up", "down", "dash"] = "circle"


class Text(Mark):
    """Its `label`, centred on one point."""


@dataclass(frozen=True, eq=False)
class Picture:
    """`values` are (rows, columns), and clear where NaN; or (rows, columns, 3), with each colour on a grey scale.

    `x` has its left and right edges, and `y` its top and bottom ones.
    """

    values: np.ndarray
    scale: Scale
    x: Limits
    y: Limits
    opacity: float = 1
    smooth: bool = True

    @property
    def points(self) -> np.ndarray:
        """(2, 2): the top left corner, and the bottom right."""
        return np.transpose([self.x, self.y]).astype(float)


@dataclass(eq=False)
class Panel:
    """Later marks cover earlier ones. Limits run from the left and from the bottom; unset, they hold every mark."""

    marks: list[Mark | Picture]
    _: KW_ONLY
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    x_limits: Limits | None = None
    y_limits: Limits | None = None
    x_ticks: Mapping[float, str] | None = None  # unset: round numbers
    y_ticks: Mapping[float, str] | None = None
    has_axes: bool = True
    to_scale: bool = False  # a unit is as long in x as in y
    colour_bar: Scale | None = None
    colour_label: str = ""


@dataclass(eq=False)
class Figure:
    """Panels in rows that are `height` pixels high, on a page 1000 wide. `widths` has each column's share."""

    panels: list[Panel]
    height: float
    widths: Sequence[float] = (1,)
    same_limits: bool = False

    @classmethod
    def in_rows(cls, panels: list[Panel], height: float, most: int = 4, same_limits: bool = False) -> Figure:
        """Of equal panels, `most` to a row."""
        return cls(panels, height, [1] * min(len(panels), most), same_limits)
