"""A merged heart cycle in words."""

from RespiratoryGatingLib.figures import EchoFigures


def echo_facts(figures: EchoFigures) -> dict[str, str]:
    left_out = f"{figures.ectopic_beats} ectopic and {figures.spoiled_beats} spoiled left out"
    return {
        "Heart rate": f"{figures.beats_per_minute:.0f} a minute",
        "Beats": f"{figures.beats_merged:.1f} merged; {left_out}",
        "Cycle": f"{figures.cycle_frames} frames, {figures.frame_rate_gain:.1f} times the frame rate",
        "Largest gap": f"{figures.largest_phase_gap:.1%} of the cycle",
        "End-systole": f"{figures.end_systole_phase:.0%} after end-diastole",
    }
