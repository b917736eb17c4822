"""The two jobs, from recordings to everything that the scene will show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.breaths import NoBreathing
from OrganMotionLib.methods.matching import breath_figures
from OrganMotionLib.methods.traces import Trace
from RespiratoryGatingLib.figures import GatingFigures, Hold, PoseFigures, SignalFigures, VolumeFigures
from RespiratoryGatingLib.methods.breathing.gating import Gating, gate, sort_frames
from RespiratoryGatingLib.methods.breathing.inhale import side_of
from RespiratoryGatingLib.methods.breathing.mmode import MMode, m_mode
from RespiratoryGatingLib.methods.breathing.signal import ACROSS_THE_PLANE
from RespiratoryGatingLib.methods.frames import grey
from RespiratoryGatingLib.methods.observation import Examination, Observation, Steadying
from RespiratoryGatingLib.methods.recording import Link, Recording
from RespiratoryGatingLib.methods.sweep.levels import ClipLevels
from RespiratoryGatingLib.methods.sweep.motion import TissueMotion, measure_motion
from RespiratoryGatingLib.methods.sweep.poses import Poses, Tracker, tilted
from RespiratoryGatingLib.methods.sweep.probe import STILL_MM, best_pose_offset, follows_probe, probe_motion, travel
from RespiratoryGatingLib.methods.sweep.volumes import Sorting, Volumes, reconstruct
from RespiratoryGatingLib.methods.tracking.targets import Followed, Outlines, follow_targets
from RespiratoryGatingLib.options import BreathingOptions, SweepOptions

MIN_TRAVEL_MM = 0.5
GATE_WINDOW = 0.3  # of the amplitude: a target's travel is also given within this of end-exhale


@dataclass
class Outcome:
    figures: GatingFigures
    gating: Gating | None = None
    m_mode: MMode | None = None
    volumes: Volumes | None = None
    gated_frames: Recording | None = None
    followed: Followed | None = None

    def note(self, **figures: Any) -> None:
        self.figures = replace(self.figures, **figures)


def find_breathing(
    recordings: Sequence[Recording],
    options: BreathingOptions,
    trace: Trace | None = None,
    progress: Progress = SILENT,
    targets: Outlines | None = None,
) -> Outcome:
    exam = Examination(recordings)
    share = 1 / (1 + 2 * len(targets or ()))  # of the work, for the breathing
    seen = Observation(exam, options.roi, progress.part(0, 0.7 * share, _("Following the motion")), _steady(options))
    outcome = Outcome(_extent(exam))
    gating = gate(seen, options, trace, None, progress.part(0.7 * share, 0.95 * share, _("Finding the breaths")))
    gating = _corrected_untracked(gating, seen, options, progress.part(0.95 * share, share, _("Measuring the motion")))
    _add_gating(outcome, seen, gating, options)
    if targets:
        outcome.followed = follow_targets(exam, targets, options, progress.part(share, 1, _("Following the targets")))
        amplitude = gating.breathing.amplitude
        in_window = gating.usable & (np.abs(amplitude) < GATE_WINDOW)
        outcome.note(targets=[path.figures(in_window, amplitude) for path in outcome.followed.trajectories])
    return outcome


def build_sweep(
    recordings: Sequence[Recording], options: SweepOptions, trace: Trace | None = None, progress: Progress = SILENT
) -> Outcome:
    exam = Examination(recordings)
    outcome = Outcome(_extent(exam))
    try:
        matrices, sorting, motion = _sort_sweep(outcome, exam, options, trace, progress.part(0, 0.6))
    except NoBreathing as error:
        raise NoBreathing(
            _("{cause}. For an object that holds still, turn gating off").format(cause=error.cause)
        ) from error
    if matrices is None:
        return outcome
    if not options.signal_only:
        building = progress.part(0.6, 1, _("Building the volumes"))
        outcome.volumes = reconstruct(exam, matrices, sorting, motion, options, building)
        figures = _volume_figures(outcome.volumes, matrices, outcome.m_mode)
        if outcome.gating and outcome.gating.signal.source != "trace" and len(exam.timeline.clips) > 1:
            figures = _with_levels(figures, outcome.volumes.levels)
        outcome.note(volume=figures)
        outcome.note(verification=outcome.figures.verification | outcome.volumes.verification)
    if options.gated_frames and outcome.gating:
        outcome.gated_frames = _frames_of_bin(exam, matrices, outcome.gating.breathing.bin == options.gated_bin)
    return outcome


def _sort_sweep(
    outcome: Outcome, exam: Examination, options: SweepOptions, trace: Trace | None, progress: Progress
) -> tuple[np.ndarray | None, Sorting | None, TissueMotion | None]:
    """The frames' poses, (frames, 4, 4), their bins and their motion, as far as the job has them.

    The small frames are freed on return, before the volumes take their room.
    """
    poses, seen = _place(outcome, exam, options, progress.part(0, 0.5))
    matrices = None if poses is None else np.where(exam.invalid[:, None, None], np.nan, poses.matrices)
    if not (seen and options.gating):
        return matrices, None, None
    gating = _gate_sweep(seen, poses, options, trace, progress.part(0.5, 0.6, _("Finding the breaths")))
    measuring = progress.part(0.6, 1, _("Measuring the motion"))
    is_by_motion = gating.signal.source == "motion"
    motion = None
    if matrices is None or (options.signal_only and not _travels(poses, exam)):
        gating = _corrected_untracked(gating, seen, options, measuring)
    elif is_by_motion or (options.volume_method != "gated" and not options.signal_only):
        motion = measure_motion(exam, matrices, gating.breathing.amplitude, gating.is_live, measuring)
        motion = motion and motion.across_clips(matrices, exam.timeline)
        gating = _corrected(gating, motion, seen, options)
    _add_gating(outcome, seen, gating, options)
    if options.signal_only:
        return matrices, None, motion
    levels = motion.levels if motion and is_by_motion else None
    return matrices, Sorting.of(gating.breathing, gating.usable, levels, options), motion


def _place(
    outcome: Outcome, exam: Examination, options: SweepOptions, progress: Progress
) -> tuple[Poses | None, Observation | None]:
    """The frames' poses, and their observation if the job needs one."""
    placer = _Placer(exam, options)
    offset = options.pose_offset
    poses = placer.checked(offset)  # before the long steps, so that a missing calibration is told at once
    seen = None
    if options.gating or options.estimate_pose_offset:
        steady = "never" if options.estimate_pose_offset or _travels(poses, exam) else _steady(options)
        seen = Observation(exam, options.roi, progress.part(0, 1, _("Following the motion")), steady)
        if options.estimate_pose_offset:
            offset = best_pose_offset(seen, placer.tracked, offset, progress.part(1, 1, _("Matching the poses")))
            poses = placer.checked(offset)
    outcome.note(pose_offset_s=offset)
    if poses is not None:
        frozen = int(poses.frozen.sum())
        outcome.note(poses=PoseFigures(invalid_poses=int(np.sum(~poses.known)) - frozen, frozen_poses=frozen))
    return poses, seen


