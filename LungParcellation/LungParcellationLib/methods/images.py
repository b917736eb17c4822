"""Whether an image can be a CT or MR volume."""

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.methods.geometry import Volume

LONGEST_MM = 2500
SHORTEST_MM = 12


def check_image(image: Volume) -> None:
    if image.values.ndim != 3 or min(image.values.shape) < 3:
        raise InputError("An image is not a grey 3D volume of three slices or more. Choose a CT or MR volume.")
    if not np.isfinite(image.ijk_to_ras).all() or image.grid.voxel_ml < 1e-9:
        raise InputError("An image has no valid voxel size. Correct its spacing.")
    low, high = image.grid.bounds
    if (high - low).max() > LONGEST_MM or image.grid.extent.min() < SHORTEST_MM:
        raise InputError(f"An image is not {SHORTEST_MM} to {LONGEST_MM} mm across. Give its spacing in mm.")
    least, most = image.values.min(), image.values.max()
    if not np.isfinite([least, most]).all():
        raise InputError("An image holds values that are not numbers (NaN). Replace them with the background's.")
    if least == most:
        raise InputError("An image is blank. Choose another, or leave that gate out.")
