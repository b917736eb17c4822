"""What scanners draw over the echoes: text, which must be found, and marks, which must stay."""

import string
from functools import cache

import cv2
import numpy as np
from echoes import field, log_uniform
from PIL import Image, ImageDraw, ImageFont

# The tests' fonts are of other families. A font's name, and the code points of a script that it has.
LATIN_FONTS = ["Liberation", "Roboto", "OpenSans", "Free", "Lato", "Cantarell", "Inconsolata", "Terminus", "Carlito"]
LATIN_FONTS += ["Nimbus", "C059", "P052", "URW", "NotoSans-", "NotoSerif-"]
OTHER_SCRIPTS = [
    ("wqy-microhei", range(0x4E00, 0x9FA0)),
    ("wqy-microhei", range(0xAC00, 0xD7A0)),
    ("wqy-microhei", range(0x30A1, 0x30F6)),
    ("LiberationSans-Regular", range(0x410, 0x450)),
    ("NotoSansArabic-Regular", range(0x627, 0x63B)),
    ("NotoSansHebrew-Regular", range(0x5D0, 0x5EB)),
    ("NotoSansThai-Regular", range(0xE01, 0xE2F)),
    ("NotoSansDevanagari-Regular", range(0x915, 0x939)),
]
MOST_LINES = 34
LONE_LETTERS = "ABCDEFGHKMNPRSTUVWXYZ2345689"  # the others are like marks, or like vessels


@cache
def font_files(folder, name):
    found = sorted(path for path in folder.rglob(f"{name}*") if path.suffix in (".ttf", ".otf", ".ttc"))
    if not found:
        raise SystemExit(f"No font {name} in {folder}")
    return found


def word(rng):
    def some(letters, most):
        return "".join(rng.choice(list(letters), rng.integers(2, most)))

    lower = string.ascii_lowercase + "aeiounrs" * 2
    kinds = [some(string.ascii_uppercase, 9), some(lower, 9).title(), some(lower, 7), some(string.digits, 8)]
    return rng.choice(kinds) + rng.choice(["", "", "", "", ",", ".", "-", ":", "/", "^"])


def line_of_text(rng, fonts):
    """(rows, columns) opacity, cut to the ink."""
    family = rng.choice(LATIN_FONTS)
    text = " ".join(word(rng) for _ in range(rng.integers(1, 4)))
    kind = rng.random()
    if kind < 0.18:
        text = rng.choice(list(LONE_LETTERS))
    elif kind < 0.27:
        family, script = OTHER_SCRIPTS[rng.integers(len(OTHER_SCRIPTS))]
        text = "".join(map(chr, rng.choice(script, rng.integers(2, 8))))
    size = int(
        log_uniform(rng, 9, 17) if rng.random() < 0.5 else log_uniform(rng, 12, 40 if rng.random() < 0.8 else 80)
    )
    face = ImageFont.truetype(rng.choice(font_files(fonts, family)), size)
    picture = Image.new("L", (int(face.getlength(text)) + 2 * size, 3 * size))
    draw = ImageDraw.Draw(picture)
    draw.fontmode = "1" if rng.random() < 0.15 else "L"
    draw.text((size, size), text, 255, face)
    if rng.random() < 0.28:
        picture = picture.rotate(rng.choice([90, -90, *rng.uniform(-65, 65, 3)]), Image.BILINEAR, expand=True)
    opacity = np.asarray(picture.crop(picture.getbbox()), np.float32) / 255
    if rng.random() < 0.12:  # the screen was scaled, or the font is drawn in coarse dots
        scale = rng.uniform((0.75, 0.8), (1.6, 1.5))
        scaled = np.maximum(np.int32(opacity.shape[::-1] * scale), 1)
        opacity = cv2.resize(opacity, scaled, interpolation=int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR])))
    if size > 15 and rng.random() < 0.12:
        opacity = cv2.GaussianBlur(np.pad(opacity, 2), (0, 0), rng.uniform(0.6, 1.5))
    return opacity


