"""Random B-mode clips without text, far more varied than any one scanner's (domain randomisation).

Speckle is the envelope of complex Gaussian scatterers under a Gaussian point-spread function, along beams that are then
log-compressed and scan-converted. Every picture is (rows, columns), in grey levels of 255 unless it says dB.
"""

import cv2
import numpy as np


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def field(rng, shape, down, across):
    """Smooth noise of unit SD, whose grains are about so many pixels `down` and `across`."""
    coarse = rng.standard_normal((int(shape[0] / down) + 2, int(shape[1] / across) + 2), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def warped(rng, picture, reach, grain):
    row, column = np.indices(picture.shape, np.float32)
    down, across = (reach * field(rng, picture.shape, grain, grain) for _ in range(2))
    return cv2.remap(picture, column + across, row + down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def echogenicity(rng, shape):
    """dB, in (depth, beam): organs, cavities, their walls, layers of muscle and shadows."""
    level = sum(rng.uniform(0, most) * field(rng, shape, grain, grain) for grain, most in ((110, 11), (35, 7), (9, 4)))
    for _ in range(rng.integers(4)):
        grain = log_uniform(rng, 15, 140)
        outline = field(rng, shape, grain, grain) + rng.uniform(0, 0.3) * field(rng, shape, grain / 5, grain / 5)
        outline = (outline - rng.uniform(0.2, 1.5)) * grain  # about the distance in pixels
        level += rng.uniform(-50, 18) * np.clip(outline / log_uniform(rng, 1, 15), 0, 1)
        level += rng.uniform(0, 25) * np.maximum(1 - np.abs(outline) / log_uniform(rng, 1.5, 12), 0)
    if rng.random() < 0.6:
        layers = warped(
            rng, field(rng, shape, log_uniform(rng, 1.5, 9), log_uniform(rng, 12, 150)), rng.uniform(1, 14), 80
        )
        level += rng.uniform(4, 14) * layers * np.clip(field(rng, shape, 120, 400) + 0.5, 0, 1)
    beams = field(rng, shape, 500, log_uniform(rng, 2, 60))
    return level + rng.uniform(0, 9) * beams * np.clip(field(rng, shape, 200, 200), 0, 1)


def reflectors(rng, shape):
    """dB: bright spots and short lines, such as wires, chordae and leaflets."""
    spots = np.zeros(shape, np.float32)
    for _ in range(int(log_uniform(rng, 1, 150))):
        start = rng.uniform((0, 0), shape[::-1])
        end = start + rng.normal(0, (log_uniform(rng, 0.5, 20), log_uniform(rng, 0.3, 6)))
        cv2.line(spots, np.int32(start), np.int32(end), rng.uniform(8, 35), int(rng.integers(1, 4)))
    return spots


def beams_of(rng, shape):
    """(depth, beam, 2) grey levels before scan conversion: one anatomy, with other speckle and reflectors in each."""
    anatomy = echogenicity(rng, shape)
    level = np.dstack([anatomy + reflectors(rng, shape) for _ in range(2)])
    amplitude = 10 ** (level / 20) + log_uniform(rng, 0.003, 0.1)
    axial = log_uniform(rng, 0.35, 1.8)
    lateral = axial * log_uniform(rng, 0.8, 4)
    looks = rng.choice([1, 1, 1, 2, 3])  # of spatial compounding
    intensity = 0
    for _ in range(2 * looks):  # in phase, and in quadrature
        scatterers = rng.standard_normal(amplitude.shape, np.float32) * amplitude
        intensity += cv2.GaussianBlur(scatterers, (0, 0), sigmaX=lateral, sigmaY=axial) ** 2
    decibels = 10 * np.log10(intensity + 1e-12)
    smooth = cv2.GaussianBlur(decibels, (0, 0), log_uniform(rng, 0.7, 3))
    decibels += (smooth - decibels) * np.clip(rng.uniform(-0.8, 1.2), 0, 1)  # speckle reduction
    grey = (decibels - np.median(decibels[::4, ::4])) / rng.uniform(28, 80) + rng.uniform(0.08, 0.65)
    return 255 * np.clip(grey, 0, 1) ** rng.uniform(0.9, 2)


def scan_geometry(rng, shape):
    """Each pixel's (beam, depth) from 0 to 1, for a phased, a convex or a linear array. The screen may cut it off."""
    row, column = np.indices(shape, np.float32)
    depth = shape[0] * rng.uniform(0.8, 1.7)
    column -= shape[1] * rng.uniform(0.3, 0.7)
    row -= rng.uniform(min(-20, shape[0] * 0.9 - depth), 50)
    if rng.random() < 0.25:
        return column / (shape[1] * rng.uniform(0.7, 1.5)) + 0.5, row / depth
    radius = 0 if rng.random() < 0.6 else rng.uniform(0.05, 0.8) * depth
    return np.arctan2(column, row + radius) / rng.uniform(0.9, 1.7) + 0.5, (
        np.hypot(column, row + radius) - radius
    ) / depth


def dead_leaves(rng, shape):
    """Overlapping ellipses, and winding planes of fat, with the sharp edges of MR, which a file need not declare."""
    picture = np.zeros(shape, np.uint8)
    for size in np.sort([log_uniform(rng, 1, 90) for _ in range(int(log_uniform(rng, 200, 900)))])[::-1]:
        axes = (int(size), int(size * rng.uniform(0.1, 1)))
        centre = np.int32(rng.uniform((0, 0), shape[::-1]))
        cv2.ellipse(picture, centre, axes, rng.uniform(0, 180), 0, 360, 255 * rng.random() ** 2, -1, cv2.LINE_AA)
    picture = warped(rng, picture.astype(np.float32), rng.uniform(1, 4), 14)
    for _ in range(rng.integers(4)):
        grain = log_uniform(rng, 3, 16)
        planes = np.maximum(1 - np.abs(field(rng, shape, grain, grain) - rng.uniform(0, 1.5)) * grain / 2, 0)
        picture += (rng.uniform(0, 255) - picture) * planes * np.clip(2 * field(rng, shape, 30, 30) - 1, 0, 1)
    noise = rng.uniform(0, 9) * rng.standard_normal(shape, np.float32)
    return rng.uniform(0.4, 1) * cv2.GaussianBlur(picture + noise, (0, 0), rng.uniform(0.3, 1.2))


def clip(rng, shape, count):
    """`count` frames in bytes, and the (beam, depth) of `scan_geometry`."""
    beam, depth = (np.float32(each) for each in scan_geometry(rng, shape))
    inside = ((np.abs(beam - 0.5) < 0.5) & (np.abs(depth - 0.5) < 0.5)).astype(np.float32)
    inside = cv2.GaussianBlur(inside, (0, 0), rng.choice([0.1, 0.6]))
    is_ultrasound = rng.random() < 0.9
    if is_ultrasound:
        source = beams_of(rng, (int(rng.uniform(0.5, 1.4) * shape[0]), int(log_uniform(rng, 90, 450))))
        across = beam * source.shape[1]
        down = depth * source.shape[0]
    else:
        source = np.dstack([dead_leaves(rng, shape)] * 2)
        down, across = np.indices(shape, np.float32)
    source = source.astype(np.float32)
    speed = log_uniform(rng, 0.05, 8) * np.clip(depth * 3, 0.05, 1)  # pixels a frame; the skin is nearly still
    velocity = [speed * field(rng, shape, 150, 150) for _ in range(2)]
    interpolation = rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_NEAREST], p=[0.65, 0.3, 0.05])
    background = 0 if rng.random() < 0.8 else rng.uniform(0, 30)
    floor = background * (rng.random() < 0.5)
    noise = log_uniform(rng, 0.3, 5) * (rng.random() < 0.35)
    enhance = enhancement(rng)
    renewal = (
        log_uniform(rng, 0.03, 2) * np.clip(depth * 3, 0.1, 1) * (1 + field(rng, shape, 60, 60) / 2)
    )  # radians a frame
    repeats = rng.choice([0, 0, 0.25, 0.6])  # the share of frames that a video only repeats
    frames = []
    for time in range(count):
        if frames and rng.random() < repeats:
            frames.append(frames[-1])
            continue
        places = across + time * velocity[0], down + time * velocity[1]
        both = cv2.remap(source, *places, int(interpolation), borderMode=cv2.BORDER_REFLECT)
        frame = both[..., 0] + (both[..., 1] - both[..., 0]) * np.sin(time * renewal) ** 2
        if noise:
            frame += noise * rng.standard_normal(shape, np.float32)
        frames.append(in_bytes(np.maximum(enhance(frame), floor) * inside + background * (1 - inside)))
    return frames, beam, depth


def enhancement(rng):
    """What a scanner does to the converted picture: nothing, sharpening, or smoothing that keeps edges."""
    sigma = rng.uniform(0.7, 2)
    gain = rng.uniform(0.3, 1.5)
    step = rng.choice([2, 4, 8])
    choices = [
        lambda frame: frame,
        lambda frame: frame,
        lambda frame: frame + gain * (frame - cv2.GaussianBlur(frame, (0, 0), sigma)),
        lambda frame: cv2.medianBlur(frame, 3 if sigma < 1.3 else 5),
        lambda frame: cv2.GaussianBlur(frame, (0, 0), sigma),
        lambda frame: np.rint(frame / step) * step,
    ]
    return choices[rng.integers(len(choices))]


def in_bytes(picture):
    return cv2.convertScaleAbs(np.maximum(picture, 0))
