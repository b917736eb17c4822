"""The whole job on arrays: projections to signal, bins and volumes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from CBCTSortingLib.methods import flow
from CBCTSortingLib.methods.comparison import most_changed
from CBCTSortingLib.methods.geometry import Geometry
from CBCTSortingLib.methods.grid import reconstruction_grid
from CBCTSortingLib.methods.pixels import LineIntegrals, air_level
from CBCTSortingLib.methods.plan import Plan
from CBCTSortingLib.methods.scan import NO_GEOMETRY, NO_TIMES, Scan
from CBCTSortingLib.methods.sorting import External, Sorting, are_phases, sort
from CBCTSortingLib.methods.volumes import Reconstructor, Volumes
from CBCTSortingLib.options import CBCTOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.parallel import serial_blas
from OrganMotionLib.methods.timeline import Timeline

PREVIEW_VOXELS, PREVIEW_VIEWS = 72, 150


@dataclass(frozen=True)
class Outcome:
    figures: dict[str, Any]
    sorting: Sorting | None = None
    shroud: np.ndarray | None = None  # with the head at the top
    volumes: Volumes | None = None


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
    figures = _scan_figures(scan, geometry, air, options)
    outcome, middle = Outcome(figures), 0.08 if plan else 1
    with serial_blas():
        if options.gating:
            outcome = _sorted(
                outcome, scan, options, air, signal, trace, progress.part(0, middle, "Finding the breathing")
            )
        breathing = outcome.sorting.breathing if outcome.sorting else None
        if breathing and geometry:
            bins = (np.flatnonzero(breathing.bin == number) for number in range(options.bins))
            figures["largest_gap_per_bin"] = [
                float(geometry.gaps(views).max()) if len(views) else 360 for views in bins
            ]
        if plan is None or geometry is None:
            return outcome
        reconstructor = Reconstructor(scan, geometry, air, options)
        volumes = reconstructor.build(plan.grid, breathing, progress.part(middle, 1, "Reconstructing"))
    figures.update(voxels=plan.grid.size, spacing_mm=plan.grid.voxel_mm, section_point=[0, 0, 0])
    if volumes.gated:
        change = volumes.gated[0] - volumes.gated[options.bins // 2]
        figures["section_point"] = most_changed(change, Volume(volumes.ungated, plan.grid.ijk_to_ras)).tolist()
    return replace(outcome, volumes=volumes)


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


def _scan_figures(scan: Scan, geometry: Geometry | None, air: float | None, options: CBCTOptions) -> dict[str, Any]:
    figures = {
        "projections": len(scan.frames),
        "pixels": scan.frames[0].shape[::-1],
        "binning": scan.binning,
        "air_counts": air,
        "position": scan.lying(options),
    }
    if geometry:
        kind = "short" if geometry.is_short else "half-fan" if geometry.is_half_fan else "full-fan"
        figures.update(scan=kind, arc_degrees=geometry.arc)
    return figures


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
    seen = flow.measure(LineIntegrals(scan, options, air, min(flow.binning_for(columns), rows // 16)), progress)
    head_first = scan.lying(options).startswith("H")
    sorting = sort(seen, timeline, head_first, options, signal, trace)
    shroud = flow.shroud(seen, 60 / sorting.breathing.breaths_per_minute / timeline.interval)
    outcome.figures.update(sorting.figures)
    if times is None:
        del outcome.figures["breaths_per_minute"]
    return replace(outcome, sorting=sorting, shroud=shroud[::-1] if head_first else shroud)