def _travels(poses: Poses | None, exam: Examination) -> bool:
    return poses is not None and travel(poses.bridged(), exam.box) > STILL_MM


def _gate_sweep(
    seen: Observation, poses: Poses | None, options: SweepOptions, trace: Trace | None, progress: Progress
) -> Gating:
    gating = gate(seen, options, trace, None if poses is None else probe_motion(seen, poses), progress)
    if poses is not None and follows_probe(gating.breathing.amplitude, seen, poses):
        raise NoBreathing(_("the signal only follows the probe"))
    return gating


def _corrected_untracked(gating: Gating, seen: Observation, options: BreathingOptions, progress: Progress) -> Gating:
    """For a probe that is fanned or drifts by hand. The body wall tells of its motion within the plane."""
    if not seen.is_fanned or gating.signal.source != "motion":
        return gating
    poses = np.tile(np.eye(4), (len(seen.slide), 1, 1))
    poses[:, :2, 3] = -seen.slide * seen.zoom
    motion = measure_motion(seen.exam, poses, gating.breathing.amplitude, gating.is_live, progress)
    return _corrected(gating, motion, seen, options)


def _corrected(gating: Gating, motion: TissueMotion | None, seen: Observation, options: BreathingOptions) -> Gating:
    """As the image is replaced, anatomy that crosses it obliquely makes the signal wander. Speckle does not."""
    if motion is None or gating.signal.source != "motion":
        return gating
    if motion.is_mostly_across:
        raise NoBreathing(ACROSS_THE_PLANE)
    breathing = sort_frames(motion.depth, gating.is_live, gating.in_cardiac_window, seen.timeline, options)
    return replace(gating, breathing=breathing)


def _steady(options: BreathingOptions) -> Steadying:
    return "never" if options.still_probe else "if it slides"


class _Placer:
    """The poses of an examination, from wherever the options say."""

    def __init__(self, exam: Examination, options: SweepOptions) -> None:
        self._exam = exam
        self._options = options
        self._trackers = [Tracker(recording) for recording in exam.recordings]

    def tracked(self, offset: float) -> Poses:
        return Poses.joined([tracker.poses(offset) for tracker in self._trackers])

    def checked(self, offset: float) -> Poses | None:
        """None if there are no poses and the job can do without."""
        exam = self._exam
        options = self._options
        if options.angles:
            poses = tilted(exam.recordings, options.angles, options.pivot, options.pixel_size)
        elif lack := self._lack():
            if options.signal_only and not options.gated_frames:
                return None
            raise InputError(lack)
        else:
            poses = self.tracked(offset)
        usable = poses.known & ~exam.invalid
        if not usable.any():
            cause = _("every image is marked invalid") if poses.known.any() else self._trackers[0].why_none(offset)
            raise InputError(_("No frame is left to paste: {cause}.").format(cause=cause))
        if travel(poses.matrices[usable], exam.box) < MIN_TRAVEL_MM and not options.signal_only:
            raise InputError(
                _(
                    "All frames lie in one place: the poses are frozen, or the probe did not move. Record a sweep, or"
                    " ask for the breathing signal only."
                )
            )
        return poses

    def _lack(self) -> str:
        recordings = self._exam.recordings
        placed_apart = len(recordings) > 1 and all(len(recording.links) > 1 for recording in recordings)
        if not placed_apart and not all(recording.tracked for recording in recordings):
            return _(
                "The frames have no poses. Use a tracked recording, or give one clip per tilt with angles and pivot."
            )
        if not all(recording.hints.calibrated for recording in recordings):
            return _(
                "The poses place the probe, but not the image on it. Give the PLUS configuration that holds the"
                " ImageToProbe calibration."
            )
        return ""


