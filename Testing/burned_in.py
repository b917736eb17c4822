"""Text burned into frames as scanners do it, and how much of it a picture still shows."""

from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FONTS = [
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSerif",
    "DejaVuSansMono",
    "DejaVuSans-Oblique",
    "STIXGeneral",
    "plotter",
]


def ink(shape, text, font, height, middle):
    """Opacity, 0 to 1, of smooth lettering `height` pixels to the em, centred on (column, row)."""
    if font == "plotter":
        width = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, height / 30, 1)[0][0]
        corner = (int(middle[0] - width / 2), int(middle[1] + height / 3))
        blank = np.zeros(shape, np.uint8)
        return cv2.putText(blank, text, corner, cv2.FONT_HERSHEY_SIMPLEX, height / 30, 255, 1, cv2.LINE_AA) / 255
    picture = Image.new("L", shape[::-1])
    face = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf", f"{font}.ttf"), height)
    ImageDraw.Draw(picture).text(tuple(middle), text, 255, face, anchor="mm")
    return np.asarray(picture) / 255


def burn(frames, opacity, level=255):
    opacity = opacity.astype(np.float32)
    return [np.rint(frame * (1 - opacity) + level * opacity).astype(np.uint8) for frame in frames]


def likeness(picture, opacity):
    """The correlation of the picture's Laplacian with the ink's, around the ink."""
    left, top, width, height = cv2.boundingRect((opacity > 0.1).view(np.uint8))
    box = np.s_[max(0, top - 4) : top + height + 4, max(0, left - 4) : left + width + 4]
    seen, drawn = (cv2.Laplacian(np.asarray(image, float)[box], -1).ravel() for image in (picture, opacity))
    return abs(np.corrcoef(seen, drawn)[0, 1]) if np.ptp(seen) else 0.0
