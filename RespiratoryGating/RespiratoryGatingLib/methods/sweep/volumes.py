"""The volumes of a sweep: one for each bin, and one of all the frames."""

from dataclasses import dataclass, field
from threading import Lock

import cv2
import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import Check
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.parallel import WORKERS, map_threads, serial_blas
from OrganMotionLib.methods.phase import REJECTED, Breathing
from OrganMotionLib.methods.timeline import Timeline
from RespiratoryGatingLib.methods.frames import Box, grey
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.sweep.compensation import Warper, prediction_scores
from RespiratoryGatingLib.methods.sweep.deformation import Deformation
from RespiratoryGatingLib.methods.sweep.levels import ClipLevels
from RespiratoryGatingLib.methods.sweep.motion import TissueMotion
from RespiratoryGatingLib.methods.sweep.pasting import Paster, fill_gaps, swept_grid
from RespiratoryGatingLib.methods.sweep.probe import corners
from RespiratoryGatingLib.options import SweepOptions

WIDEST_GAP_MM = 8.0
MIN_SHARE_OF_GATED = 0.8  # of plain gating's score, for compensation that was asked for or is needed
MAX_GATED_SPREAD_MM = 1.0  # the SD of the organ's place among the first bin's frames
LEGIBLE = 0.7  # of a voxel: letters of five voxels can just be read, and are found from seven pixels
LONGEST_RUN = 3  # frames, in whose mean text is sought: a voxel of one bin may have no more
SCREENED = 0.25  # of the progress


@dataclass(frozen=True)
class Sorting:
    """Each array has a value for each frame."""

    bins: np.ndarray
    amplitude: np.ndarray
    usable: np.ndarray  # it may be moved to any bin, though its own breath was rejected
    typical: list[np.ndarray]  # for each bin, the frames whose state it shows
    levels: ClipLevels | None = None  # of the clips, if the bins allow for them

    @classmethod
    def of(
        cls, breathing: Breathing, usable: np.ndarray, levels: ClipLevels | None, options: SweepOptions
    ) -> "Sorting":
        """Typical of a bin is about one frame a breath: those nearest to its centre. usable: (frames,)."""
        centres = np.arange(options.bins)[:, None]
        depth = breathing.amplitude
        if options.sort_by == "phase":
            apart = np.abs((breathing.phase - centres / options.bins + 0.5) % 1 - 0.5)
        else:
            apart = np.abs((depth if options.phase_zero == "end-exhale" else 1 - depth) - centres / (options.bins - 1))
        order = np.argsort(apart + (breathing.bin == REJECTED), axis=1, kind="stable")
        return cls(breathing.bin, depth, usable, list(order[:, : len(breathing.end_inhale)]), levels)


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
    method: str = "gated"
    verification: dict[str, Check] = field(default_factory=dict)
    levels: ClipLevels | None = None  # of the clips, if the volumes allow for them

    def coverage_table(self) -> dict[str, np.ndarray]:
        """(bins,) each, in percent of the swept region."""
        swept = max(1, int(np.count_nonzero(self.ungated.coverage))) / 100
        return {
            "bin": np.arange(len(self.gated)),
            "frames": np.array([volume.frames for volume in self.gated]),
            "measured_percent": np.array([np.count_nonzero(volume.coverage == 2) / swept for volume in self.gated]),
            "filled_percent": np.array([np.count_nonzero(volume.coverage) / swept for volume in self.gated]),
        }


