"""Which point of one torso is which of another, across subjects and modalities."""

from dataclasses import dataclass

import numpy as np

from LungParcellationLib.figures import MatchFigures
from LungParcellationLib.methods.body import Body, tissue_share
from LungParcellationLib.methods.motion import Recall, compute_anew
from OrganMotionLib.figures import Check
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Volume, transformed
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.registration import fit_affine, jacobian, register, smooth

STARTS_MM = (0, -50, 50, -100, 100)  # along the body, since scans begin and end anywhere
OUTLINE_WEIGHT = 3.0  # of the torso and the lungs, beside six channels of self-similarity
SMOOTHNESS = 0.3
VOXELS_ALONG = 48
ROTATION_MM = 20.0
LEAST_OVERLAP = {"torso": 0.8, "lungs": 0.5}


@dataclass(frozen=True, eq=False)
class Match:
    """`field` leads from each point of the fixed body to the same anatomy in the moving one."""

    fixed: Body
    moving: Body
    field: Volume

    def carry(self, points: np.ndarray) -> np.ndarray:
        return points + self.field.at(points)

    def sees(self, points: np.ndarray) -> np.ndarray:
        """Which fixed points have their match in the moving scan's field of view."""
        there, grid = self.carry(points), self.moving.grid
        return grid.holds(there) & (grid.sample(self.moving.seen, there) > 0.5)

    def rotations(self, points: np.ndarray) -> np.ndarray:
        """(n, 3, 3): the rotation in the deformation around each point, which turns vectors but keeps their length."""
        coarse = self.field.resized(self.fixed.grid.with_voxel(ROTATION_MM).shape)
        components = np.moveaxis(coarse.values, -1, 0)
        along_ras = np.gradient(components, *coarse.grid.spacing, axis=(3, 2, 1))
        deformation = np.moveaxis(smooth(np.stack(along_ras, 1), (1, 1, 1)), (0, 1), (-2, -1)) + np.eye(3)
        left, _, right = np.linalg.svd(deformation)
        return coarse.grid.sample(left @ right, points)

    def figures(self) -> MatchFigures:
        fixed, points = self.fixed, self.fixed.grid.points()
        shared, there, figures = self.sees(points) & fixed.seen, self.carry(points), {}
        for name in LEAST_OVERLAP:
            own = getattr(fixed, name)[shared]
            other = self.moving.grid.sample(getattr(self.moving, name), there)[shared] > 0.5
            figures[f"{name}_overlap"] = float((2 * (own & other).sum() + 1e-9) / (own.sum() + other.sum() + 1e-9))
        folded = jacobian(self.field)[fixed.torso] <= 0
        seen = shared[fixed.torso]
        return MatchFigures(
            **figures, match_folded_percent=100 * float(folded.mean()), seen_percent=100 * float(seen.mean())
        )

    def checks(self, figures: MatchFigures) -> dict[str, Check]:
        overlaps = {"torso": figures.torso_overlap}
        if _has_lungs(self.fixed) or _has_lungs(self.moving):
            overlaps["lungs"] = figures.lungs_overlap
        seen = Check(measure="Percent of the torso that both scans show", value=figures.seen_percent, least=10)
        return {"seen": seen} | {
            name: Check(measure=f"Dice overlap of the matched {name}", value=overlap, least=LEAST_OVERLAP[name])
            for name, overlap in overlaps.items()
        }


def identity(body: Body) -> Match:
    return Match(body, body, Volume(np.zeros((*body.grid.shape, 3), np.float32), body.grid.ijk_to_ras))


def match_bodies(fixed: Body, moving: Body, recall: Recall = compute_anew, progress: Progress = SILENT) -> Match:
    inputs = [each for body in (fixed, moving) for each in (body.image, body.torso, body.grid.ijk_to_ras)]
    with serial_blas():
        field = recall(inputs, lambda: _field(fixed, moving, progress))
    match = Match(fixed, moving, Volume(field, fixed.grid.ijk_to_ras))
    for check in match.checks(match.figures()).values():
        check.required("The two torsos could not be matched. Check that both show the chest, the right way up.")
    return match


def _has_lungs(body: Body) -> bool:
    return bool(body.lungs.sum() > 0.02 * body.torso.sum())


def _outlines(body: Body) -> Volume:
    return Volume(np.moveaxis(np.array([body.torso, body.lungs], np.float32), 0, -1), body.grid.ijk_to_ras)


def _field(fixed: Body, moving: Body, progress: Progress) -> np.ndarray:
    grid, part = fixed.grid, "lungs" if _has_lungs(fixed) and _has_lungs(moving) else "torso"
    between_centres = moving.centre(getattr(moving, part)) - fixed.centre(getattr(fixed, part))
    shifts = [between_centres + np.array([0, 0, start]) for start in STARTS_MM]
    affine = fit_affine(_outlines(fixed), _outlines(moving), shifts, progress.part(0, 0.2))

    points = grid.points()
    there = transformed(affine, points)
    # The couch goes, and bone and fat are capped, so that what is left looks alike in CT and MR.
    target, source = (np.clip(tissue_share(body.image), 0, 1.5) * body.torso for body in (fixed, moving))
    remainder = register(
        Volume(target, grid.ijk_to_ras),
        Volume(moving.grid.sample(source, there), grid.ijk_to_ras),
        across_modalities=True,
        smoothness=SMOOTHNESS,
        finest_mm=float(grid.extent.max() / VOXELS_ALONG),
        weight=fixed.seen * moving.grid.holds(there) * moving.grid.sample(moving.seen, there),
        slides=False,
        guides=(OUTLINE_WEIGHT * _outlines(fixed).values, OUTLINE_WEIGHT * _outlines(moving).at(there)),
        progress=progress.part(0.2, 1),
    )
    return transformed(affine, points + remainder.values) - points
