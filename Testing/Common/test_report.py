"""A report's figures, read back from its page as a reader would: by the ticks on their axes."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from OrganMotionLib.methods.polydata import contour, isoline
from OrganMotionLib.report.figure import Dots, Figure, Line, Panel, Scale, Text
from OrganMotionLib.report.page import write_page
from OrganMotionLib.report.plots import bins_panel, image_panel
from OrganMotionLib.report.raster import VIRIDIS, nearest_triangles


@pytest.fixture
def drawn(tmp_path):
    def draw(panel):
        write_page(tmp_path / "page.html", "Title", figures={"Caption": Figure([panel], 300)})
        return ElementTree.fromstring(
            re.search("<figure>.*</figure>", (tmp_path / "page.html").read_text("utf-8"), re.S)[0]
        )

    return draw


def strokes(figure):
    """Those of the first mark, each (n, 2) in the units of the tick labels."""
    fits = []
    for axis in "xy":
        ticks = [(float(text.get(axis)), text.text) for text in figure.findall(f".//text[@class='{axis}']")]
        assert 2 <= len({text for _, text in ticks}) == len(ticks) <= 18
        fits.append(
            np.polynomial.Polynomial.fit([at for at, _ in ticks], [float(t.replace("−", "-")) for _, t in ticks], 1)
        )
    path = figure.find(".//svg/svg/path").get("d").replace("h0", "")
    pixels = [np.array([point.split() for point in stroke.split("L")], float) for stroke in path.split("M")[1:]]
    return [np.column_stack([fit(each) for fit, each in zip(fits, points.T, strict=True)]) for points in pixels]


def pixels(image):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(image.get("href").partition(",")[2]))))


@pytest.mark.parametrize("seed", range(25))
def test_a_line_reads_off_its_axes_at_any_size_and_offset(drawn, seed):
    rng = np.random.default_rng(seed)
    sizes = 10 ** rng.uniform(-8, 9, 2)
    points = sizes * (rng.normal(size=(12, 2)) + rng.uniform(-1, 1, 2) * 10 ** rng.uniform(-1, 3, 2))
    (read,) = strokes(drawn(Panel([Line(*points.T)])))
    assert (np.abs(read - points) < 0.002 * np.ptp(points, axis=0)).all()


def test_a_long_signal_keeps_its_spikes_and_gaps_in_a_small_page(drawn):
    values = np.random.default_rng(0).normal(size=300_000)
    values[[1234, 200_001]] = 9, -7
    values[100_000:110_000] = np.nan
    times = np.arange(len(values))
    figure = drawn(Panel([Line(times, values), Dots(times, values, size=4)]))
    before, after = strokes(figure)
    assert [before[:, 1].max(), after[:, 1].min()] == pytest.approx([9, -7], abs=0.02)
    assert [before[-1, 0], after[0, 0]] == pytest.approx([100_000, 110_000], abs=50)
    assert len(before) + len(after) < 8000
    assert len(ElementTree.tostring(figure)) < 1_500_000


@pytest.mark.parametrize("values", [[], [np.nan] * 3, [0], [0, 0], [5, 5], [1, np.inf, 2]])
def test_marks_without_a_range_still_get_axes(drawn, values):
    figure = drawn(Panel([Line(range(len(values)), values), Dots(range(len(values)), values)]))
    assert sum(map(len, strokes(figure))) == np.isfinite(values).sum()
    assert not re.search(b"nan|inf", ElementTree.tostring(figure))


def test_bars_stand_on_zero_at_their_bins(drawn):
    corners = np.array(strokes(drawn(bins_panel([30, 12, 27], "Frames"))))
    assert corners[:, :, 0].mean(1) == pytest.approx([0, 1, 2], abs=0.01)
    assert np.ptp(corners[:, :, 1], axis=1) == pytest.approx([30, 12, 27], abs=0.05)
    assert corners[:, :, 1].min(1) == pytest.approx(0, abs=0.05)


def test_text_in_a_figure_stays_text(drawn):
    text = '<b>"a" & $x^{$ 肝'
    marks = [Line([0, 1], [0, 1], label=text), Text(0, 0, label=text)]
    figure = drawn(Panel(marks, title=text, x_label=text, y_label=text, x_ticks={0: text}))
    assert list(figure.itertext()).count(text) == 6


def test_images_keep_their_window_colours_and_holes(drawn):
    values = np.array([[-50, 0, 20], [100, 300, 60]], np.int16)
    assert pixels(drawn(image_panel(values, "", Scale(0, 100))).find(".//image")).tolist() == [
        [0, 0, 51],
        [255, 255, 153],
    ]
    colour = np.array([[[255, 0, 0], [0, 10, 200]]], np.uint8)
    assert (pixels(drawn(image_panel(colour, "")).find(".//image")) == colour).all()

    scale = Scale(0, 1, VIRIDIS)
    image, bar = map(pixels, drawn(image_panel(np.array([[0, 1, np.nan]]), "", scale, colour_bar=scale)).iter("image"))
    assert image[0, :2, :3].tolist() == [[68, 1, 84], [253, 231, 37]] == bar[[-1, 0], 0].tolist()
    assert image[0, :, 3].tolist() == [255, 255, 0]


def test_a_large_image_is_averaged_down_to_the_page(drawn):
    stripes = np.tile(np.uint8([0, 200]), (50, 30_000))
    shown = pixels(drawn(image_panel(stripes, "", Scale(0, 255), to_scale=False)).find(".//image"))
    assert shown.shape[1] <= 2000 and np.abs(shown - 100.0).max() < 5


@pytest.mark.parametrize("winding", [1, -1])
def test_a_surface_shows_its_near_side_where_it_lies(winding):
    k, j, i = np.indices((30, 40, 50))
    points, triangles = contour(np.sqrt((i - 30) ** 2 + (j - 15) ** 2 + (k - 14) ** 2), 10)
    shown, x, y = nearest_triangles(points, triangles[:, ::winding])
    rows, columns = np.nonzero(shown >= 0)
    centres = points[triangles].mean(1)[shown[rows, columns]]
    assert len(rows) / shown.size == pytest.approx(np.pi / 4, abs=0.02)
    assert centres[:, 2].min() > 13
    assert np.abs(np.interp(columns, (0, shown.shape[1]), x) - centres[:, 0]).max() < 1
    assert np.abs(np.interp(rows, (0, shown.shape[0]), y) - centres[:, 1]).max() < 1


def test_an_outline_lies_between_the_pixels():
    rows, columns = np.indices((30, 40))
    x, y = isoline(np.hypot(columns - 22.3, rows - 11.6), 8)
    assert x.size > 50 and np.abs(np.hypot(x - 22.3, y - 11.6) - 8).max() < 0.03
    assert isoline(np.zeros((30, 40)), 0.5).size == 0
