"""A result's summary in words, for the panel, the report and the command line."""

from collections.abc import Mapping
from typing import Any

SYNTHETIC = "The built-in prior is synthetic, and not validated on foetuses."
SCHEMES = {"scheme_1": "Three across (scheme 1)", "scheme_2": "Two across, one along (scheme 2)"}


def facts(summary: Mapping[str, Any]) -> dict[str, str]:
    if "volume_ml" not in summary:
        return _model_facts(summary)
    lines = {
        "Volume": "{volume_ml:.1f} mL",
        "90% interval": "{interval_ml[0]:.1f}–{interval_ml[1]:.1f} mL",
        "Model": "synthetic prior" if summary["synthetic_prior"] else "{model_livers} livers",
        "Sections": "{sections}" + ", by the protocol" * summary["protocol_used"],
        "Residuals": ", ".join(f"{each:.2f}" for each in summary["residuals_mm"]) + " mm",
        "Next section": "would narrow the interval by about {next_section[narrows_percent]:.0f}%",
    }
    if "chart" in summary:
        lines["Chart"] = "{chart}, at {options[weeks]:g} weeks"
    if "z_score" in summary:
        lines["z-score"] = "{z_score:+.1f} ({z_interval[0]:+.1f} to {z_interval[1]:+.1f})"
    for number, check in enumerate(summary["checks"], 1):
        verdict = "agrees" if check["agrees"] else "does not agree"
        distance, area = check["distance_mm"], check["area_difference_percent"]
        lines[f"Check {number}"] = f"{verdict}; {distance:.2f} mm apart, area {area:+.0f}%"
    return {name: line.format_map(summary) for name, line in lines.items()}


def _model_facts(summary: Mapping[str, Any]) -> dict[str, str]:
    lines = {"Livers": "{livers}, of {points:,} points", "Mean shape": "{mean_volume_ml:.1f} mL"}
    lines = {name: line.format_map(summary) for name, line in lines.items()}
    for scheme, name in SCHEMES.items():
        if scheme in summary:
            lines[name] = "{bias_percent:+.1f} ± {sd_percent:.1f}% in {fits} fits".format_map(summary[scheme])
    if summary.get("refused_fits"):
        lines["Refused fits"] = str(summary["refused_fits"])
    return lines


def notes(summary: Mapping[str, Any]) -> list[str]:
    """What the user should look at before trusting the result."""
    lines = [SYNTHETIC] if summary.get("synthetic_prior") else []
    for number in summary.get("flagged_contours", []):
        lines.append(f"Contour {number} disagrees with the rest, and was let slide. If the foetus moved, scan again.")
    if not all(check["agrees"] for check in summary.get("checks", [])):
        lines.append("A check section does not agree with the fit. Do not rely on this volume; draw more sections.")
    if "chart" in summary and "z_score" not in summary:
        first, last = summary["chart_weeks"]
        if first <= summary["options"]["weeks"] <= last:
            lines.append("No z-score is given from the synthetic prior, unless you ask for one.")
        else:
            lines.append(f"No z-score: the chart covers {first:g}–{last:g} weeks.")
    return lines
