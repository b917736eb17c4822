"""The part of the panel that the beam reaches: the rest lies behind the collimator's blades, or was blanked."""

import numpy as np

Box = tuple[slice, slice]  # rows and columns

SHADOW = 0.3  # of the brightness beside it. A blade lets through 1%, and scatter adds some more
PENUMBRA_MM = 8  # on the panel
PENUMBRA_RISE = 1.1  # from one line of pixels to the next, at least
FLAT = 1.2
WIDEST_SHADOW = 0.45  # of the panel, at each side


def exposed_box(samples: np.ndarray, are_counts: bool, pitch: float, axis: float | None) -> Box:
    """samples: (views, rows, columns) from all round the patient. pitch: mm. axis: the column of the axis of rotation.

    A blade's shadow is dark at every angle and ends in a step. So may a patient's be, but that one lies across
    the axis, and brightens towards its edge.
    """
    brightest = samples.max(0) if are_counts else np.exp(-samples.min(0))
    penumbra = max(2, round(PENUMBRA_MM / pitch))
    box = []
    for along in (1, 0):
        profile = np.percentile(brightest, 90, axis=along)
        if not are_counts:
            profile = np.where(_is_blanked(samples, along), 0, profile)
        to_axis = (np.inf, np.inf) if along else (0, 0) if axis is None else (axis, len(profile) - 1 - axis)
        first = _shadow_width(profile, penumbra, to_axis[0])
        last = len(profile) - _shadow_width(profile[::-1], penumbra, to_axis[1])
        box.append(slice(first, last))
    return box[0], box[1]


def _is_blanked(line_integrals: np.ndarray, along: int) -> np.ndarray:
    """Lines of pixels that are exactly 0 beside one that is behind the patient at every angle."""
    zero = np.abs(line_integrals).max((0, along + 1)) == 0
    covered = np.median(line_integrals, along + 1).min(0) > 1
    blanked = np.zeros(len(zero), bool)
    for order in (slice(None), slice(None, None, -1)):
        width = int(np.argmin(zero[order]))
        blanked[order][:width] = covered[order][width]
    return blanked


def _shadow_width(profile: np.ndarray, penumbra: int, to_axis: float) -> int:
    """Lines of pixels from the start of the profile to the end of the penumbra."""
    reach = int(WIDEST_SHADOW * len(profile))
    shaded = np.maximum.accumulate(profile)[:reach] < SHADOW * profile[penumbra : reach + penumbra]
    if not shaded.any():
        return 0
    width = last = int(np.flatnonzero(shaded)[-1]) + 1
    if last > to_axis and profile[max(last - penumbra, 0)] > FLAT * np.median(profile[:last]):
        return 0
    while width < last + 2 * penumbra and profile[width + 1] > PENUMBRA_RISE * profile[width]:
        width += 1
    return width
