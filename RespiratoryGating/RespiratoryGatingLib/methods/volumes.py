"""The volumes of a sweep: one for each bin, and one of all the frames."""

from dataclasses import dataclass
from threading import Lock

import cv2
import numpy as np

from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.parallel import WORKERS, map_threads
from OrganMotionLib.methods.phase import REJECTED
from RespiratoryGatingLib.methods.frames import Box, grey
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.pasting import Paster, fill_gaps, swept_grid
from RespiratoryGatingLib.options import SweepOptions

WIDEST_GAP_MM = 8.0


@dataclass(frozen=True, eq=False)
class Compound(Volume):
    """A volume of pasted frames."""

    coverage: np.ndarray  # 0 empty, 1 filled in, 2 measured
    frames: int


@dataclass(frozen=True)
class Volumes:
    grid: Grid
    ungated: Compound
    gated: list[Compound]

    def coverage_table(self) -> dict[str, np.ndarray]:
        """Percent of the swept region."""
        swept = max(1, int(np.count_nonzero(self.ungated.coverage))) / 100
        return {
            "bin": np.arange(len(self.gated)),
            "frames": np.array([volume.frames for volume in self.gated]),
            "measured_percent": np.array([np.count_nonzero(volume.coverage == 2) / swept for volume in self.gated]),
            "filled_percent": np.array([np.count_nonzero(volume.coverage) / swept for volume in self.gated]),
        }


def reconstruct(
    exam: Examination, poses: np.ndarray, bins: np.ndarray | None, options: SweepOptions, progress: Progress
) -> Volumes:
    """Frames whose pose is NaN are left out. Each of the others is pasted once."""
    hints, usable = exam.hints, np.flatnonzero(np.isfinite(poses).all((1, 2)))
    box = exam.box if hints.rectangle else Box(*cv2.boundingRect(exam.sector.view(np.uint8)))
    count = 0 if bins is None else options.bins
    grid = swept_grid(poses[usable], box, options.spacing or hints.spacing, count + 1)
    compounding = hints.compounding if options.compounding == "auto" else options.compounding
    paster = Paster(exam.frames, poses, exam.sector, grid, compounding == "maximum")
    widest_mm = WIDEST_GAP_MM * hints.fill_holes if options.fill_holes is None else options.fill_holes
    pixel_type = grey(exam.frames[0]).dtype

    def finish(canvas: np.ndarray, frames: int) -> Compound:
        values, measured = paster.develop(canvas)
        known = measured
        for axis in paster.crossed_axes if widest_mm else []:
            known = fill_gaps(values, known, axis, int(widest_mm / grid.voxel_mm))
        if pixel_type.kind != "f":
            np.rint(values, out=values)
        coverage = known.view(np.uint8) + measured.view(np.uint8)
        return Compound(paster.as_kji(values.astype(pixel_type)), grid.ijk_to_ras, paster.as_kji(coverage), frames)

    labels = np.full(len(usable), REJECTED) if bins is None else bins[usable]
    batches = [usable[labels == label] for label in range(count)]
    batches += np.array_split(usable[labels == REJECTED], min(WORKERS, 4))
    total, lock = paster.canvas(), Lock()
    parts = progress.part(0, 0.95).side_by_side([len(batch) for batch in batches])

    def build(number: int) -> Compound | None:
        canvas = paster.paste(batches[number], parts[number])
        with lock:
            paster.merge(total, canvas)
        return finish(canvas, len(batches[number])) if number < count else None

    gated = [volume for volume in map_threads(build, range(len(batches))) if volume]
    return Volumes(grid, finish(total, len(usable)), gated)
