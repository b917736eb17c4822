"""A result's figures in words, for the panel, the report and the command line."""

from collections.abc import Iterable

from LungParcellationLib.figures import (
    LEAST_CONFIDENCE,
    LEAST_JACCARD,
    BreathMotionFigures,
    MarkerFigures,
    MatchFigures,
    PetFigures,
    RegionFigures,
    RegistrationFigures,
)
from OrganMotionLib.i18n import tr as _

NOTABLE_DIFFERENCE_MM = 1.0
POOR_LUNG_DICE = 0.7
POOR_CORRELATION = 0.8
TRIALS = {"subjects": "leaving one out", "gates": "fewer gates", "truncation": "other truncations"}


def _listed(values: Iterable[float], style: str = "") -> str:
    return ", ".join(format(value, style) for value in values)


def _applying(cautions: dict[str, object]) -> list[str]:
    return [text for text, applies in cautions.items() if applies]


def _overlap(match: MatchFigures | None) -> dict[str, str]:
    return {"Overlap": f"torso {match.torso_overlap:.2f}, lungs {match.lungs_overlap:.2f}"} if match else {}


def _folding(percent: float) -> dict[str, object]:
    return {_("The deformation folds (Jacobian ≤ 0) in over 1% of the torso. Raise the smoothness."): percent > 1}


def _poor_match(match: MatchFigures | None) -> dict[str, object]:
    return {
        _("The lungs match poorly. Check the result against the image."): match and match.lungs_overlap < POOR_LUNG_DICE
    }


def motion_facts(figures: BreathMotionFigures) -> dict[str, str]:
    lines = {}
    for each in figures.margins:
        reach = each.from_target_gate_mm.items()
        lines[f"Margins of {each.target}"] = ", ".join(f"{way[0].upper()} {mm:.1f}" for way, mm in reach) + " mm"
        if each.itv_ml is not None:
            whole = f"; {each.whole_breath_itv_ml:.2f} mL in the whole breath" if figures.window_gates else ""
            lines[f"ITV of {each.target}"] = f"{each.itv_ml:.2f} mL, from {each.volume_ml:.2f} mL{whole}"
    if figures.target_gate is not None:
        lines["Targets were given on"] = f"gate {figures.target_gate}"
    if figures.window_gates:
        lines["Gate window"] = f"gates {_listed(figures.window_gates)}"
    lines["Gates"] = f"{figures.gates}; end-exhale is {figures.exhale_gate}, end-inhale {figures.inhale_gate}"
    lines["Motion, 99th percentile"] = f"{figures.motion_mm:.1f} mm"
    lines["Match"] = f"r = {figures.verification['match'].value:.2f} in the worst gate"
    if consistency := figures.verification.get("inverse_consistency"):
        lines["Inverse consistency"] = f"median {consistency.value:.2f} mm"
    return lines


def motion_cautions(figures: BreathMotionFigures) -> list[str]:
    unseen = {
        _(
            "The images show little of target {target} in some gates, so its path is that of its surroundings. Play the"
            " gates to check it."
        ).format(target=each.target): each.least_confidence < LEAST_CONFIDENCE
        for each in figures.margins
    }
    doubtful = {
        _(
            "Target {target} touches other tissue, and its edge leaves the path by up to {mm:.1f} mm. If it is a"
            " tumour, outline it as a segment."
        ).format(target=each.target, mm=difference): True
        for each in figures.margins
        if (difference := each.edge_difference_mm or 0) > NOTABLE_DIFFERENCE_MM
    }
    one_way = _("The gates cover half a breath or are sorted by amplitude, so the mid-position is not time-weighted.")
    return _applying({**unseen, **doubtful, one_way: figures.is_one_way, **_folding(figures.folded_percent)})


