"""The whole job on arrays: projections to signal, bins and volumes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from CBCTSortingLib.figures import CBCTFigures, OrbitFigures, VolumeFigures
from CBCTSortingLib.methods import flow
from CBCTSortingLib.methods.comparison import most_changed
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.grid import reconstruction_grid
from CBCTSortingLib.methods.pixels import LineIntegrals, air_level
from CBCTSortingLib.methods.plan import Plan
from CBCTSortingLib.methods.scan import NO_GEOMETRY, NO_TIMES, Scan
from CBCTSortingLib.methods.signal import LEAST_QUALITY
from CBCTSortingLib.methods.sorting import External, Sorting, are_phases, sort
from CBCTSortingLib.methods.volumes import Reconstructor, Volumes
from CBCTSortingLib.options import CBCTOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import Check
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.matching import breath_figures
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.timeline import Timeline

PREVIEW_VOXELS, PREVIEW_VIEWS = 72, 150
WIDTH_PER_HEIGHT = 4 / 3  # of the shroud


@dataclass(frozen=True)
class Outcome:
    figures: CBCTFigures
    sorting: Sorting | None = None
    shroud: Volume | None = None  # with the head at the top, and rows as far apart as on the panel
    volumes: Volumes | None = None

    def noting(self, **figures: Any) -> "Outcome":
        return replace(self, figures=replace(self.figures, **figures))


def run(
    scan: Scan,
    options: CBCTOptions,
    signal: External | None = None,
    trace: External | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """`signal` sorts the projections in place of their own; `trace` is compared with what sorts them."""
    air, geometry = _prepare(scan, options)
    plan = Plan.of(geometry, options) if geometry and not options.signal_only else None
    outcome, middle = Outcome(_scan_figures(scan, geometry, air, options)), 0.08 if plan else 1
    with serial_blas():
        if options.gating:
            outcome = _sorted(
                outcome, scan, options, air, signal, trace, progress.part(0, middle, "Finding the breathing")
            )
        breathing = outcome.sorting.breathing if outcome.sorting else None
        if breathing and geometry:
            bins = (np.flatnonzero(breathing.bin == number) for number in range(options.bins))
            gaps = [float(geometry.gaps(views).max()) if len(views) else 360 for views in bins]
            outcome = outcome.noting(largest_gap_per_bin=gaps)
        if plan is None or geometry is None:
            return outcome
        reconstructor = Reconstructor(scan, geometry, air, options)
        volumes = reconstructor.build(plan.grid, breathing, progress.part(middle, 1, "Reconstructing"))
    point = np.zeros(3)
    if volumes.gated:
        change = volumes.gated[0] - volumes.gated[options.bins // 2]
        point = most_changed(change, Volume(volumes.ungated, plan.grid.ijk_to_ras))
    figures = VolumeFigures(voxels=list(plan.grid.size), spacing_mm=plan.grid.voxel_mm, section_point=point.tolist())
    return replace(outcome, volumes=volumes).noting(volume=figures)


def preview(scan: Scan, options: CBCTOptions, progress: Progress = SILENT) -> Volumes:
    """A coarse volume from some of the projections: enough to see that the geometry and the position are right."""
    air, geometry = _prepare(scan, replace(options, signal_only=False))
    assert geometry is not None
    geometry.check()
    grid = reconstruction_grid(geometry, 2 * geometry.radius / PREVIEW_VOXELS)
    views = np.arange(0, len(scan.frames), max(1, len(scan.frames) // PREVIEW_VIEWS))
    return Reconstructor(scan, geometry, air, options).preview(grid, views, progress.part(0, 1, "Preview"))


def _prepare(scan: Scan, options: CBCTOptions) -> tuple[float | None, Geometry | None]:
    scan.check()
    air, geometry = air_level(scan, options), scan.geometry(options)
    if geometry is None and not options.signal_only:
        raise InputError(NO_GEOMETRY)
    return air, geometry


def _scan_figures(scan: Scan, geometry: Geometry | None, air: float | None, options: CBCTOptions) -> CBCTFigures:
    orbit = None
    if geometry:
        kind = "short" if geometry.is_short else "half-fan" if geometry.is_half_fan else "full-fan"
        orbit = OrbitFigures(scan=kind, arc_degrees=geometry.arc)
    rows, columns = scan.frames[0].shape
    return CBCTFigures(
        projections=len(scan.frames),
        pixels=[columns, rows],
        binning=scan.binning,
        air_counts=air,
        position=scan.lying(options),
        orbit=orbit,
    )


def _sorted(
    outcome: Outcome,
    scan: Scan,
    options: CBCTOptions,
    air: float | None,
    signal: External | None,
    trace: External | None,
    progress: Progress,
) -> Outcome:
    count = len(scan.frames)
    times = np.arange(count) / options.fps if options.fps else scan.times
    if times is None and (not are_phases(signal) or trace is not None):
        raise InputError(NO_TIMES)
    if times is not None and not (len(times) == count and np.all(np.diff(times) > 0)):
        raise InputError("The projections' times do not rise. Give the frame rate (fps).")
    timeline = Timeline.of(np.arange(count, dtype=float) if times is None else times)
    rows, columns = scan.frames[0].shape
    factor = min(flow.binning_for(columns), rows // 16)
    seen = flow.measure(LineIntegrals(scan, options, air, factor), progress)
    head_first = scan.lying(options).startswith("H")
    sorting = sort(seen, timeline, head_first, options, signal, trace)
    shroud = flow.shroud(seen, 60 / sorting.breathing.breaths_per_minute / timeline.interval)
    row_mm = factor * (options.pixel_size or (1.0 if scan.pitch is None else abs(scan.pitch[1])))
    column_mm = WIDTH_PER_HEIGHT * row_mm * len(shroud) / (count - 1)
    picture = Volume((shroud[::-1] if head_first else shroud)[None], np.diag([-column_mm, -row_mm, 1, 1]))
    breathing = breath_figures(sorting.breathing, options.bins)
    checks = {}
    if (quality := sorting.signal.quality) is not None:
        checks["flow"] = Check(measure="Share of the flow that the signal explains", value=quality, least=LEAST_QUALITY)
    return replace(outcome, sorting=sorting, shroud=picture).noting(
        breathing=replace(breathing, breaths_per_minute=None) if times is None else breathing,
        signal=sorting.signal,
        trace=sorting.trace_figures,
        shift=sorting.shift,
        verification=checks,
    )
