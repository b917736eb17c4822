"""A figure's panels in pixels, for `panel.html` to write as SVG. Titles and legends are left to the browser to wrap."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from OrganMotionLib.report.figure import Area, Dots, Figure, Limits, Mark, Panel, Picture, Text

PAGE_WIDTH = 1000  # pixels, as are all lengths here
EDGE = 8  # around a panel, for half of its last tick label
LABEL_ROOM = 22  # for a line of text
DIGIT_WIDTH = 8.5  # in the widest of the usual fonts
COLOUR_BAR_ROOM = 26  # without its text
TICK_SPACING = (55, 30)  # the least, along x and y
PADDING = 0.05  # of the data's range, at each end
COLUMNS_PER_PIXEL = 2  # into which a dense line is thinned


@dataclass(frozen=True)
class Axis:
    """From the data's `limits` to pixels, which run from `start` to `end`."""

    limits: Limits
    start: float
    end: float

    def pixels(self, values: np.ndarray | float) -> np.ndarray:
        share = (np.asarray(values) - self.limits[0]) / (self.limits[1] - self.limits[0] or 1)
        return self.start + share * (self.end - self.start)

    def placed(self, ticks: Mapping[float, str]) -> list[tuple[float, str]]:
        return [(round(float(self.pixels(value)), 1), text) for value, text in ticks.items()]


@dataclass(frozen=True)
class Box:
    """A panel's plotting area, within a cell of `size`. The axes' pixels count from its top left corner."""

    panel: Panel
    size: tuple[float, float]
    left: float
    x: Axis
    y: Axis
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    colour_ticks: list[tuple[float, str]]
    margins: tuple[float, float]  # left and right, for text

    def pixels(self, mark: Mark | Picture) -> np.ndarray:
        """(n, 2)."""
        x, y = mark.points.T
        return np.column_stack([self.x.pixels(x), self.y.pixels(y)]).round(1)

    def path(self, mark: Mark) -> str:
        """SVG path data. Its length is bounded by the pixels, and not by the samples."""
        points = self.pixels(mark)
        if isinstance(mark, Dots):
            points = points[np.isfinite(points).all(1)]
            distinct = np.unique(np.rint(points * 2 / mark.size), axis=0, return_index=True)[1]
            return "".join(f"M{x:g} {y:g}{glyph(mark)}" for x, y in points[distinct].tolist())
        points = thinned(points) if len(points) else points
        known = np.isfinite(points).all(1)
        begins = ~np.r_[False, known[:-1]][known]
        steps = zip(points[known].tolist(), begins, strict=True)
        return "".join(f"M{x:g} {y:g}h0" if first else f"L{x:g} {y:g}" for (x, y), first in steps)  # h0: a lone point

    @property
    def legend(self) -> list[Mark]:
        marks = [mark for mark in self.panel.marks if isinstance(mark, Mark) and not isinstance(mark, Text)]
        return [mark for mark in marks if mark.label]


def glyph(dots: Dots) -> str:
    """SVG path data, from the dot's centre."""
    radius = dots.size / 2
    return {
        "circle": f"m-{radius:g} 0a1 1 0 0 0 {dots.size:g} 0a1 1 0 0 0 -{dots.size:g} 0",
        "up": f"m0 -{radius:g}l{radius:g} {dots.size:g}h-{dots.size:g}z",
        "down": f"m0 {radius:g}l{radius:g} -{dots.size:g}h-{dots.size:g}z",
        "dash": f"m-{radius:g} -1h{dots.size:g}v2h-{dots.size:g}z",
    }[dots.shape]


def swatch(mark: Mark) -> str:
    """SVG path data for the legend, around the origin."""
    if isinstance(mark, Dots):
        return f"M0 0{glyph(mark)}"
    return "M-6 -6h12v12h-12z" if isinstance(mark, Area) else "M-10 0h20"


def thinned(points: np.ndarray) -> np.ndarray:
    """Of each run of points (n, 2) in one narrow column: the first, last, lowest and highest, and every gap."""
    columns = np.where(np.isfinite(points).all(1), np.floor(points[:, 0] * COLUMNS_PER_PIXEL), -np.inf)
    begins = np.r_[True, columns[1:] != columns[:-1]]
    first = np.flatnonzero(begins)
    last = np.r_[first[1:], len(points)] - 1
    by_height = np.lexsort((points[:, 1], np.cumsum(begins)))
    return points[np.unique([first, last, by_height[first], by_height[last]])]