def region_facts(figures: RegionFigures) -> dict[str, str]:
    least = figures.least_jaccard_subjects, figures.least_jaccard_gates, figures.least_jaccard_truncation
    trials = zip(TRIALS.values(), least, strict=True)
    return {
        "Subjects": f"{figures.subjects}, drawn on subject {figures.reference_subject}",
        "Gates": _listed(figures.gates),
        "End-exhale gates": _listed(figures.exhale_gate),
        "Motion by region": f"{_listed(figures.region_motion_mm, '.1f')} mm",
        **({"Certainty by region": _listed(figures.region_certainty, ".2f")} if figures.region_certainty else {}),
        "Truncation": f"{figures.truncation} vectors hold {figures.explained_percent:.1f}%",
        "Folded voxels": f"at most {figures.folded_percent:.3f}%",
        **{f"Least Jaccard, {words}": f"{index:.2f}" for words, index in trials if index is not None},
    }


def region_cautions(figures: RegionFigures) -> list[str]:
    least = figures.least_jaccard_subjects
    is_unstable = least is not None and least < LEAST_JACCARD
    atypical = _("Subject {number} breathes unlike the others, so the regions are drawn from the others alone.")
    return _applying(
        {
            _("The view holds no skin, so there is no skin model and no correlation."): not figures.has_skin,
            _("Correlations and marker advice need at least 4 gates in every subject."): min(figures.gates) < 4,
            _("The regions change much when one subject is left out. Add subjects."): is_unstable,
            atypical.format(number=figures.atypical_subject): figures.atypical_subject,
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
            _(
                "The motion is the template's, not this patient's. Set no margin by it: for that, use the patient's own"
                " 4D scan."
            ): figures.match and not figures.targets,
            _("A lesion moves by less than 2 mm, so gating gains little for it."): least_motion < 2,
            _("For one lesion, even the best marker site correlates poorly with it."): least_correlation
            < POOR_CORRELATION,
        }
    )


def pet_facts(figures: PetFigures) -> dict[str, str]:
    lines = {"Lesions": str(len(figures.lesions_ras)), "End-exhale gate": str(figures.exhale_gate)}
    if ranks := figures.site_ranks:
        for lesion in range(len(figures.lesions_ras)):
            best = [name.replace("_", " ") for name, own in ranks.items() if own[lesion] == 1]
            words = ", ".join(best) if len(best) < len(ranks) else "no site differs by more than the noise"
            lines[f"Best for lesion {lesion + 1}"] = words
    for name, row in figures.recovery.items():
        words = _listed(row, ".2f")
        if errors := figures.recovery_standard_error:
            words = ", ".join(f"{value:.2f} ± {error:.3f}" for value, error in zip(row, errors[name], strict=True))
        lines[f"Recovery, {name.replace('_', ' ')}"] = words
    return lines


def pet_cautions(figures: PetFigures) -> list[str]:
    text = _("A region does not reach the skin. Its marker lies where the skin follows it best.")
    return _applying({text: figures.regions_without_skin})


def registration_facts(figures: RegistrationFigures) -> dict[str, str]:
    lines = {"Shift, 99th percentile": f"{figures.largest_shift_mm:.1f} mm"}  # what runs without the other key hold
    if figures.shift_99th_percentile_mm is not None:
        lines["Shift, 99th percentile"] = f"{figures.shift_99th_percentile_mm:.1f} mm"
        lines["Largest shift"] = f"{figures.largest_shift_mm:.1f} mm"
    if rigid := figures.rigid:
        lines["Rigid start"] = (
            f"{_listed(rigid.rigid_shift_mm, '.1f')} mm along R, A, S; {rigid.rigid_turn_degrees:.1f}°"
        )
    if quality := figures.quality:
        lines["Match"] = f"r = {quality.match_correlation:.2f}"
        lines["Inverse consistency"] = (
            f"median {quality.inverse_consistency_mm:.2f} mm, "
            f"95% within {quality.inverse_consistency_95th_percentile_mm:.1f} mm"
        )
        lines["Jacobian"] = "{:.2f} to {:.2f}".format(*quality.jacobian_range)
    lines |= {"Folded voxels": f"{figures.folded_percent:.3f}% of the body", **_overlap(figures.match)}
    if errors := figures.landmarks:
        lines["Landmark error"] = f"{errors.landmark_error_mm:.2f} mm, from {errors.landmark_error_before_mm:.2f} mm"
    return lines


def registration_cautions(figures: RegistrationFigures) -> list[str]:
    return _applying(_folding(figures.folded_percent) | _poor_match(figures.match))
