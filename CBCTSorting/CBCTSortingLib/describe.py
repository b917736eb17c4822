"""A result's summary in words, for the panel, the report and the command line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from CBCTSortingLib import methods


def estimate(plan: methods.plan.Plan) -> str:
    voxels, count = " × ".join(map(str, plan.grid.size)), f"{plan.volumes} volume" + "s" * (plan.volumes > 1)
    return f"{count} of {voxels} voxels of {plan.grid.voxel_mm:g} mm: about {plan.bytes / 1e9:.1f} GB more memory."


def facts(summary: Mapping[str, Any]) -> dict[str, str]:
    lines = {"Projections": "{projections:,} of {pixels[0]} × {pixels[1]} pixels"}
    if summary["binning"] > 1:
        lines["Projections"] += ", binned {binning} × {binning} to fit in memory"
    if "scan" in summary:
        lines["Scan"] = "{scan}, {arc_degrees:.0f}°, {position}"
    if summary["air_counts"]:
        lines["Counts behind air"] = "{air_counts:.5g}"
    if "breaths_per_minute" in summary:
        lines["Rate"] = "{breaths_per_minute:.1f} breaths a minute"
    if counts := summary.get("frames_per_bin"):
        lines["Breaths"] = "{breaths}, with {irregular_breaths} irregular"
        lines["Signal"] = "from the {source}" + ", quality {quality:.2f}" * ("quality" in summary)
        lines["Projections per bin"] = ", ".join(map(str, counts)) + "; {rejected_frames:,} rejected"
    if gaps := summary.get("largest_gap_per_bin"):
        lines["Largest gap per bin"] = ", ".join(f"{gap:.0f}°" for gap in gaps)
    if "phase_shift" in summary:
        lines["Trace"] = "offset {trace_offset_s:.3f} s, r = {trace_correlation:.3f}"
        lines["Phase shift"] = "{phase_shift:.2f} ± {phase_shift_sd:.2f} projections"
    if "voxels" in summary:
        lines["Volume"] = "{voxels[0]} × {voxels[1]} × {voxels[2]} voxels of {spacing_mm:g} mm"
    return {name: line.format_map(summary) for name, line in lines.items()}


def notes(summary: Mapping[str, Any]) -> list[str]:
    """What the user should look at before trusting the result."""
    cautions = {
        "The signal rests at inhale, which is rare. Check the position, and that the head is at the shroud's top.": (
            summary.get("looks_inverted")
        ),
        "The trace falls on inhaling, so it was turned over.": summary.get("trace_inverted"),
        "Some bins have no projections. Use fewer bins, or equal counts.": 0 in summary.get("frames_per_bin", []),
    }
    return [text for text, applies in cautions.items() if applies]


def comparison(summary: Mapping[str, Any]) -> dict[str, str]:
    psnr = "infinite" if summary["psnr_db"] is None else f"{summary['psnr_db']:.1f} dB"
    return {"MSE": f"{summary['mse']:.4g}", "PSNR": psnr}
