"""What a report shows as pixels: images, colour maps and surfaces."""

import base64

import cv2
import numpy as np

from OrganMotionLib.report.figure import Limits, Scale

VIRIDIS = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1] / 255
MOST_SAMPLES_PER_PIXEL = 2  # of the page: nearly 300 an inch on A4
SURFACE_PIXELS = 512  # along the longer side
SUBPIXEL_BITS = 4


def png(values: np.ndarray, scale: Scale, width: float, height: float) -> str:
    """A `Picture`'s values as a data URL, for a place of that size on the page."""
    wanted = np.ceil(MOST_SAMPLES_PER_PIXEL * np.abs([width, height])).clip(1, values.shape[1::-1]).astype(int)
    shares = (values.astype(np.float32) - float(scale.low)) / (float(scale.high) - float(scale.low) or 1)
    levels = np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)
    table = np.rint(255 * scale.rgb(np.linspace(scale.low, scale.high, 256))).astype(np.uint8)
    if values.ndim == 3:
        pixels = levels[..., 2::-1]
    elif np.isnan(values).any():
        pixels = np.dstack([table[:, ::-1].take(levels, 0), np.uint8(255) * ~np.isnan(values)])
    else:
        pixels = table[:, 0].take(levels) if not np.ptp(table, axis=1).any() else table[:, ::-1].take(levels, 0)
    encoded = cv2.imencode(".png", cv2.resize(pixels, wanted.tolist(), interpolation=cv2.INTER_AREA))[1]
    return "data:image/png;base64," + base64.b64encode(encoded).decode("ascii")


def nearest_triangles(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, Limits, Limits]:
    """Which triangle each pixel shows, or -1, by the painter's algorithm; and the edges, as a `Picture` takes them.

    points: (n, 3), to the right, upwards and towards the viewer. triangles: (m, 3), all wound the same way.
    """
    low = points[:, :2].min(0)
    high = points[:, :2].max(0)
    pixel = (high - low).max() / SURFACE_PIXELS
    size = np.ceil((high - low) / pixel).astype(int).clip(1)
    corners = ((points[:, :2] - (low[0], high[1])) / (pixel, -pixel) - 0.5)[triangles]
    depths = points[triangles, 2].mean(1)
    areas = np.linalg.det(corners[:, 1:] - corners[:, :1])
    facing = np.flatnonzero(areas * (areas @ (depths - depths.mean())) >= 0)  # the sum has the winding's sign
    order = facing[np.argsort(depths[facing])]
    shown = np.full(size[::-1], -1, np.int32)
    for number, triangle in zip(
        order.tolist(), np.rint(corners[order] * 2**SUBPIXEL_BITS).astype(np.int32), strict=True
    ):
        cv2.fillConvexPoly(shown, triangle, number, cv2.LINE_8, SUBPIXEL_BITS)
    return shown, (low[0], low[0] + pixel * size[0]), (high[1], high[1] - pixel * size[1])