def text_layer(rng, mean, fonts):
    """Opacity, ink's grey, and each line's number from 1 in a box round it. All have the shape of the clip's `mean`."""
    opacity, level = np.zeros((2, *mean.shape), np.float32)
    lines = np.zeros(mean.shape, np.uint8)
    is_lit = (cv2.blur(mean, (5, 5)) > 8).view(np.uint8)
    rim = np.argwhere(cv2.morphologyEx(is_lit, cv2.MORPH_GRADIENT, np.ones((3, 3))))
    for number in range(1, rng.integers(8, MOST_LINES + 1)):
        ink = line_of_text(rng, fonts)
        is_on_rim = len(rim) > 0 and rng.random() < 0.25  # where black ink shows only in part
        middle = (
            rng.choice(rim) + rng.uniform(-0.5, 0.5) * np.array(ink.shape) if is_on_rim else rng.random(2) * mean.shape
        )
        top, left = (middle - np.array(ink.shape) / 2).astype(int)
        ink = ink[max(-top, 0) : len(mean) - top, max(-left, 0) : mean.shape[1] - left]
        box = np.s_[max(top, 0) : max(top, 0) + len(ink), max(left, 0) : max(left, 0) + ink.shape[1]]
        if lines[box].any() or ink.sum() < 5:
            continue
        under = np.average(mean[box], weights=ink)
        if under < 3 and not is_on_rim and rng.random() < 0.7:  # text on black is easy
            continue
        greys = [
            under + rng.uniform(-35, 35),
            under + rng.uniform(-15, 15),
            0,
            rng.uniform(0, 255),
            rng.uniform(200, 300),
        ]
        level[box] = np.clip(rng.choice(greys, p=[0.36, 0.15, 0.2, 0.11, 0.18]), 0, 255)
        opacity[box] = ink * (1 if rng.random() < 0.85 else rng.uniform(0.3, 1))
        if rng.random() < 0.06:  # a black outline, or a black label behind it
            level[box] = rng.uniform(120, 255) * ink
            opacity[box] = cv2.dilate(ink, np.ones((rng.choice([3, 31]),) * 2))
        lines[box] = number
    return opacity, level, lines


def marks_layer(rng, beam, depth):
    """(rows, columns) opacity of depth marks, cursors, calipers, a Doppler box and an ECG."""
    drawn = np.zeros(beam.shape, np.uint8)
    size = np.array(beam.shape[::-1])
    style = int(rng.choice([cv2.LINE_8, cv2.LINE_AA]))
    width = int(rng.choice([1, 1, 2]))

    def outline(mask):
        cv2.drawContours(drawn, cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, 1)[0], -1, 255, width, style)

    for _ in range(rng.integers(3)):  # along the sector's side, or along any beam
        side = rng.choice([0, 1, rng.random()])
        tick = np.int32(rng.choice([(0, 0), (0, 0), (rng.integers(2, 9), 0), (0, 3), (3, -3)]))
        dot = int(rng.integers(1, 5))
        for deep in np.arange(0, 1, log_uniform(rng, 0.015, 0.15)):
            miss = np.abs(beam[::2, ::2] - side) + np.abs(depth[::2, ::2] - deep)
            least, _, place, _ = cv2.minMaxLoc(miss)
            if least < 0.01:
                cv2.line(
                    drawn, 2 * np.int32(place), 2 * np.int32(place) + tick, 255, width if tick.any() else dot, style
                )
    for _ in range(rng.integers(5)):
        kind = int(rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS, cv2.MARKER_TRIANGLE_UP, cv2.MARKER_DIAMOND]))
        cv2.drawMarker(drawn, np.int32(rng.random(2) * size), 255, kind, int(rng.integers(4, 14)), width, style)
    if rng.random() < 0.4:
        ends = rng.random((2, 2)) * size
        if rng.random() < 0.4:  # a rule across the screen
            ends[1, 1] = ends[0, 1]
        for place in np.linspace(*ends, int(np.linalg.norm(ends[1] - ends[0]) / rng.choice([1, 1, 3, 5, 8, 14]))):
            cv2.circle(drawn, np.int32(place), width - 1, 255, -1, style)
    if rng.random() < 0.3:
        outline(
            (np.abs(beam - rng.uniform(0.3, 0.7)) < rng.uniform(0.1, 0.3))
            & (np.abs(depth - 0.5) < rng.uniform(0.1, 0.3))
        )
    if rng.random() < 0.25:
        columns = np.arange(size[0] * rng.uniform(0.3, 1))
        phase = columns % rng.uniform(30, 150)
        trace = rng.uniform(-40, 40) * np.exp(-0.3 * (phase - 8) ** 2) - 6 * np.exp(-0.02 * (phase - 28) ** 2)
        points = np.column_stack([columns, trace + size[1] * rng.uniform(0.6, 1) + rng.normal(0, 0.4, len(columns))])
        cv2.polylines(drawn, [np.int32(points)], False, 255, width, style)
    return drawn / np.float32(255)


def doppler_layer(rng, shape):
    """Opacity and grey of colour jets in one frame: a mosaic with hard edges."""
    grain = log_uniform(rng, 1, 5)
    rough = field(rng, shape, grain, grain * rng.uniform(1, 3))
    jets = field(rng, shape, 60, 35) + rng.uniform(0.05, 0.5) * rough > rng.uniform(0.8, 1.6)
    if rng.random() < 0.4:  # power Doppler shows small, branching vessels
        width = rng.uniform(0.1, 0.4)
        jets = (np.abs(field(rng, shape, 12, 12)) < width) & (
            field(rng, shape, 50, 70) + 0.4 * field(rng, shape, 5, 5) > 0.8
        )
        return cv2.GaussianBlur(jets.astype(np.float32), (0, 0), rng.uniform(0.3, 1)), np.clip(
            rng.uniform(0, 220) + 20 * rough, 0, 255
        )
    grey = rng.uniform(0, 140) + rng.uniform(0, 70) * field(rng, shape, grain, grain * rng.uniform(1, 3))
    return jets.astype(np.float32), np.clip(grey, 0, 255)