def _extent(exam: Examination) -> GatingFigures:
    timeline = exam.timeline
    return GatingFigures(
        frames=len(timeline),
        duration_s=float(timeline.running[-1]),
        fps=1 / timeline.interval,
        frames_per_recording=[len(recording.frames) for recording in exam.recordings],
    )


def _add_gating(outcome: Outcome, seen: Observation, gating: Gating, options: BreathingOptions) -> None:
    end_exhale = gating.breathing.end_exhale
    signal = gating.signal
    outcome.gating = gating
    outcome.m_mode = m_mode(seen, gating.breathing.amplitude, end_exhale[len(end_exhale) // 2])
    amplitude = gating.breathing.amplitude
    elapsed = seen.timeline.times - seen.timeline.times[0]
    holds = [
        Hold(start_s=elapsed[part.start], duration_s=np.ptp(elapsed[part]), amplitude=np.median(amplitude[part]))
        for part in gating.breathing.holds
        if not seen.unusable[part].any()
    ]
    side = None if signal.direction is None else side_of(-signal.direction if options.flip else signal.direction)
    outcome.note(
        breathing=breath_figures(gating.breathing, options.bins),
        signal=SignalFigures(
            source=signal.source,
            quality=signal.quality,
            inhale_is_clear=signal.certainty == "known",
            inhale_is_usual=signal.certainty == "assumed" and not options.flip,
            inhale_direction=side,
            m_mode_line=outcome.m_mode.line.round(1).tolist(),
            holds=holds,
            beats_per_minute=gating.beats_per_minute,
        ),
        trace=gating.trace_figures,
        verification=gating.verification,
    )


def _volume_figures(volumes: Volumes, matrices: np.ndarray, m_mode: MMode | None) -> VolumeFigures:
    axis, point = _section(volumes, matrices, m_mode)
    return VolumeFigures(
        pasted_frames=volumes.ungated.frames,
        spacing_mm=volumes.grid.voxel_mm,
        voxels=list(volumes.grid.size),
        coverage_percent=volumes.coverage_table()["measured_percent"].tolist(),
        section_axis=axis,
        section_point=point.tolist(),
        volume_method=volumes.method,
    )


def _with_levels(figures: VolumeFigures, levels: ClipLevels | None) -> VolumeFigures:
    if levels and np.isfinite(levels.unseen_mm):
        return replace(figures, unseen_level_change_mm=levels.unseen_mm)
    return replace(figures, clips_are_joined=False)


def _section(volumes: Volumes, matrices: np.ndarray, m_mode: MMode | None) -> tuple[int, np.ndarray]:
    """The standard section that shows gating best: across the frames, along the motion, through the brightest part."""
    known = matrices[np.isfinite(matrices).all((1, 2))]
    plane = known[len(known) // 2, :3, :2]
    motion = plane @ (np.diff(m_mode.line, axis=0)[0] if m_mode else (1, 0))
    axis = np.abs(np.cross(np.cross(*plane.T), motion)).argmax()
    values = volumes.ungated.values
    profiles = [np.abs(values.sum(others, dtype=float)) + 1e-9 for others in ((0, 1), (0, 2), (1, 2))]
    centre = np.array([np.average(np.arange(len(profile)), weights=profile) for profile in profiles]).round()
    return int(axis), volumes.grid.to_ras(centre)


def _frames_of_bin(exam: Examination, matrices: np.ndarray, chosen: np.ndarray) -> Recording:
    frames = np.flatnonzero(chosen & np.isfinite(matrices).all((1, 2)))
    if not len(frames):
        raise InputError(_("No frame with a pose falls in the gated bin. Choose another bin, or fewer bins."))
    screening = exam.screen.search(among=frames)
    frames = frames[~screening.suspect[frames]]
    times = exam.timeline.times[frames]
    links = [Link.fixed("IJKToRAS", np.eye(4)), Link("ImageToReference", matrices[frames], times)]
    return Recording([grey(exam.frames[index]) * screening.sector for index in frames], times, links)
