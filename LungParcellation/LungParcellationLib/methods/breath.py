"""The task motion: from one subject's gates to each target's path and margin, and the images for planning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from LungParcellationLib.figures import BreathMotionFigures, MarginFigures
from LungParcellationLib.methods import composites, segments
from LungParcellationLib.methods.images import on_one_grid
from LungParcellationLib.methods.motion import Motion, Recall, Subject, compute_anew, estimate_motion
from LungParcellationLib.methods.targets import Followed, Target, follow
from LungParcellationLib.options import MotionOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.trajectory import Trajectory

DIRECTIONS = ("right", "anterior", "superior", "left", "posterior", "inferior")


@dataclass(frozen=True, eq=False)
class Breath:
    """`images` are mid_position, average and mip on the scan's grid, and ventilation on the body's."""

    motion: Motion
    images: dict[str, Volume]
    paths: list[Trajectory]
    carried: list[segments.Carried]
    figures: BreathMotionFigures


def study_breath(
    subject: Subject,
    targets: Sequence[Target],
    options: MotionOptions,
    recall: Recall = compute_anew,
    progress: Progress = SILENT,
) -> Breath:
    gates = subject.read(progress.part(0, 0.1, _("Reading")))
    window = _window(options, len(gates))
    _check_in_view(gates[0], targets)
    exhale = -1 if options.exhale_gate is None else options.exhale_gate
    part = progress.part(0.1, 0.6, _("Registering the gates"))
    motion = estimate_motion(subject.holding(gates), options, exhale, recall, part)
    given_on = options.target_gate
    if given_on is None:
        given_on = segments.gate_outlined(gates, targets, motion.exhale_gate)
    scan = gates[given_on].grid
    gates = on_one_grid(gates, scan)

    followed = follow(gates, motion, targets, given_on, options, progress.part(0.6, 0.75, _("Following the targets")))
    carried = []
    margins = []
    for each, part in zip(followed, progress.part(0.75, 0.8).parts(len(followed)), strict=True):
        margins.append(_margins(each, window))
        mask = each.target.mask
        if mask is None and options.target_diameter:
            mask = segments.sphere(each.target.centre, options.target_diameter)
        if mask is None:
            continue
        if not each.path.found.all():
            raise InputError(
                _("Target {name} leaves the scan's view, so no volume is sure to cover it.").format(
                    name=each.target.name
                )
            )
        carried.append(own := segments.carry(each, mask, scan, window, part))
        margins[-1] = replace(
            margins[-1],
            volume_ml=float(mask.values.sum() * mask.grid.voxel_ml),
            itv_ml=float(own.in_window.sum() * scan.voxel_ml),
            whole_breath_itv_ml=float(own.whole_breath.sum() * scan.voxel_ml),
        )

    average, mip = composites.average_and_mip(gates, progress.part(0.8, 0.83, _("Making the images")))
    middle = composites.mid_position(gates, motion, average, progress.part(0.83, 1, _("Making the images")))
    growth, inhale = composites.ventilation(motion)
    in_window = np.isin(np.arange(len(gates)), window) if options.gate_window else None
    figures = BreathMotionFigures(
        **motion.figures.written(),
        inhale_gate=inhale,
        is_one_way=motion.is_one_way,
        target_gate=given_on if targets else None,
        window_gates=window if options.gate_window else None,
        targets=[each.path.figures(in_window) for each in followed] or None,
        margins=margins,
        verification=motion.verification,
    )
    images = {"mid_position": middle, "average": average, "mip": mip, "ventilation": growth}
    return Breath(motion, images, [each.path for each in followed], carried, figures)


def _window(options: MotionOptions, count: int) -> list[int]:
    """The gates from the first to the last, around the end of the breath if need be."""
    named = [*map(int, options.gate_window), options.target_gate or 0]
    if max(named) >= count:
        raise InputError(
            _("There is no gate {named}: this scan's gates are counted from 0 to {last}.").format(
                named=max(named), last=count - 1
            )
        )
    if not options.gate_window:
        return list(range(count))
    first = int(options.gate_window[0])
    last = int(options.gate_window[-1])
    return [(first + step) % count for step in range((last - first) % count + 1)]


def _check_in_view(gate: Volume, targets: Sequence[Target]) -> None:
    for target in targets:
        if not gate.grid.holds(target.centre):
            raise InputError(
                _("Target {name} lies outside the scan. Place it on one of this scan's gates.").format(name=target.name)
            )


def _margins(followed: Followed, window: Sequence[int]) -> MarginFigures:
    path = followed.path
    assert path.positions is not None
    places = path.positions[[gate for gate in window if path.found[gate]]]

    def reach_from(origin: np.ndarray) -> dict[str, float]:
        reach = np.max(np.hstack([places - origin, origin - places]), 0, initial=0)
        return dict(zip(DIRECTIONS, reach.tolist(), strict=True))

    return MarginFigures(
        target=path.target,
        from_target_gate_mm=reach_from(followed.target.centre),
        from_mid_position_mm=reach_from(path.positions[path.found].mean(0)),
        least_confidence=float(path.confidence[path.found].min()),
        edge_difference_mm=followed.edge_difference_mm,
    )
