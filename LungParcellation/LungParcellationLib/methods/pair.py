"""One image registered to another, and how well."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from LungParcellationLib.figures import LandmarkFigures, RegistrationFigures
from LungParcellationLib.methods.body import find_body, floored_at_air
from LungParcellationLib.methods.images import check_image
from LungParcellationLib.methods.matching import match_bodies
from LungParcellationLib.methods.motion import folding
from LungParcellationLib.options import RegisterOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.registration import jacobian, register, warp

MOST_FIELD_VOXELS = 4_000_000


@dataclass(frozen=True, eq=False)
class Registration:
    """The volumes share a grid: the fixed image's, or a coarser one over the same box."""

    field: Volume
    fixed: Volume
    warped: Volume
    landmarks: dict[str, np.ndarray]
    figures: RegistrationFigures


def register_pair(
    fixed: Volume,
    moving: Volume,
    options: RegisterOptions,
    landmarks: tuple[np.ndarray, np.ndarray] | None = None,
    progress: Progress = SILENT,
) -> Registration:
    check_image(fixed)
    check_image(moving)
    grid, voxel = fixed.grid, fixed.grid.voxel_mm
    while np.prod(grid.shape) > MOST_FIELD_VOXELS:
        grid = fixed.grid.with_voxel(np.maximum(fixed.grid.spacing, voxel := 1.1 * voxel))
    if landmarks is not None and not grid.holds(landmarks[0]).all():
        raise InputError("A fixed landmark lies outside the fixed image. Check that its coordinates are LPS or RAS.")
    points, target = grid.points(), fixed.on(grid)
    fit, checks = None, {}
    body = find_body(fixed, progress=progress.part(0, 0.1, "Registering"))
    part = progress.part(0.1, 0.9, "Registering")
    if options.between == "subjects":
        match = match_bodies(body, find_body(moving), progress=part)
        field, fit = Volume(match.field.at(points), grid.ijk_to_ras), match.figures()
        checks = match.checks(fit)
    else:
        if (seen := moving.grid.holds(points)).mean() < 0.25:
            raise InputError("The images hardly overlap. For two scans or two bodies, register between subjects.")
        images = floored_at_air(target), floored_at_air(moving.on(grid))
        settings: dict[str, Any] = {"method": options.method, "smoothness": options.smoothness}
        field = register(*images, weight=None if seen.all() else seen, progress=part, **settings)
    progress(0.9)
    inside = body.grid.sample(body.torso, points) > 0.5
    folded = 100 * float((jacobian(field)[inside] <= 0).mean())
    largest = float(np.percentile(np.linalg.norm(field.values[inside], axis=1), 99))
    progress(0.95)
    table = {} if landmarks is None else _landmark_errors(field, *landmarks)
    errors = None
    if table:
        errors = LandmarkFigures(
            landmarks=len(table["landmark"]),
            landmark_error_before_mm=float(table["before_mm"].mean()),
            landmark_error_mm=float(table["error_mm"].mean()),
        )
    figures = RegistrationFigures(
        match=fit,
        folded_percent=folded,
        largest_shift_mm=largest,
        landmarks=errors,
        verification=checks | {"folding": folding(folded)},
    )
    return Registration(field, target, warp(moving, field), table, figures)


def _landmark_errors(field: Volume, fixed: np.ndarray, moving: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "landmark": np.arange(len(fixed)) + 1,
        "before_mm": np.linalg.norm(moving - fixed, axis=1),
        "error_mm": np.linalg.norm(fixed + field.at(fixed) - moving, axis=1),
    }
