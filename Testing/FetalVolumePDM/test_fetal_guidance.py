from itertools import combinations

import numpy as np
import pytest

from FetalVolumePDMLib.logic import FetalVolumePDMLogic
from FetalVolumePDMLib.methods import guidance, phantom, protocol, sections
from FetalVolumePDMLib.scene.drawing import add_contours

LIVER = phantom.liver(0, 25)
CENTRE, AXES = LIVER.frame
HEIGHTS = LIVER.points @ AXES[0]
TIPS = LIVER.points[[HEIGHTS.argmin(), HEIGHTS.argmax()]]


def next_step(scheme, drawn, ends=TIPS, middle=CENTRE):
    return guidance.next_step(scheme, ends, middle, sections.gather([loop for loops in drawn for loop in loops]))


def follow(scheme, **clicks):
    steps, drawn = [], []
    while step := next_step(scheme, drawn, **clicks):
        steps.append(step)
        drawn.append(protocol.draw(LIVER, step.plane, np.random.default_rng(0), 0))
        assert len(steps) <= 3
    assert [step.number for step in steps] == [0, 1, 2]
    return steps, drawn


@pytest.mark.parametrize("middle", [CENTRE, None, TIPS.mean(0)])
def test_rotational_planes_are_60_degrees_apart_and_meet_in_the_bulk(middle):
    planes = [step.plane for step in follow(3, middle=middle)[0]]
    for one, other in combinations(planes, 2):
        assert abs(one.normal @ other.normal) == pytest.approx(0.5, abs=0.01)
    misses = [abs((CENTRE - plane.origin) @ plane.normal) / LIVER.length for plane in planes]
    assert max(misses) < (0.05 if middle is CENTRE else 0.15)


def test_scheme_2_ends_in_the_widest_plane():
    steps, _ = follow(2, ends=protocol.long_axis(LIVER))
    for step, true in zip(steps, protocol.scheme_planes(LIVER, 2), strict=True):
        assert abs(step.plane.normal @ true.normal) > 0.95


@pytest.mark.parametrize("scheme", [1, 2, 3])
@pytest.mark.parametrize("deleted", range(3))
def test_a_deleted_section_is_asked_for_again(scheme, deleted):
    steps, drawn = follow(scheme)
    again, first = next_step(scheme, drawn[:deleted] + drawn[deleted + 1 :]), steps[deleted].plane
    assert again.number == deleted and abs(again.plane.normal @ first.normal) > 0.999
    assert abs((again.plane.origin - first.origin) @ first.normal) < 0.02 * LIVER.length


def test_a_speck_does_not_stand_for_its_section():
    _, drawn = follow(3)
    outline = max(drawn[1], key=sections.area)
    assert next_step(3, [drawn[0], [outline.mean(0) + 0.1 * (outline - outline.mean(0))], drawn[2]]).number == 1


def test_sections_of_another_plan_are_left_to_the_fit():
    assert next_step(3, follow(2)[1]) is None and next_step(3, follow(1)[1], ends=np.empty((0, 3))) is None


def test_a_fit_knows_its_lost_section_without_a_long_axis():
    logic, (steps, drawn) = FetalVolumePDMLogic(), follow(3)
    curves = [add_contours(loops) for loops in drawn]
    results = logic.measure(curves[0] + curves[1] + curves[2])
    assert logic.lost_section(results, curves[0] + curves[1] + curves[2]) is None
    number, plane = logic.lost_section(results, curves[1] + curves[2])
    assert number == 0 and abs(plane.normal @ steps[0].plane.normal) > 0.999