def round_ticks(limits: Limits, most: float) -> dict[float, str]:
    """At multiples of 1, 2 or 5 times a power of ten."""
    low, high = sorted(map(float, limits))
    if not low < high:
        return {low: f"{low:g}"}
    least_step = (high - low) / max(most, 5)  # so that there are at least two
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least_step))
    step = steps[steps >= least_step][0]
    multiples = range(int(np.ceil(low / step - 1e-9)), int(np.floor(high / step + 1e-9)) + 1)
    style = f".{max(0, -int(np.floor(np.log10(step) + 1e-9)))}f" if 1e-5 < step < 1e6 else ".10g"
    return {multiple * step: f"{multiple * step:{style}}".replace("-", "−") for multiple in multiples}


def limits_around(panels: Sequence[Panel], axis: int) -> Limits:
    marks = [mark for panel in panels for mark in panel.marks]
    values = np.concatenate([[], *(mark.points[:, axis] for mark in marks)])
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    padding = PADDING * (high - low if not np.isclose(low, high, rtol=1e-9, atol=0) else abs(high) or 1)
    stands_on_zero = low == 0 and any(isinstance(mark, Area) for mark in marks)
    return (0 if stands_on_zero else low - padding), high + padding


def boxes(figure: Figure) -> list[Box]:
    """Panels on one scale have the same margins. So have those of one kind in a column, which then line up."""
    panels = figure.panels
    columns = np.arange(len(panels)) % len(figure.widths)
    limits = [_limits(panel, panels if figure.same_limits else [panel]) for panel in panels]
    rooms = np.array([_rooms(panel, y, figure.height) for panel, (_, y) in zip(panels, limits, strict=True)])
    to_scale = np.array([panel.to_scale for panel in panels])
    placed = []
    for panel, column, own_limits in zip(panels, columns.tolist(), limits, strict=True):
        alike = figure.same_limits | (columns == column) & (to_scale == panel.to_scale)
        left, right = rooms[alike].max(0).tolist()
        width = PAGE_WIDTH * figure.widths[column] / sum(figure.widths)
        placed.append(_box(panel, own_limits, (width, figure.height), (left, right)))
    return placed


def _limits(panel: Panel, sharing: Sequence[Panel]) -> tuple[Limits, Limits]:
    x, y = (
        given if given and given[0] != given[1] else limits_around(sharing, axis)
        for axis, given in enumerate((panel.x_limits, panel.y_limits))
    )
    return x, y


def _bottom_room(panel: Panel) -> float:
    return EDGE + LABEL_ROOM * (panel.has_axes + bool(panel.x_label))


def _y_ticks(panel: Panel, limits: Limits, height: float) -> Mapping[float, str]:
    if not panel.has_axes:
        return {}
    return panel.y_ticks or round_ticks(limits, (height - _bottom_room(panel)) / TICK_SPACING[1])


def _colour_ticks(panel: Panel) -> Mapping[float, str]:
    return round_ticks((panel.colour_bar.low, panel.colour_bar.high), 7) if panel.colour_bar else {}


def _rooms(panel: Panel, y_limits: Limits, height: float) -> tuple[float, float]:
    """What the text takes on the left and on the right."""

    def room(ticks: Iterable[str], label: str) -> float:
        return EDGE + DIGIT_WIDTH * max(map(len, ticks), default=0) + LABEL_ROOM * bool(label)

    left = room(_y_ticks(panel, y_limits, height).values(), panel.y_label)
    right = room(_colour_ticks(panel).values(), panel.colour_label) + COLOUR_BAR_ROOM * bool(panel.colour_bar)
    return left, right + EDGE * panel.has_axes


def _box(panel: Panel, limits: tuple[Limits, Limits], cell: tuple[float, float], margins: tuple[float, float]) -> Box:
    room = np.array([cell[0] - sum(margins), cell[1] - EDGE - _bottom_room(panel)])
    spans = np.ptp(limits, axis=1)
    width, height = (spans * (room / spans).min() if panel.to_scale else room).round(1).tolist()
    x = Axis(limits[0], 0, width)
    y = Axis(limits[1], height, 0)
    bar = panel.colour_bar
    colour_ticks = Axis((bar.low, bar.high), height, 0).placed(_colour_ticks(panel)) if bar else []
    x_ticks = panel.x_ticks or round_ticks(x.limits, width / TICK_SPACING[0])
    used_height = height + EDGE + _bottom_room(panel)
    return Box(
        panel=panel,
        size=(round(cell[0], 1), round(used_height, 1)),
        left=round(margins[0] + (room[0] - width) / 2, 1),
        x=x,
        y=y,
        x_ticks=x.placed(x_ticks) if panel.has_axes else [],
        y_ticks=y.placed(_y_ticks(panel, y.limits, used_height)),
        colour_ticks=colour_ticks,
        margins=margins,
    )
