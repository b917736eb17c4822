"""Registration from coarse to fine."""

from collections.abc import Iterator

import numpy as np

from OrganMotionLib.catalogue import REGISTRATIONS
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.registration import demons, sliding, slips
from OrganMotionLib.methods.registration.fields import from_array_axes
from OrganMotionLib.methods.registration.level import Level, local_contrast, self_similarity
from OrganMotionLib.methods.registration.sampling import Shape, resize, shape_at, smooth

COARSEST_MM = 20.0
FINEST_MM = 1.3
MOST_VOXELS = 1_000_000
LEVEL_RATIO = 1.5
NODE_VOXELS = 3
WALL_MM = 7.0  # voxels smaller than this show the body wall apart from the organs

Stage = tuple[Level, int, Progress]


def register(
    fixed: Volume,
    moving: Volume,
    *,
    method: str = "sliding",
    across_modalities: bool = False,
    smoothness: float = 1.0,
    finest_mm: float | None = None,
    weight: np.ndarray | None = None,
    shape: Shape | None = None,
    slides: bool = True,
    guides: tuple[np.ndarray, np.ndarray] | None = None,
    progress: Progress = SILENT,
) -> Volume:
    """The field from `fixed` to `moving`, which share a grid, so that `warp(moving, field)` looks like `fixed`.

    `smoothness` scales the regularisation: raise it for noisy or streaky images. `finest_mm` is the smallest voxel
    compared; by default 1.3 mm, or more in a large volume. `weight`, from 0 to 1 on the grid, says where the images can
    be trusted. `shape` asks for the field on another grid over the same box. Between two bodies nothing `slides`, and
    `guides` help: fixed and moving maps (k, j, i, channel) that are to be matched as they are.
    """
    pair = fixed.values, moving.values
    if fixed.values.ndim != 3 or not fixed.grid.equals(moving.grid) or min(fixed.grid.shape) < 2:
        raise InputError("Registration needs two volumes on one grid, of at least two slices.")
    if not all(np.isfinite(image).all() for image in pair):
        raise InputError("An image holds values that are not numbers (NaN). Replace them with the background's value.")
    if any(np.ptp(image) == 0 for image in pair):
        raise InputError("An image is blank, so there is nothing to register. Choose another.")
    solver = REGISTRATIONS[method]
    extent = fixed.grid.array_spacing * fixed.grid.shape
    grids = _grids(extent, fixed.grid.shape, finest_mm)
    steps = np.geomspace(*solver.steps[::-1], len(grids))[::-1].round().astype(int)
    work = np.cumsum([0, *(steps * np.prod(grids, 1))])
    describe = self_similarity if across_modalities else local_contrast

    def stages() -> Iterator[Stage]:
        pyramid = [[resize(each, grids[-1]) for each in (*pair, weight) if each is not None]]
        for grid in grids[-2::-1]:
            pyramid.insert(0, [resize(each, grid) for each in pyramid[0]])
        for number, (grid, images) in enumerate(zip(grids, pyramid, strict=True)):
            part = progress.part(work[number] / work[-1], work[number + 1] / work[-1])
            target, source = (describe(image, extent / grid) for image in images[:2])
            if guides is not None:
                target, source = (
                    np.concatenate([features, smooth(resize(np.moveaxis(maps, -1, 0), grid), (0.7,) * 3)])
                    for features, maps in zip((target, source), guides, strict=True)
                )
            trust = None if weight is None else images[2]
            yield Level(target, source, extent, trust, not across_modalities and not guides), int(steps[number]), part

    with serial_blas():
        field = solver.load()(stages(), len(grids), smoothness, slides)
        result = fixed.grid.resized(shape or fixed.grid.shape)
        return from_array_axes(resize(field, result.shape), result)


def slide(stages: Iterator[Stage], count: int, smoothness: float, slides: bool) -> np.ndarray:
    field = from_rest = np.zeros((3, 1, 1, 1), np.float32)
    for number, (level, steps, progress) in enumerate(stages, 1):
        nodes = shape_at(level.extent, NODE_VOXELS * level.voxel, level.shape)
        field, is_last = resize(field, nodes), number == count
        if slides and level.voxel < WALL_MM and (not is_last or level.voxel > WALL_MM / 2):
            from_rest = sliding.refine(level, resize(from_rest, nodes), 3 * smoothness, 3, progress.part(0, 0.2))
            field = sliding.refine(level, field, smoothness, 2, progress.part(0.2, 0.4))
            field = slips.choose(level, field, from_rest, progress.part(0.4, 0.6))
            progress = progress.part(0.6, 1)
        is_close = number >= max(count - 1, 3)
        field = sliding.refine(level, field, smoothness, steps, progress, slides=slides, is_close=is_close)
    return sliding.unfold(field, level.extent / nodes)


def diffuse(stages: Iterator[Stage], _count: int, smoothness: float, _slides: bool) -> np.ndarray:
    field = np.zeros((3, 1, 1, 1), np.float32)
    for level, steps, progress in stages:
        field = demons.refine(level, resize(field, level.shape), smoothness, steps, progress)
    return field


def _grids(extent: np.ndarray, shape: Shape, finest: float | None) -> list[Shape]:
    if finest is None:
        finest = min(FINEST_MM, extent.max() / 48)
        while np.prod(shape_at(extent, finest, shape)) > MOST_VOXELS:
            finest *= 1.05
    finest = max(finest, (extent / shape).min())
    coarsest = max(min(COARSEST_MM, extent.max() / 10), finest)
    count = 1 + round(np.log(coarsest / finest) / np.log(LEVEL_RATIO))
    return [shape_at(extent, voxel, shape) for voxel in np.geomspace(finest, coarsest, count)[::-1]]
