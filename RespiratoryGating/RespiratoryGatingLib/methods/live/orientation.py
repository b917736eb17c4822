"""Whose word the live gate has on which way is inhale."""

from typing import Literal

import numpy as np

from RespiratoryGatingLib.methods.breathing.inhale import ACROSS_STATED, DIRECTIONS, stated_sign
from RespiratoryGatingLib.methods.live import faults

SAME_DIRECTION = 0.7  # a cosine

Inhale = Literal["as-detected", "opposite"]


class Orientation:
    """A stated side comes first, then an operator who has watched the trace, then a script's `standing` word.

    Directions are (2,) unit vectors in the frames, along which the organs move as the amplitude rises.
    """

    def __init__(self, standing: Inhale | None) -> None:
        self.is_turned_over = standing == "opposite"
        self._is_standing = standing is not None
        self._confirmed_direction = np.zeros(2)

    def confirm(self, direction: np.ndarray) -> None:
        self._confirmed_direction = direction

    def turn_over(self) -> None:
        self.is_turned_over = not self.is_turned_over
        self._is_standing = False
        self._confirmed_direction = np.zeros(2)

    def is_known(self, direction: np.ndarray, stated: str) -> bool:
        """An operator's word holds for as long as inhaling moves the tissue the same way in the image."""
        if stated in DIRECTIONS:
            return stated_sign(direction, stated) > 0
        return bool(direction @ self._confirmed_direction > SAME_DIRECTION)

    def objection(self, direction: np.ndarray, stated: str) -> str:
        """Why the gate may not go by this direction, or nothing."""
        if self.is_known(direction, stated):
            return ""
        if stated in DIRECTIONS:
            return ACROSS_STATED.format(stated=stated)
        return "" if self._is_standing else faults.UNCONFIRMED


def runs_against(direction: np.ndarray, stated: str) -> bool:
    return stated in DIRECTIONS and stated_sign(direction, stated) < 0
