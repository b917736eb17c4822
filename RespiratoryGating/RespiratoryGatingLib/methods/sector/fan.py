"""The shape that a probe scans: a fan or a rectangle, fitted round the pixels that hold echoes.

The fan's sides are fitted by RANSAC, and its arcs are centred where they meet. Every mask is (rows, columns).
"""

import cv2
import numpy as np

from OrganMotionLib.methods.masks import convex_hull

ON_LINE = 1.5  # pixels
TRIALS = 24  # rows, through each pair of which a side is tried
LEAST_SIDE = 0.15  # of the rows, along which a side must be straight
LEAST_SPREAD = 0.1  # columns a row, by which the sides of a fan part
FILLS_PICTURE = 0.9  # MR does, and so does a picture that was cut from within the sector
FILLS_RECTANGLE = 0.97
NARROW_END = 0.8  # of the area of the other half
MOST_LEFT_OUT = 0.004  # of the echoes' pixels: a logo that touches the sector, or a codec's halo


def scanned_shape(echoes: np.ndarray) -> np.ndarray:
    """The fan or rectangle round `echoes`; their convex hull if they show neither. Both are (rows, columns) masks."""
    hull = convex_hull(echoes)
    left, top, width, height = cv2.boundingRect(hull.view(np.uint8))
    rectangle = np.zeros_like(hull)
    rectangle[top : top + height, left : left + width] = True
    step = -1 if probe_is_below(hull) else 1
    fan = _fan(echoes[::step])
    if fan is not None and np.sum(echoes & ~fan[::step]) <= MOST_LEFT_OUT * echoes.sum():
        return fan[::step] & rectangle
    if hull.mean() > FILLS_PICTURE:
        return np.ones_like(hull)
    return rectangle if hull.sum() > FILLS_RECTANGLE * rectangle.sum() else hull


def near_field(echoes: np.ndarray) -> np.ndarray:
    """A (rows, columns) mask between the fan's sides, nearer to the probe than the middle of `echoes`."""
    step = -1 if probe_is_below(echoes) else 1
    found = _wedge(echoes[::step])
    if found is None:
        return np.zeros_like(echoes)
    between, radius = found
    return np.asarray(between & (radius < np.median(radius[echoes[::step]])))[::step]


def eroded(mask: np.ndarray, pixels: int) -> np.ndarray:
    """A (rows, columns) mask less a rim that is so wide. The picture's own edge is no rim."""
    return cv2.erode(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)).view(bool)


def probe_is_below(sector: np.ndarray) -> bool:
    """A (rows, columns) fan is narrow at the probe. Children's hearts are often shown with that end down."""
    widths = sector.sum(1)
    widths = widths[widths > 0]
    return bool(widths[len(widths) // 2 :].sum() < NARROW_END * widths[: len(widths) // 2].sum())


def _fan(echoes: np.ndarray) -> np.ndarray | None:
    """Two straight sides that meet above the echoes, and two arcs about that apex."""
    found = _wedge(echoes)
    if found is None:
        return None
    between, radius = found
    depths = radius[echoes & between]
    return np.asarray(between & (radius >= depths.min() - 0.5) & (radius <= depths.max() + 0.5))


def _wedge(echoes: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A mask of what lies between the two sides, and each pixel's distance from their apex."""
    rows = np.flatnonzero(echoes.any(1))
    first = echoes[rows].argmax(1)
    last = echoes.shape[1] - 1 - echoes[rows, ::-1].argmax(1)
    left = _side(rows, -first)
    right = _side(rows, last)
    if left is None or right is None or left[0] + right[0] < LEAST_SPREAD:
        return None
    apex_row = -(left[1] + right[1]) / (left[0] + right[0])
    apex_column = right[0] * apex_row + right[1]
    row, column = np.indices(echoes.shape, np.float32)
    between = (-column <= left[0] * row + left[1] + 1) & (column <= right[0] * row + right[1] + 1)
    radius = np.hypot(row - np.float32(apex_row), column - np.float32(apex_column))
    return (between, radius) if (echoes & between).any() else None


def _side(rows: np.ndarray, reach: np.ndarray) -> np.ndarray | None:
    """Slope and intercept of the line that most rows reach out to, and few beyond: RANSAC, with fixed trials."""
    uncut = reach < reach.max() - ON_LINE  # the screen may cut off the fan's corner
    least = max(3, LEAST_SIDE * len(rows))
    rows = rows[uncut]
    reach = reach[uncut]
    if len(rows) < least:
        return None
    trials = np.unique(np.linspace(0, len(rows) - 1, TRIALS).astype(int))
    upper, lower = trials[np.array(np.triu_indices(len(trials), 1))]
    slopes = (reach[lower] - reach[upper]) / (rows[lower] - rows[upper])
    beyond = reach - reach[upper, None] - slopes[:, None] * (rows - rows[upper, None])
    on_line = np.abs(beyond) <= ON_LINE
    # A side that leans inwards is the far arc.
    score = (on_line.sum(1) - 2 * np.sum(beyond > 2 * ON_LINE, 1)) * (slopes > LEAST_SPREAD / 4)
    if score.max(initial=0) < least:
        return None
    inliers = on_line[score.argmax()]
    return np.polyfit(rows[inliers], reach[inliers], 1)
