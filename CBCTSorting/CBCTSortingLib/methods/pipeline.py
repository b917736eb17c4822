"""The whole job on arrays: projections to signal, bins, volumes and targets."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from CBCTSortingLib.figures import CBCTFigures, OrbitFigures, SignalFigures, VolumeFigures
from CBCTSortingLib.methods import following
from CBCTSortingLib.methods.anatomy import Anatomy, find_spine, lungs_above
from CBCTSortingLib.methods.calibration import calibrate
from CBCTSortingLib.methods.comparison import most_changed
from CBCTSortingLib.methods.fitting import fine_fit
from CBCTSortingLib.methods.gating import Clock, Gating, OpticalFlow, gate
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.grid import reconstruction_grid
from CBCTSortingLib.methods.nodules import with_nodules_pinned
from CBCTSortingLib.methods.phases import External
from CBCTSortingLib.methods.plan import Plan
from CBCTSortingLib.methods.residuals import Misfit
from CBCTSortingLib.methods.scan import Scan
from CBCTSortingLib.methods.sorting import Sorting
from CBCTSortingLib.methods.source import Projections
from CBCTSortingLib.methods.volumes import Sorted, Volumes, ungated
from CBCTSortingLib.options import RECONSTRUCTIONS, CBCTOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import Check, TargetFigures
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.matching import breath_figures
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.trajectory import Trajectory

PREVIEW_VOXELS = 72  # across the field of view
PREVIEW_VIEWS = 150
LEAST_CONFIDENCE = 0.5  # of a target whose own edges fix its path
FALLBACK = "fdk"  # where the motion model fails its test
MODEL_WORK = 12  # shares of the progress bar
FOLLOWING_WORK = 1
RECONSTRUCTING_WORK = 7


@dataclass(frozen=True)
class Outcome:
    figures: CBCTFigures
    sorting: Sorting | None = None
    shroud: Volume | None = None
    volumes: Volumes | None = None
    trajectories: list[Trajectory] = field(default_factory=list)

    def noting(self, checks: dict[str, Check] | None = None, **figures: Any) -> "Outcome":
        verification = self.figures.verification | (checks or {})
        return replace(self, figures=replace(self.figures, verification=verification, **figures))


def run(
    scan: Scan,
    options: CBCTOptions,
    signal: External | None = None,
    trace: External | None = None,
    progress: Progress = SILENT,
    targets: dict[str, np.ndarray] | None = None,
) -> Outcome:
    """`signal` sorts the projections in place of their own; `trace` is compared with what sorts them.

    targets: each a point, (3,) in RAS mm.
    """
    source = Projections.of(scan, options)
    geometry = source.geometry
    plan = Plan.of(geometry, options) if geometry and not options.signal_only else None
    if targets:
        if not (plan and geometry and options.gating):
            raise InputError(
                _("Targets are followed in the 4D volumes. Turn gating on and signal only off, or choose none.")
            )
        following.check_in_view(targets, geometry)
    clock = Clock.of(scan, options.fps, signal, trace) if options.gating else None
    if geometry and not geometry.can_be_reconstructed:
        source = replace(source, geometry=None)
    found = 1 if plan is None else 0.2 if clock else 0.1  # of the progress bar, before the volumes
    with serial_blas():
        source, counts = calibrate(source, scan.air is not None, progress.part(0, 0.15 * found, _("Calibrating")))
        anatomy = find_spine(source.survey(progress.part(0.15 * found, 0.2 * found))) if source.geometry else Anatomy()
        outcome = Outcome(_scan_figures(scan, source, geometry)).noting(counts=counts)
        if clock is None:
            assert plan
            outcome = _oriented(outcome, scan, options, anatomy)
            volumes = ungated(source, plan.grid, None, progress.part(found, 1, _("Reconstructing")))
            return _with_volumes(outcome, volumes)

        finding = progress.part(0.2 * found, found, _("Finding the breathing"))
        head_first = scan.lying(options)[0] == "H"
        optical_flow = OpticalFlow.of(source, clock, head_first, signal is not None, finding.part(0, 0.3))
        outcome = _oriented(outcome, scan, options, replace(anatomy, lungs_above=lungs_above(optical_flow.signal)))
        gating = gate(source, optical_flow, clock, signal, trace, finding.part(0.3, 1))
        outcome = _with_sorting(outcome, gating, optical_flow, clock, geometry, options)
        pixel_mm = options.pixel_size or (1.0 if scan.pitch is None else abs(scan.pitch[1]))
        frames_per_breath = 60 / gating.sorting.breathing.breaths_per_minute / clock.timeline.interval
        outcome = replace(outcome, shroud=optical_flow.shroud(frames_per_breath, pixel_mm, head_first))
        if plan is None:
            return outcome
        return _gated(outcome, source, plan.grid, gating, clock, targets or {}, progress.part(found, 1))


def preview(scan: Scan, options: CBCTOptions, progress: Progress = SILENT) -> Volumes:
    """A coarse volume from some of the projections: enough to see that the geometry and the position are right."""
    source = Projections.of(scan, replace(options, signal_only=False))
    assert source.geometry
    source.geometry.check()
    grid = reconstruction_grid(source.geometry, 2 * source.geometry.radius / PREVIEW_VOXELS)
    views = np.arange(0, len(scan.frames), max(1, len(scan.frames) // PREVIEW_VIEWS))
    with serial_blas():
        source = calibrate(source, scan.air is not None, progress.part(0, 0.7, _("Preview")))[0]
        return ungated(source, grid, views, progress.part(0.7, 1, _("Preview")))


def _scan_figures(scan: Scan, source: Projections, geometry: Geometry | None) -> CBCTFigures:
    orbit = None
    counts = source.integrals.counts
    if geometry:
        kind = "short" if geometry.is_short else "half-fan" if geometry.is_half_fan else "full-fan"
        orbit = OrbitFigures(scan=kind, arc_degrees=geometry.arc)
    whole = scan.frames[0].shape
    exposed = scan.frames[0][source.integrals.box].shape
    return CBCTFigures(
        projections=len(scan.frames),
        pixels=list(whole[::-1]),
        exposed_pixels=None if exposed == whole else list(exposed[::-1]),
        binning=scan.binning,
        air_counts=float(counts.i0.max()) if counts else None,
        position=scan.lying(source.options),
        orbit=orbit,
    )


def _oriented(outcome: Outcome, scan: Scan, options: CBCTOptions, anatomy: Anatomy) -> Outcome:
    """Asks for the position if the anatomy contradicts it, unless the user has set it."""
    read_as = scan.lying(options)
    checks = {}
    if options.position == "auto" and anatomy.is_sideways:
        raise InputError(
            _(
                "The patient seems to lie on a side. Check that the geometry's angles are the kV source's, not the MV"
                " gantry's. To go on as it is, set the position."
            )
        )
    if options.position == "auto" and not anatomy.agrees:
        raise InputError(
            _(
                "The anatomy looks like {position}, not {read_as}. Set the position in which the patient lay. If that"
                " was {read_as}, check the geometry's angles, and whether the rows need mirroring."
            ).format(position=anatomy.position(read_as), read_as=read_as)
        )
    if anatomy.spine_behind_mm is not None:
        checks["spine"] = Check(measure="Spine behind the body's centre (mm)", value=anatomy.spine_behind_mm, least=0)
    if anatomy.lungs_above is not None:
        measure = "Moving edges with their light side towards the head, from -1 to 1"
        checks["lungs"] = Check(measure=measure, value=anatomy.lungs_above, least=0)
    if options.position != "auto":
        origin = "setting"
    elif scan.position:
        origin = "files"
    else:
        origin = "anatomy" if len(checks) == 2 else "assumed"
    return outcome.noting(checks, position_from=origin)


def _with_sorting(
    outcome: Outcome,
    gating: Gating,
    optical_flow: OpticalFlow,
    clock: Clock,
    geometry: Geometry | None,
    options: CBCTOptions,
) -> Outcome:
    sorting = gating.sorting
    gaps = None
    breathing = breath_figures(sorting.breathing, options.bins)
    if geometry:
        gaps = [float(geometry.gaps(views).max()) if len(views) else 360 for views in _bins(sorting, options)]
    signal = SignalFigures(source=sorting.source)
    if sorting.source == "optical flow" and optical_flow.signal:
        lungs = outcome.figures.verification.get("lungs")
        signal = replace(
            signal, quality=optical_flow.signal.quality, looks_inverted=bool(lungs and lungs.passed == options.flip)
        )
    return replace(outcome, sorting=sorting).noting(
        gating.checks,
        breathing=breathing if clock.is_timed else replace(breathing, breaths_per_minute=None),
        signal=signal,
        trace=sorting.trace_figures,
        shift=sorting.shift,
        largest_gap_per_bin=gaps,
    )


def _bins(sorting: Sorting, options: CBCTOptions) -> list[np.ndarray]:
    return [np.flatnonzero(sorting.breathing.bin == number) for number in range(options.bins)]


def _gated(
    outcome: Outcome,
    source: Projections,
    grid: Grid,
    gating: Gating,
    clock: Clock,
    targets: dict[str, np.ndarray],
    progress: Progress,
) -> Outcome:
    """A motion model that fails its test gives way to each bin's own projections."""
    options = source.options
    views = Sorted(_bins(gating.sorting, options), clock.seconds)
    method = options.method
    _check_gaps(outcome.figures, method)
    needs_model = RECONSTRUCTIONS[method].needs_model or bool(targets)
    shares = [MODEL_WORK * needs_model, FOLLOWING_WORK * bool(targets), RECONSTRUCTING_WORK]
    modelling, following_targets, reconstructing = progress.parts(shares)
    if needs_model:
        assert gating.fit and source.geometry
        fit = fine_fit(source, gating.fit, modelling.part(0, 0.75, _("Fitting the motion")))
        fit = with_nodules_pinned(fit, modelling.part(0.75, 0.9, _("Following small bodies")))
        misfit = Misfit.of(fit, views.bins, source.geometry, modelling.part(0.9, 1, _("Testing the motion")))
        views = replace(views, fit=fit, misfit=misfit)
        outcome = outcome.noting(misfit.checks | misfit.stillness)
        if RECONSTRUCTIONS[method].needs_model and not misfit.is_small:
            method = FALLBACK
            _check_gaps(outcome.figures, method, _("The motion model does not fit this scan."))
    if targets:
        outcome = _with_targets(outcome, views, gating, clock, targets, options, following_targets)
    volumes = RECONSTRUCTIONS[method].load()(source, grid, views, reconstructing.part(0, 1, _("Reconstructing")))
    return _with_volumes(outcome.noting(reconstruction=method), volumes.finished(source).summed_up(views.bins))


