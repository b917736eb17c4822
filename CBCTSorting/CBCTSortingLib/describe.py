"""A result's figures in words, for the panel, the report and the command line."""

from __future__ import annotations

from CBCTSortingLib import methods
from CBCTSortingLib.figures import CBCTFigures, ComparisonFigures
from OrganMotionLib.i18n import tr as _

POSITION_FROM = {
    "setting": ", as set",
    "files": ", as the files say",
    "anatomy": ", as the anatomy shows",
    "assumed": " is assumed",
}


def estimate(plan: methods.plan.Plan) -> str:
    voxels = " × ".join(map(str, plan.grid.size))
    if plan.volumes == 1:
        sentence = _("1 volume of {voxels} voxels of {voxel_mm:g} mm: about {gigabytes:.1f} GB more memory.")
    else:
        sentence = _("{count} volumes of {voxels} voxels of {voxel_mm:g} mm: about {gigabytes:.1f} GB more memory.")
    gigabytes = plan.bytes / methods.constants.BYTES_PER_GB
    return sentence.format(count=plan.volumes, voxels=voxels, voxel_mm=plan.grid.voxel_mm, gigabytes=gigabytes)


def facts(figures: CBCTFigures) -> dict[str, str]:
    lines = {"Projections": f"{figures.projections:,} of {figures.pixels[0]} × {figures.pixels[1]} pixels"}
    if figures.binning > 1:
        lines["Projections"] += f", binned {figures.binning} × {figures.binning} to fit in memory"
    if orbit := figures.orbit:
        lines["Scan"] = f"{orbit.scan}, {orbit.arc_degrees:.0f}°"
    lines["Position"] = figures.position + POSITION_FROM.get(figures.position_from or "", "")
    if exposed := figures.exposed_pixels:
        lines["Collimated field"] = f"{exposed[0]} × {exposed[1]} pixels"
    if figures.air_counts:
        lines["I0"] = f"{figures.air_counts:.5g} counts"
    if counts := figures.counts:
        lines["I0"] += f" ({counts.air_from})"
        scatter = f"{counts.scatter_percent:.0f}% of the counts, estimated from the {counts.scatter_from}"
        lines["Scatter correction"] = "none" if counts.scatter_from == "none" else scatter
        lines["Lag correction"] = f"{counts.lag_percent:g}%"
    if (breathing := figures.breathing) and (signal := figures.signal):
        if figures.is_timed:
            lines["Rate"] = f"{breathing.breaths_per_minute:.1f} breaths a minute"
        lines["Breaths"] = f"{breathing.breaths}, with {breathing.irregular_breaths} irregular"
        quality = "" if signal.quality is None else f", quality {signal.quality:.2f}"
        lines["Signal"] = f"from the {signal.source}{quality}"
        sizes = ", ".join(map(str, breathing.frames_per_bin))
        lines["Projections per bin"] = f"{sizes}; {breathing.rejected_frames:,} rejected"
    if gaps := figures.largest_gap_per_bin:
        lines["Largest gap per bin"] = ", ".join(f"{gap:.0f}°" for gap in gaps)
    if figures.trace and (shift := figures.shift):
        lines["Trace"] = figures.trace.in_words()
        lines["Phase shift"] = f"{shift.phase_shift:.2f} ± {shift.phase_shift_sd:.2f} projections"
    if volume := figures.volume:
        lines["Volume"] = f"{' × '.join(map(str, volume.voxels))} voxels of {volume.spacing_mm:g} mm"
    if figures.reconstruction:
        lines["Reconstruction"] = figures.reconstruction
    return lines


def cautions(figures: CBCTFigures, method: str | None) -> list[str]:
    """`method` is the one that was asked for."""
    lines = []
    failed = {name for name, check in figures.verification.items() if not check.passed}
    if failed & {"motion_explained", "travel_ratio"}:
        lines.append(_("The motion model does not fit this scan, so no target is followed."))
    if failed & {"sideways_shift", "opposed_mismatch"}:
        lines.append(
            _(
                "The patient shifted during the scan, or the geometry is off. Edges are doubled, and no target is"
                " followed."
            )
        )
    if (
        figures.orbit
        and figures.orbit.scan == "short"
        and any(target.found_percent for target in figures.targets or ())
    ):
        lines.append(
            _(
                "A short scan cannot show a slow shift of the patient along its first beam. Such a shift would be"
                " missing from the trajectories; a full turn shows it."
            )
        )
    for target in figures.faint_targets or ():
        lines.append(
            _(
                "Target {target} has no clear edge above or below it, so its path is that of its surroundings. Place it"
                " on a tumour, a marker or the diaphragm."
            ).format(target=target)
        )
    if figures.reconstruction not in (None, method):
        lines.append(
            _("Each bin was reconstructed from its own projections alone: it has streaks, but the true motion.")
        )
    if failed & {"spine", "lungs"}:
        lines.append(
            _("The anatomy does not look like {position}. Check the position and the geometry.").format(
                position=figures.position
            )
        )
    if figures.position_from == "assumed":
        lines.append(
            _("The scan does not show fully how the patient lay. Unless head first and supine, set the position.")
        )
    if figures.signal and figures.signal.looks_inverted:
        lines.append(
            _(
                "The signal falls as the lungs fill. Check the position, and whether inhale and exhale should be"
                " swapped."
            )
        )
    if figures.trace and figures.trace.trace_inverted:
        lines.append(_("The trace or signal file falls on inhaling, so it was turned over."))
    if figures.breathing and 0 in figures.breathing.frames_per_bin:
        lines.append(_("Some bins have no projections. Use fewer bins, or equal counts."))
    return lines


def comparison(figures: ComparisonFigures) -> dict[str, str]:
    return {"MSE": f"{figures.mse:.4g}", "PSNR": "infinite" if figures.psnr_db is None else f"{figures.psnr_db:.1f} dB"}
