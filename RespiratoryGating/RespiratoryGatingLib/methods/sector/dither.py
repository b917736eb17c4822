"""The pattern of dots with which a GIF makes up for its few greys. It stands still and is sharp, as ink is."""

import cv2
import numpy as np

CELL = 4  # pixels, over which the dots average to the grey that they stand for
TILE = 8  # pixels, after which an ordered dither repeats
TILES = 5  # along a side, over which the pattern is averaged: a letter is a 25th of it
STRONGEST = 24  # grey levels, about half a step of a palette of eight; more is an edge, which the comb would echo
CHEQUERED = 1.5  # mixed second difference over lateral difference: white noise has √2, and only dither more


def is_dithered(frame: np.ndarray) -> bool:
    """frame: (rows, columns), in any unit."""
    lateral = np.diff(frame.astype(np.float32), axis=1)
    mixed = np.diff(lateral, axis=0)
    return bool(np.abs(mixed).mean() > CHEQUERED * np.abs(lateral).mean())


def without_dither(picture: np.ndarray) -> np.ndarray:
    """A comb filter, then smoothing downwards only, which leaves the stems of letters sharp. (rows, columns) bytes."""
    values = picture.astype(np.float32)
    fine = np.clip(values - cv2.blur(values, (TILE, TILE)), -STRONGEST, STRONGEST)
    comb = (np.arange(TILE * (TILES - 1) + 1) % TILE == 0).astype(np.float32) / TILES
    pattern = cv2.sepFilter2D(fine, -1, comb, comb, borderType=cv2.BORDER_CONSTANT)
    brightest_dot = cv2.dilate(picture, np.ones((CELL, CELL), np.uint8))  # so that black stays black
    return cv2.convertScaleAbs(np.clip(cv2.blur(values - pattern, (1, CELL)), 0, brightest_dot))
