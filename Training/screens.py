"""Labelled pictures to train on: echoes under marks and text, stored as clinics store them."""

from fractions import Fraction

import av
import cv2
import echoes
import numpy as np
import overlays

from RespiratoryGatingLib.methods.sector.dither import is_dithered, without_dither
from RespiratoryGatingLib.methods.sector.network import CELL

SHAPE = (320, 384)
FRAMES = 6
NO_TEXT, TEXT, UNSURE = range(3)
VISIBLE = 0.25  # the correlation of a picture's Laplacian with its ink's. Fainter ink is not held against the network
LEAST_INK = 3  # grey levels of that Laplacian, RMS
BAYER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]]) / 16


def through_codec(frames, name, options):
    encoder = av.CodecContext.create(name, "w")
    encoder.height, encoder.width = frames[0].shape
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = Fraction(1, 30)
    encoder.thread_count = 1
    encoder.options = options
    packets = []
    for time, frame in enumerate(frames):
        picture = av.VideoFrame.from_ndarray(frame, "gray").reformat(format="yuv420p")
        picture.pts = time
        packets += encoder.encode(picture)
    decoder = av.CodecContext.create(encoder.codec.canonical_name, "r")
    decoder.thread_count = 1
    decoded = [frame for packet in [*packets, *encoder.encode(), None] for frame in decoder.decode(packet)]
    return [frame.to_ndarray(format="gray") for frame in decoded]


def stored(rng, frames, lossless):
    """As JPEG, MPEG-4 or H.264; or unchanged, with the probability `lossless`."""
    if rng.random() < lossless:
        return frames
    kind = rng.random()
    if kind < 0.18:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(45, 95))]
        return [cv2.imdecode(cv2.imencode(".jpg", frame, quality)[1], cv2.IMREAD_GRAYSCALE) for frame in frames]
    key_frames = rng.choice(["4", "12", "12"])  # frames apart
    if kind < 0.68:
        quantiser = str(rng.integers(2, 6))
        return through_codec(frames, "mpeg4", {"qmin": quantiser, "qmax": quantiser, "g": key_frames})
    return through_codec(frames, "libx264", {"crf": str(rng.integers(16, 32)), "preset": "veryfast", "g": key_frames})


def dithered(rng, frames):
    """As a GIF holds them, and as the product then smooths them."""
    dots = np.tile(BAYER, np.array(SHAPE) // 4)
    step = rng.choice([16, 36, 36])
    frames = [np.uint8(np.minimum(np.floor(frame / step + dots) * step, 255)) for frame in frames]
    return list(map(without_dither, frames)) if is_dithered(frames[0]) else frames


def blended(frame, opacity, level):
    return cv2.convertScaleAbs(frame + (level - frame) * opacity)


def shows(picture, ink):
    """A mask of where the picture's Laplacian goes with the ink's."""

    def pooled(values):
        return cv2.blur(values, (21, 9))

    seen = cv2.Laplacian(picture.astype(np.float32), -1)
    drawn = cv2.Laplacian(ink, -1)
    power = pooled(drawn**2)
    return (power > LEAST_INK**2) & (pooled(seen * drawn) > VISIBLE * np.sqrt(np.abs(power * pooled(seen**2))))


def labels(is_shown, lines):
    """(cells down, cells across) of NO_TEXT, TEXT and UNSURE. lines: a mask of where text is, was or will next be."""

    def in_cells(mask):
        return cv2.resize(mask.astype(np.float32), None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)

    near = cv2.dilate(lines.view(np.uint8), np.ones((9, 25), np.uint8))
    choices = [in_cells(is_shown & lines) > 0.35, in_cells(near) > 0]
    return np.select(choices, [TEXT, UNSURE], NO_TEXT).astype(np.uint8)


def without_text(rng):
    frames, beam, depth = echoes.clip(rng, SHAPE, FRAMES)
    if rng.random() < 0.1:
        frames = [blended(frame, *overlays.doppler_layer(rng, SHAPE)) for frame in frames]
    for first in (0, rng.integers(FRAMES)):  # some marks come late
        if rng.random() < (0.1 if first else 0.45):
            marks = overlays.marks_layer(rng, beam, depth), np.float32(rng.uniform(110, 255))
            frames[first:] = [blended(frame, *marks) for frame in frames[first:]]
    if rng.random() < 0.03:  # the probe is put down, or the depth is changed
        frames[FRAMES // 2 :] = echoes.clip(rng, SHAPE, FRAMES // 2)[0]
    return stored(rng, frames, lossless=0.5)


def examples(seed, fonts):
    """One clip's frames and their mean, each as (the picture before, itself, the one after) and its `labels`."""
    rng = np.random.default_rng(seed)
    clean = without_text(rng)
    opacity, level, lines = overlays.text_layer(rng, np.mean(clean, 0), fonts)
    first = rng.integers(-3, FRAMES, overlays.MOST_LINES)[lines]
    last = first + rng.choice([1, 1, 2, 3, 99, 99], overlays.MOST_LINES)[lines] - np.minimum(first, 0)
    burned = [blended(frame, opacity * ((first <= time) & (time < last)), level) for time, frame in enumerate(clean)]
    if rng.random() < 0.12:  # the screen was filmed, or scaled up
        sigma = rng.uniform(0.5, 1.3)
        clean, burned = ([cv2.GaussianBlur(frame, (0, 0), sigma) for frame in frames] for frames in (clean, burned))
    kept = dithered(rng, burned) if rng.random() < 0.07 else stored(rng, burned, lossless=0.25)
    inks = np.subtract(burned, clean, dtype=np.float32)
    for time, picture in enumerate(kept):
        before = max(time - 1, 0)
        after = min(time + 1, FRAMES - 1)
        is_shown = shows(picture, inks[time])
        for other in (before, after):  # on still tissue, the faintest text shows as it comes or goes
            is_switched = (first <= time) & (time < last) & ((other < first) | (last <= other))
            is_shown |= is_switched & shows(np.subtract(picture, kept[other], dtype=np.float32), inks[time])
        yield (kept[before], picture, kept[after]), labels(is_shown, (lines > 0) & (first <= time + 1))
    mean = echoes.in_bytes(np.mean(kept, 0))
    yield (mean,) * 3, labels(shows(mean, inks.mean(0)), lines > 0)
