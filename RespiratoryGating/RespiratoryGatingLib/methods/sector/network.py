"""The log-odds of text in each part of one picture, by a small fully convolutional network.

It was trained on simulated ultrasound alone (`Training/`), and knows letters by their shape: in any grey, in part, and
across the sector's edge. So it needs no motion.
"""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import grey_opening

from OrganMotionLib.methods.parallel import WORKERS
from RespiratoryGatingLib.methods.frames import reduced

WEIGHTS = Path(__file__).with_name("text.onnx")
CELL = 8  # pixels a side, for each of the network's outputs
DETAIL = (5, 5)  # pixels, whose mean is taken off
CONTRAST_WINDOW = (11, 11)  # pixels
LEAST_CONTRAST = 0.7  # grey levels, RMS: a little over the rounding
LARGEST_CHANGE = 4.0  # times that RMS
REDUCTION = 2.5  # from each level of the pyramid to the next
FEWEST_CELLS = 10  # along the side of a level: a short word
LARGE_TYPE = 5  # cells, that a line and its halo must be tall to count at a coarse level
KEPT_NETWORKS = 4 * WORKERS


def features(before: np.ndarray, picture: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(4, rows, columns), of three (rows, columns) frames in grey levels of 255.

    The picture's detail and its change from each neighbour's, over its local RMS, so that faint ink is as plain as
    white; and the root of its grey.
    """
    values = picture.astype(np.float32)
    detail = _detail(values)
    gain = 1 / cv2.sqrt(cv2.blur(detail * detail, CONTRAST_WINDOW) + LEAST_CONTRAST**2)
    changes = [np.clip(_detail(values - other) * gain, -LARGEST_CHANGE, LARGEST_CHANGE) for other in (before, after)]
    return np.stack([detail * gain, *changes, cv2.sqrt(values / 16) - 2])


def _detail(values: np.ndarray) -> np.ndarray:
    return np.asarray(values - cv2.blur(values, DETAIL))


def text_log_odds(frames: Sequence[np.ndarray], level: int = 0) -> np.ndarray:
    """(cells down, cells across), rounded up, in the middle one of three (rows, columns) frames in bytes.

    The network sees too little of a large letter. So what is tall at the next `level` of a pyramid counts too.
    """
    rows, columns = frames[1].shape
    network = _network(threading.get_ident(), level)
    network.setInput(np.pad(features(*frames), ((0, 0), (0, rows % 2), (0, columns % 2)))[None])
    log_odds = np.array(network.forward()[0, 0])
    down, across = (round(cells / REDUCTION) for cells in log_odds.shape)
    if min(down, across) < FEWEST_CELLS:
        return log_odds
    coarse = text_log_odds([reduced(frame, (CELL * across, CELL * down)) for frame in frames], level + 1)
    tall = grey_opening(coarse, (LARGE_TYPE, 1), mode="constant", cval=coarse.min())
    return np.asarray(np.maximum(log_odds, cv2.resize(tall, log_odds.shape[::-1])))


@lru_cache(KEPT_NETWORKS)
def _network(_thread: int, _level: int) -> cv2.dnn.Net:
    """Each holds buffers for one size of picture, so threads and levels have their own."""
    return cv2.dnn.readNetFromONNX(np.fromfile(WEIGHTS, np.uint8))  # OpenCV cannot open every path
