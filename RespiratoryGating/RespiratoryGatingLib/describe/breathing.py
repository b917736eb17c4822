"""Breathing in words."""

from OrganMotionLib.i18n import tr as _
from RespiratoryGatingLib.figures import NOTABLE_LEVEL_MM, GatingFigures, LiveFigures

UNTESTED_QUALITY = 0.15  # an earlier version's trace has no test either, but may have explained the images
METHODS = {"compensated": "every frame, motion-compensated", "gated": "each bin's own frames"}


def facts(figures: GatingFigures) -> dict[str, str]:
    lines = {"Frames": f"{figures.frames:,} in {figures.duration_s:.1f} s"}
    if (breathing := figures.breathing) and (signal := figures.signal):
        lines["Rate"] = f"{breathing.breaths_per_minute:.1f} breaths a minute"
        lines["Breaths"] = f"{breathing.breaths}, with {breathing.irregular_breaths} irregular"
        lines["Rejected frames"] = f"{breathing.rejected_frames:,}"
        lines["Quality"] = f"{signal.quality:.2f}, from {signal.source}"
        if signal.inhale_direction:
            lines["Inhale"] = f"the organs move {signal.inhale_direction}"
        if signal.holds:
            lines["Held breaths"] = "; ".join(
                f"{hold.duration_s:.1f} s from {hold.start_s:.1f} s, at amplitude {hold.amplitude:.1f}"
                for hold in signal.holds
            )
        if signal.beats_per_minute:
            lines["Heartbeat"] = f"{signal.beats_per_minute:.0f} a minute"
    if trace := figures.trace:
        lines["Trace"] = trace.in_words()
    if poses := figures.poses:
        lines["Poses left out"] = f"{poses.invalid_poses:,} invalid, {poses.frozen_poses:,} frozen"
    if figures.pose_offset_s:
        lines["Pose offset"] = f"{figures.pose_offset_s:.3f} s"
    if volume := figures.volume:
        lines["Volume"] = f"{' × '.join(map(str, volume.voxels))} voxels of {volume.spacing_mm:g} mm"
        if coverage := volume.coverage_percent:
            lines["Bins built from"] = METHODS[volume.volume_method]
            lines["Coverage per bin"] = f"{min(coverage):.0f}–{max(coverage):.0f}%"
    return lines


def cautions(figures: GatingFigures) -> list[str]:
    lines = []
    if (signal := figures.signal) and not signal.inhale_is_clear:
        lines.append(_inhale_caution(signal.inhale_direction, signal.inhale_is_usual))
    if figures.trace and figures.verification:
        if "trace" not in figures.verification and figures.signal and figures.signal.quality < UNTESTED_QUALITY:
            lines.append(_("The images show no breathing, so the trace could not be tested against them."))
        elif "trace" in figures.verification and not figures.verification["trace"].passed:
            lines.append(_("The trace does not follow the images. Check its column, its unit of time and its offset."))
    if figures.trace and figures.trace.trace_inverted:
        lines.append(_("The trace falls on inhaling, so it was turned over."))
    if figures.volume and not figures.volume.clips_are_joined:
        lines.append(
            _(
                "The images cannot tell whether the organ came to rest at the same level in every clip; the volumes"
                " take it so. To measure it, let the clips overlap, record in one run, or gate with an external trace."
            )
        )
    elif figures.volume and (unseen := figures.volume.unseen_level_change_mm or 0) > NOTABLE_LEVEL_MM:
        lines.append(
            _(
                "The clips lie apart, so a change of end-exhale level of about {unseen:.0f} mm over the sweep may go"
                " unseen. To measure it, let the clips overlap, record in one run, or gate with an external trace."
            ).format(unseen=unseen)
        )
    if figures.breathing and 0 in figures.breathing.frames_per_bin:
        lines.append(_("Some bins have no frames. Use fewer bins, or record for longer."))
    return lines


def _inhale_caution(side: str | None, is_usual: bool) -> str:
    if side is None:
        return _("Which way is inhale is a guess. Check it on the M-mode, and set flip if it is wrong.")
    if is_usual:
        return _(
            "Inhale is taken to move the organs {side}, as in a usual view. The images cannot show the probe's angle:"
            " to be sure, set inhale_towards to the side of the feet."
        ).format(side=side)
    return _(
        "Which way is inhale is a guess: the organs are taken to move {side}. Set inhale_towards to the side of the"
        " feet."
    ).format(side=side)


def live_cautions(figures: LiveFigures) -> list[str]:
    lines = [_inhale_caution(figures.inhale_direction, False)] if figures.inhale_is_assumed else []
    if not figures.volume_is_joined:
        lines.append(
            _(
                "The sweep was interrupted, and the images cannot tell whether the organ came to rest at the same level"
                " in each part of the volume. Sweep across the gaps to join the parts."
            )
        )
    return lines


def live_facts(figures: LiveFigures) -> dict[str, str]:
    rates = {"Rate": (figures.breaths_per_minute, "breaths"), "Heartbeat": (figures.beats_per_minute, "beats")}
    return {
        **{name: f"{rate:.0f} {unit} a minute" for name, (rate, unit) in rates.items() if rate},
        **({"Inhale": f"the organs move {figures.inhale_direction}"} if figures.inhale_direction else {}),
        "Duty cycle": f"{figures.duty_cycle:.0%}",
        "Frame rate": f"{figures.fps:.1f} fps",
        "Delay": f"{1000 * figures.delay_s:.0f} ms",
        "Frames": f"{figures.frames:,}, and {figures.dropped_frames:,} dropped",
    }
