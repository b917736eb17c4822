"""A result's figures in words, for the panel, the report and the command line."""

from collections.abc import Iterable

from LungParcellationLib.figures import MarkerFigures, MatchFigures, PetFigures, RegionFigures, RegistrationFigures

TRIALS = {"subjects": "leaving one out", "gates": "fewer gates", "truncation": "other truncations"}


def _listed(values: Iterable[float], style: str = "") -> str:
    return ", ".join(format(value, style) for value in values)


def _applying(cautions: dict[str, object]) -> list[str]:
    return [text for text, applies in cautions.items() if applies]


def _overlap(match: MatchFigures | None) -> dict[str, str]:
    return {"Overlap": f"torso {match.torso_overlap:.2f}, lungs {match.lungs_overlap:.2f}"} if match else {}


def _folding(percent: float) -> dict[str, object]:
    return {"Part of the torso folds. Raise the smoothness.": percent > 1}


def _poor_match(match: MatchFigures | None) -> dict[str, object]:
    return {"The lungs match poorly. Check the result against the image.": match and match.lungs_overlap < 0.7}


def region_facts(figures: RegionFigures) -> dict[str, str]:
    least = figures.least_jaccard_subjects, figures.least_jaccard_gates, figures.least_jaccard_truncation
    trials = zip(TRIALS.values(), least, strict=True)
    return {
        "Subjects": f"{figures.subjects}, drawn on subject {figures.reference_subject}",
        "Gates": _listed(figures.gates),
        "End-exhale gates": _listed(figures.exhale_gate),
        "Motion by region": f"{_listed(figures.region_motion_mm, '.1f')} mm",
        "Truncation": f"{figures.truncation} vectors hold {figures.explained_percent:.1f}%",
        "Folded voxels": f"at most {figures.folded_percent:.3f}%",
        **{f"Least Jaccard, {words}": f"{index:.2f}" for words, index in trials if index is not None},
    }


def region_cautions(figures: RegionFigures) -> list[str]:
    least = figures.least_jaccard_subjects
    return _applying(
        {
            "The view holds no skin, so there is no skin model and no correlation.": not figures.has_skin,
            "Correlations and marker advice need at least 4 gates in every subject.": min(figures.gates) < 4,
            "The regions depend much on single subjects. Add more.": least is not None and least < 0.6,
            **_folding(figures.folded_percent),
        }
    )


def marker_facts(figures: MarkerFigures) -> dict[str, str]:
    lines = _overlap(figures.match)
    for number, lesion in enumerate(figures.lesions, 1):
        lines[f"Lesion {number}"] = f"region {lesion.region}, moves {lesion.motion_mm:.1f} mm"
        for site in figures.sites:
            if site.lesion == number:
                lines[f"Site L{number}-{site.rank}"] = f"r = {site.correlation:.3f}, {site.amplitude_mm:.1f} mm"
    return lines


def marker_cautions(figures: MarkerFigures) -> list[str]:
    least_motion = min(lesion.motion_mm for lesion in figures.lesions)
    least_correlation = min(site.correlation for site in figures.sites if site.rank == 1)
    return _applying(
        {
            **_poor_match(figures.match),
            "A lesion moves by less than 2 mm, so gating gains little for it.": least_motion < 2,
            "For one lesion, even the best site follows poorly.": least_correlation < 0.8,
        }
    )


def pet_facts(figures: PetFigures) -> dict[str, str]:
    scans = {f"Recovery, {name.replace('_', ' ')}": _listed(row, ".2f") for name, row in figures.recovery.items()}
    return {"Lesions": str(len(figures.lesions_ras)), "End-exhale gate": str(figures.exhale_gate), **scans}


def pet_cautions(figures: PetFigures) -> list[str]:
    text = "A region does not reach the skin. Its marker lies where the skin follows it best."
    return _applying({text: figures.regions_without_skin})


def registration_facts(figures: RegistrationFigures) -> dict[str, str]:
    lines = {
        "Largest shift": f"{figures.largest_shift_mm:.1f} mm",
        "Folded voxels": f"{figures.folded_percent:.3f}% of the torso",
        **_overlap(figures.match),
    }
    if errors := figures.landmarks:
        lines["Landmark error"] = f"{errors.landmark_error_mm:.2f} mm, from {errors.landmark_error_before_mm:.2f} mm"
    return lines


def registration_cautions(figures: RegistrationFigures) -> list[str]:
    return _applying(_folding(figures.folded_percent) | _poor_match(figures.match))