def _check_gaps(figures: CBCTFigures, method: str, cause: str = "") -> None:
    assert figures.breathing and figures.largest_gap_per_bin
    if 0 in (counts := figures.breathing.frames_per_bin):
        raise InputError(
            _("Bin {number} has no projections. Use fewer bins, or equal counts.").format(number=counts.index(0))
        )
    widest = max(figures.largest_gap_per_bin)
    limit = RECONSTRUCTIONS[method].widest_gap
    if widest > limit:
        message = _(
            "Bin {number} has no projection for {widest:.0f}° of the turn; the limit is {limit}°. Use fewer bins, keep"
            " the irregular breaths, or turn gating off."
        ).format(number=figures.largest_gap_per_bin.index(widest), widest=widest, limit=limit)
        raise InputError(f"{cause} {message}".lstrip())


def _with_targets(
    outcome: Outcome,
    views: Sorted,
    gating: Gating,
    clock: Clock,
    targets: dict[str, np.ndarray],
    options: CBCTOptions,
    progress: Progress,
) -> Outcome:
    """Without a model that can be trusted, no place is known."""
    assert views.fit and views.misfit
    breathing = gating.sorting.breathing
    paths = []
    seen_in = np.arange(len(breathing.bin)) if options.target_bin is None else views.bins[options.target_bin]
    followed = following.follow(views.fit, views.misfit, np.array(list(targets.values())), seen_in, progress)
    for name, (positions, confidence) in zip(targets, followed, strict=True):
        if not (views.misfit.is_small and views.misfit.patient_lay_still):
            positions = positions * np.nan
            confidence = confidence * 0
        paths.append(Trajectory(name, positions, confidence, breathing.times if clock.is_timed else None))
    depth = following.without_drift(replace(breathing, amplitude=following.depth_of_breath(views.fit)))
    figures = [_without_sideways_drift(path.figures(amplitude=depth)) for path in paths]
    faint = [path.target for path in paths if path.found.any() and np.median(path.confidence) < LEAST_CONFIDENCE]
    return replace(outcome, trajectories=paths).noting(targets=figures, faint_targets=faint or None)


def _without_sideways_drift(figures: TargetFigures) -> TargetFigures:
    """The model holds no slow motion along R and A, and one turn of the gantry cannot tell all of it from a shape."""
    if figures.drift_mm is None:
        return figures
    return replace(figures, drift_mm=[None, None, figures.drift_mm[2]])


def _with_volumes(outcome: Outcome, volumes: Volumes) -> Outcome:
    point = np.zeros(3)
    grid = volumes.grid
    if volumes.gated:
        change = volumes.gated[0] - volumes.gated[len(volumes.gated) // 2]
        point = most_changed(change, Volume(volumes.ungated, grid.ijk_to_ras))
    figures = VolumeFigures(voxels=list(grid.size), spacing_mm=grid.voxel_mm, section_point=point.tolist())
    return replace(outcome, volumes=volumes).noting(volume=figures)
