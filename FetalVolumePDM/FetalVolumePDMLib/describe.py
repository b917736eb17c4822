"""A result's figures in words, for the panel, the report and the command line."""

from FetalVolumePDMLib.figures import ModelFigures, VolumeFigures

SYNTHETIC = "The built-in prior is synthetic, and not validated on foetuses."
SCHEMES = {"scheme_1": "Three across (scheme 1)", "scheme_2": "Two across, one along (scheme 2)"}


def facts(figures: VolumeFigures, weeks: float | None) -> dict[str, str]:
    lines = {
        "Volume": f"{figures.volume_ml:.1f} mL",
        "90% interval": "{:.1f}–{:.1f} mL".format(*figures.interval_ml),
        "Model": "synthetic prior" if figures.synthetic_prior else f"{figures.model_livers} livers",
        "Sections": f"{figures.sections}" + ", by the protocol" * figures.protocol_used,
        "Residuals": ", ".join(f"{each:.2f}" for each in figures.residuals_mm) + " mm",
        "Next section": f"would narrow the interval by about {figures.next_section.narrows_percent:.0f}%",
    }
    if growth := figures.growth:
        lines["Chart"] = f"{growth.chart}, at {weeks:g} weeks"
        if growth.z_score is not None and growth.z_interval:
            lines["z-score"] = "{:+.1f} ({:+.1f} to {:+.1f})".format(growth.z_score, *growth.z_interval)
    for number, check in enumerate(figures.checks, 1):
        verdict = "agrees" if check.agrees else "does not agree"
        area = check.area_difference_percent
        lines[f"Check {number}"] = f"{verdict}; {check.distance_mm:.2f} mm apart, area {area:+.0f}%"
    return lines


def cautions(figures: VolumeFigures, weeks: float | None) -> list[str]:
    lines = [SYNTHETIC] if figures.synthetic_prior else []
    for number in figures.flagged_contours:
        lines.append(f"Contour {number} disagrees with the rest, and was let slide. If the foetus moved, scan again.")
    if not all(check.agrees for check in figures.checks):
        lines.append("A check section does not agree with the fit. Do not rely on this volume; draw more sections.")
    if figures.growth and figures.growth.z_score is None and weeks is not None:
        first, last = figures.growth.chart_weeks
        if first <= weeks <= last:
            lines.append("No z-score is given from the synthetic prior, unless you ask for one.")
        else:
            lines.append(f"No z-score: the chart covers {first:g}–{last:g} weeks.")
    return lines


def model_facts(figures: ModelFigures) -> dict[str, str]:
    lines = {
        "Livers": f"{figures.livers}, of {figures.points:,} points",
        "Mean shape": f"{figures.mean_volume_ml:.1f} mL",
    }
    for name, errors in zip(SCHEMES.values(), (figures.scheme_1, figures.scheme_2), strict=True):
        if errors:
            lines[name] = f"{errors.bias_percent:+.1f} ± {errors.sd_percent:.1f}% in {errors.fits} fits"
    if figures.refused_fits:
        lines["Refused fits"] = str(figures.refused_fits)
    return lines
