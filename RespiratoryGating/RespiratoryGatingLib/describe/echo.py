"""A merged heart cycle in words."""

from OrganMotionLib.i18n import tr as _
from RespiratoryGatingLib.figures import EchoFigures

MOST_LISTED = 10
ECG_WORDS = {"agrees": "it agrees", "corrected": "the beats were corrected by it", "disagrees": "it does not fit"}


def echo_facts(figures: EchoFigures) -> dict[str, str]:
    left_out = f"{figures.ectopic_beats} ectopic and {figures.spoiled_beats} with motion artefact left out"
    beats = f"{figures.beats_merged:.1f} merged; {left_out}"
    if figures.irregular_rhythm:
        beats = f"systole of {figures.beats_merged:.1f} merged; diastole of those of usual length"
    if figures.beats_merged == 1:
        beats = "one, so nothing is merged"
    rate = "not known from a single beat"
    if figures.beats_per_minute:
        rate = f"{figures.beats_per_minute:.0f} a minute" + ", irregular" * figures.irregular_rhythm
    facts = {
        "Heart rate": rate,
        "Beats": beats,
        "Cycle": f"{figures.cycle_frames} frames, {figures.frame_rate_gain:.1f} times the frame rate",
        "Largest gap": f"{figures.largest_phase_gap:.1%} of the cycle",
        "End-systole": f"{figures.end_systole_phase:.0%} after end-diastole",
        "End-diastole frames": _listed(figures.end_diastole_frames),
        "End-systole frames": _listed(figures.end_systole_frames),
    }
    if not figures.beats_per_minute:  # nor is the length of the cycle
        del facts["Largest gap"], facts["End-systole"]
    if figures.frames_with_text:
        facts["Left out"] = f"{figures.frames_with_text} of the frames, which may show burned-in text"
    if figures.blending:
        facts["Blending"] = f"{figures.blending:.0%}, since the beats differ"
    if figures.ecg != "none":
        facts["ECG"] = f"{figures.ecg_source}; {ECG_WORDS[figures.ecg]}"
    return facts


def echo_cautions(figures: EchoFigures) -> list[str]:
    cautions = {
        _(
            "The pictures leave it open which is systole. Check the marked frames; swap or move them if need be, or"
            " centre an ROI on the ventricle."
        ): not figures.systole_is_clear,
        _("The burned-in ECG does not fit the beats, or was misread. If they are miscounted, give the heart rate."): (
            figures.ecg == "disagrees"
        ),
        _("The clip holds one systole and may be less than a cycle, so its phase is only a share of the clip."): (
            not figures.beats_per_minute
        ),
    }
    return [caution for caution, applies in cautions.items() if applies]


def _listed(frames: list[int]) -> str:
    return ", ".join(map(str, frames[:MOST_LISTED])) + ", …" * (len(frames) > MOST_LISTED)