def reconstruct(
    exam: Examination,
    poses: np.ndarray,
    sorting: Sorting | None,
    motion: TissueMotion | None,
    options: SweepOptions,
    progress: Progress,
) -> Volumes:
    """Each frame is pasted once, and once more if it is moved.

    poses: (frames, 4, 4), pixels to mm; frames whose pose is NaN are left out. Without `sorting`, there are no bins.
    """
    hints = exam.hints
    usable = np.flatnonzero(np.isfinite(poses).all((1, 2)))
    box = exam.box if hints.rectangle else Box(*cv2.boundingRect(exam.sector.view(np.uint8)))
    count = len(sorting.typical) if sorting else 0
    grid = swept_grid(poses[usable], box, options.spacing or hints.spacing, count + 1)
    compounding = hints.compounding if options.compounding == "auto" else options.compounding
    is_maximum = compounding == "maximum"
    reduction, run = _grain(poses[usable], box, grid)
    searching = progress.part(0, SCREENED, _("Looking for burned-in text"))
    screening = exam.screen.search(searching, usable, reduction, 1 if is_maximum else run)
    progress = progress.part(SCREENED, 1)
    paster = Paster(exam.frames, poses, screening.sector, grid, is_maximum)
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

    def paste(
        batches: list[np.ndarray], bins: int, model: Deformation | None, part: Progress
    ) -> tuple[Compound, list[Compound]]:
        """The volume of all the batches, and those of the first `bins` of them."""
        batches = [batch[~screening.suspect[batch]] for batch in batches]
        total = paster.canvas()
        lock = Lock()
        parts = part.side_by_side([len(batch) for batch in batches])

        def build(number: int) -> Compound | None:
            canvas = paster.paste(batches[number], parts[number], model)
            with lock:
                paster.merge(total, canvas)
            return finish(canvas, len(batches[number])) if number < bins else None

        binned = [volume for volume in map_threads(build, range(len(batches))) if volume]
        return finish(total, sum(map(len, batches))), binned

    is_compensated, checks = _choose_method(poses, sorting, motion, exam.timeline, options)
    if not (is_compensated and sorting and motion):
        labels = sorting.bins[usable] if sorting else np.full(len(usable), REJECTED)
        batches = [usable[labels == label] for label in range(count)] + _shares(usable[labels == REJECTED])
        ungated, gated = paste(batches, count, None, progress.part(0, 0.95))
        return Volumes(grid, ungated, gated, "gated", checks, sorting.levels if sorting else None)

    model = motion.model
    movable = motion.movable & sorting.usable
    ungated = paste(_shares(usable), 0, None, progress.part(0, 0.25))[0]
    rest = paste(_shares(np.flatnonzero(movable)), 0, model, progress.part(0.25, 0.6))[0]
    warper = Warper(rest.values, rest.coverage, grid, model, poses, movable)
    swept = ungated.coverage > 0

    def moved(frames: np.ndarray) -> Compound:
        values, coverage = warper.at(np.median(model.states[frames], 0))
        coverage = coverage * swept
        return Compound(values * (coverage > 0), grid.ijk_to_ras, coverage, rest.frames)

    with serial_blas():
        gated = map_threads(moved, sorting.typical, progress.part(0.6, 1))
    return Volumes(grid, ungated, gated, "compensated", checks, motion.levels)


def _grain(poses: np.ndarray, box: Box, grid: Grid) -> tuple[float, int]:
    """The finest that a volume shows of the frames: so many pixels across, of the mean of so many frames.

    poses: (frames, 4, 4), pixels to mm.
    """
    pixel_mm = np.linalg.norm(poses[0, :3, :2], axis=0).max()
    travel_mm = np.linalg.norm(np.diff(corners(poses, box), axis=0), axis=1).max(1)
    frames_a_voxel = grid.voxel_mm / max(np.median(np.r_[travel_mm, 0]), grid.voxel_mm / LONGEST_RUN)
    return max(1, LEGIBLE * grid.voxel_mm / pixel_mm), max(1, int(frames_a_voxel))


def _shares(frames: np.ndarray) -> list[np.ndarray]:
    return np.array_split(frames, min(WORKERS, 4))


def _choose_method(
    poses: np.ndarray, sorting: Sorting | None, motion: TissueMotion | None, timeline: Timeline, options: SweepOptions
) -> tuple[bool, dict[str, Check]]:
    """Whether the frames are to be moved, and the test of that against plain gating."""
    if sorting is None or options.volume_method == "gated":
        return False, {}
    is_asked = options.volume_method == "compensated"
    if motion is None or not np.any((movable := motion.movable & sorting.usable) & (sorting.bins >= 0)):
        if is_asked:
            raise InputError(
                _("Too few neighbouring frames are left to measure the motion. Use the gated volume method.")
            )
        return False, {}
    if motion.is_mostly_across:
        if is_asked:
            raise InputError(_("The tissue moves mostly across the image plane. Use the gated volume method."))
        return False, {}
    with serial_blas():
        compensated, gated = prediction_scores(motion.textures, motion.model, poses, movable, sorting.bins, timeline)
    measure = "Correlation of left-out frames with their prediction, "
    least = round(MIN_SHARE_OF_GATED * gated, 3) if is_asked else None
    checks = {
        "compensated": Check(measure=measure + "motion-compensated", value=compensated, least=least).required(
            _("Motion compensation explains these frames less well than plain gating. Use the gated volume method.")
        ),
        "gated": Check(measure=measure + "by plain gating", value=gated),
        "across": Check(
            measure="Motion across the image plane in a usual breath, mm", value=abs(motion.model.elevation_mm)
        ),
    }
    # Frames are predicted from their neighbours, which a slow change of level does not part. It bends a gated volume.
    first_bin = motion.depth[movable & (sorting.bins == sorting.bins[movable & (sorting.bins >= 0)].min())]
    is_uneven = motion.in_plane_mm * first_bin.std() > MAX_GATED_SPREAD_MM
    is_needed = is_uneven or bool(motion.levels and motion.levels.correction.any())
    return is_asked or compensated > (MIN_SHARE_OF_GATED if is_needed else 1) * gated, checks
