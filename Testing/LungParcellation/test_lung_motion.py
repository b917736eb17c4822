from dataclasses import replace

import numpy as np
import pytest

from lung_cases import (
    itv_case,
    itv_scores,
    pleural_patient,
    pleural_phantom,
    pleural_scores,
    popi_landmarks,
    sphere,
    subject,
    tilted,
    true_path,
)
from LungParcellationLib import describe
from LungParcellationLib.formats.scans import read_gates
from LungParcellationLib.logic import LungParcellationLogic
from LungParcellationLib.methods import body, breath, gates, motion, phantom, targets
from LungParcellationLib.options import MotionOptions, PetOptions
from LungParcellationLib.scene import segments
from LungParcellationLib.scene.scans import add_scan, read_volume
from OrganMotionLib.errors import InputError
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.registration.cycle import smooth_in_time
from OrganMotionLib.scene import host, markups, sequences
from OrganMotionLib.scene.segmentations import segment_mask
from OrganMotionLib.scene.targets import read_trajectories
from shared import data

DIAMETER = 30
TORSO = replace(phantom.patient(4), gates=6, first_gate=2, tumour_mm=DIAMETER, view=(-50, 90))
PATH, GRID, EXHALE, INHALE = true_path(TORSO), TORSO.grid, 4, 1
COARSE = replace(phantom.patient(9), gates=6, tumour_mm=DIAMETER)


@pytest.fixture(scope="module")
def scan():
    return TORSO.scan()


@pytest.fixture(scope="module")
def coarse():
    return COARSE.scan()


@pytest.fixture(scope="module")
def logic(tmp_path_factory):
    return LungParcellationLogic(tmp_path_factory.mktemp("cache"))


def outline(*masks):
    node = host.add_node(segments.SEGMENTATION, "Outlines")
    named = [(f"GTV{n}", Volume(mask, GRID.ijk_to_ras)) for n, mask in enumerate(masks)]
    segments.set_masks(node, named, [(1, 0, 0)], GRID)
    return node


def on_grid(node, number=1):
    mask = Volume(*segment_mask(node, f"Segment_{number}"))
    return (mask.at(GRID.points()) > 0.5) & mask.grid.holds(GRID.points())


def test_segment_on_any_gate_gives_its_path_its_volume_and_players(scan, logic):
    node, given = add_scan(scan, "Scan"), sphere(GRID, PATH[INHALE], DIAMETER)
    results = logic.measure_motion(node, targets=outline(given, sphere(GRID, PATH[INHALE], 16)))
    figures, (path, _) = results.figures, read_trajectories(results)
    assert (figures.exhale_gate, figures.inhale_gate, figures.target_gate) == (EXHALE, INHALE, INHALE)
    np.testing.assert_allclose(path.positions - path.positions[INHALE], PATH - PATH[INHALE], atol=0.5)
    assert path.confidence.min() > 0.9 and results.notes == []
    held, excess = itv_scores(on_grid(results["itv"]), GRID, PATH, DIAMETER)
    assert held >= 0.99 and excess <= 0.15
    assert 0 < on_grid(results["itv"], 2).sum() < 0.4 * on_grid(results["itv"]).sum(), "segments may overlap"
    margins = figures.margins[0].from_target_gate_mm
    assert margins["superior"] == pytest.approx(np.ptp(PATH[:, 2]), abs=0.5) and margins["inferior"] == 0

    browser = sequences.browser_of(node)
    assert results.players == [browser]
    for gate in (INHALE, EXHALE, 2):
        browser.SetSelectedItemNumber(gate)
        there = results["transforms_proxy"].GetTransformFromParent().TransformPoint(PATH[EXHALE])
        np.testing.assert_allclose(there, PATH[gate], atol=0.7)
        np.testing.assert_allclose(markups.world_points(results["marker_1_proxy"])[0], PATH[gate], atol=0.8)
        carried, truth = on_grid(results["segments_proxy"]), sphere(GRID, PATH[gate], DIAMETER)
        assert (carried & truth).sum() / (carried | truth).sum() > 0.85
    results.delete()
    assert sequences.played_in(browser) == [node]


def test_window_may_wrap_and_leaves_less_motion_and_volume(scan, logic):
    point, window = markups.add_markups("Fiducial", PATH[2:3], "Point"), [3, 4, 5, 0]
    options = MotionOptions(target_gate=2, target_diameter=DIAMETER, gate_window=(3, 0))
    results = logic.measure_motion([add_scan([gate], "Gate") for gate in scan], options, targets=point)
    figures = results.figures
    assert figures.window_gates == window and figures.margins[0].itv_ml < 0.9 * figures.margins[0].whole_breath_itv_ml
    np.testing.assert_allclose(figures.targets[0].travel_in_window_mm, np.ptp(PATH[window], axis=0), atol=0.5)
    held, excess = itv_scores(on_grid(results["itv"]), GRID, PATH[window], DIAMETER)
    assert held >= 0.99 and excess <= 0.15


@pytest.mark.parametrize(("seed", "spacing", "diameter"), [(52, 4, 20), (53, (3, 3, 5), 15)])
def test_volume_covers_a_lesion_of_few_voxels(seed, spacing, diameter):
    held, excess = itv_case(seed, np.array(spacing), diameter, gates=4)
    assert held >= 0.99 and excess < 1


@pytest.mark.parametrize("gas_mm", [0, 95])
def test_end_exhale_of_an_abdomen_is_where_its_organs_lie_highest(gas_mm):
    torso = replace(phantom.cohort(8)[2], view=(-180, -50), gates=4, first_gate=3)
    scan = torso.scan()
    for number, gate in enumerate(scan):  # a bubble that inhaling squeezes
        centre = torso.position(np.array([-50.0, 10, -110]), torso.phase(number))
        gate.values[sphere(torso.grid, centre, gas_mm * (0.93 if number == 3 else 1))] = 0
    assert body.find_body(scan[0]).has_lungs == bool(gas_mm)
    assert body.find_exhale(scan) != 1, "without lungs, the air says nothing"
    assert motion.estimate_motion(subject(scan), MotionOptions()).exhale_gate == 1


def test_mid_position_is_sharp_at_the_mean_place_and_ventilation_is_the_true_growth(scan, logic):
    results = logic.measure_motion(add_scan(scan, "Scan"))
    values = np.array([gate.values for gate in scan])
    middle, average, mip, growth = map(
        read_volume, map(results.image, ("mid_position", "average", "mip", "ventilation"))
    )
    np.testing.assert_array_equal(mip.values, values.max(0))
    np.testing.assert_allclose(average.values, values.mean(0), atol=0.51)
    inner = sphere(GRID, PATH.mean(0), DIAMETER - 7)
    assert middle.values[inner].min() > -60 and average.values[inner].min() < -200
    tumour = sphere(GRID, PATH.mean(0), DIAMETER + 6) & (middle.values > -300)
    np.testing.assert_allclose(GRID.points()[tumour].mean(0), PATH.mean(0), atol=1)

    model = np.array([-62.0, -20, 55]) + np.vstack([np.zeros(3), np.eye(3)])
    before, after = (TORSO.position(model, phase) for phase in (0, 0.5))
    truth = np.linalg.det(after[1:] - after[0]) / np.linalg.det(before[1:] - before[0]) - 1
    assert truth > 0.1 and growth.at(before[:1])[0] == pytest.approx(truth, abs=0.04)


def test_markers_and_pet_read_the_same_travel_as_motion(scan, logic):
    node, lesion = add_scan(scan, "Scan"), markups.add_markups("Fiducial", PATH[EXHALE][None], "Lesion")
    travel = logic.measure_motion(node, targets=lesion).figures.targets[0].travel_3d_mm
    assert travel == pytest.approx(np.linalg.norm(PATH[INHALE] - PATH[EXHALE]), abs=0.4)
    assert logic.advise_markers([node], None, lesion).figures.lesions[0].motion_mm == pytest.approx(travel, abs=0.01)
    study = logic.study_pet(node, PetOptions(iterations=1, regions=2), lesions=lesion)
    assert study.tables["recovery"]["motion_mm"][0] == pytest.approx(travel, abs=0.01)


def test_small_tumour_on_the_chest_wall_is_followed_in_the_scans_own_voxels():
    """The motion of the whole body, in large voxels, gives it only part of its travel."""
    torso = replace(phantom.patient(2.5), gates=2, lag=0, view=(-10, 90))
    path = np.array([torso.position(np.array([111.0, -10, 40]), phase) for phase in (0, 0.5)])
    images = [
        Volume((np.where(sphere(gate.grid, centre, 12), 30, gate.values) + 1024).astype(np.uint16), gate.ijk_to_ras)
        for gate, centre in zip(torso.scan(), path, strict=True)
    ]
    whole = motion.estimate_motion(
        subject([each.resized(each.grid.with_voxel(8).shape) for each in images]), MotionOptions(), 0
    )
    (followed,) = targets.follow(images, whole, [targets.Target("a", path[0])], 0, MotionOptions())
    error = np.linalg.norm(followed.path.positions[1] - path[1])
    assert error < 1 and np.linalg.norm(path[0] + whole.at(path[:1])[1, 0] - path[1]) > 2 * error


@pytest.mark.parametrize("seed, diameter, sunk_mm, slides", [(711, 14, 4, True), (702, 16, 1, False)])
def test_a_tumour_that_is_sunk_into_the_chest_wall_keeps_its_own_travel(seed, diameter, sunk_mm, slides):
    """The deformable registration alone is off by 2 to 4 mm."""
    gates, path = pleural_phantom(seed, np.array([2, 2, 3]), diameter, sunk_mm, slides)
    as_segment, as_point, held = pleural_scores(gates, path, diameter, seed % len(gates))
    assert max(as_segment, as_point) < 0.7 and held >= 0.99


def test_a_point_on_a_tumour_at_a_real_pleura_is_right_or_gets_a_caution():
    gates, path = pleural_patient(810, np.array([1.5, 1.5, 2]), 10, 2, slides=True)
    found = breath.study_breath(subject(gates), [targets.Target("1", path[0])], MotionOptions(target_gate=0))
    is_right = np.linalg.norm(found.paths[0].positions - path, axis=1).max() < 1
    assert is_right != any("outline it as a segment" in line for line in describe.motion_cautions(found.figures))


def test_the_still_edge_of_a_cone_beams_view_does_not_hold_the_organs_back():
    torso, grid = replace(phantom.patient(), gates=2, lag=0), Grid.centred((64, 64, 30), 6)
    x, y, z = np.moveaxis(grid.points(), -1, 0)
    is_shown = np.hypot(x, y) < np.minimum(190, 8 * (85 - np.abs(z)))
    scan = [Volume((torso.image(gate, grid).values + 1030.0) * is_shown, grid.ijk_to_ras) for gate in (0, 1)]
    start, end = (torso.position(np.array([[50.0, 0, -50], [-60, 0, 60]]), phase) for phase in (0, 0.5))
    np.testing.assert_allclose(motion.estimate_motion(subject(scan), MotionOptions()).at(start)[1], end - start, atol=2)


def test_oblique_grid_gives_the_same_path(coarse):
    path = true_path(COARSE)
    target = targets.Target("a", path[3])
    found = breath.study_breath(subject([*map(tilted, coarse)]), [target], MotionOptions(target_gate=3))
    np.testing.assert_allclose(found.paths[0].positions, path, atol=1.5)
    assert found.images["mid_position"].at(path.mean(0)[None] + [[0, 0, 7], [0, 0, -7]]).min() > -250


def test_real_landmarks_are_followed():
    truth = popi_landmarks()
    points = [targets.Target(str(number), point) for number, point in enumerate(truth[6])]
    scan = read_gates([data("popi-4dct") / "dicom"])
    assert body.find_exhale(scan) == 6
    truth = truth[[6, 1]]
    found = breath.study_breath(subject([scan[6], scan[1]]), points, MotionOptions())
    errors = np.linalg.norm(np.array([path.positions for path in found.paths]).swapaxes(0, 1) - truth, axis=2)
    assert errors[1].mean() < 1.8 < 5 < np.linalg.norm(truth[1] - truth[0], axis=1).mean()


def test_what_is_no_single_breath_is_refused(coarse):
    mean = Volume(np.mean([gate.values for gate in coarse], 0), coarse[0].ijk_to_ras)
    upside_down = Volume(coarse[2].values[::-1], coarse[2].ijk_to_ras)
    for scan, words in (
        ([coarse[n] for n in (0, 3, 1, 4, 2, 5)], "not in the order"),
        ([*coarse, mean], "Gate 6 is an average"),
        ([*coarse[:2], upside_down, coarse[3]], "Gate 2 could not be matched"),
    ):
        with pytest.raises(InputError, match=words):
            motion.estimate_motion(subject(scan), MotionOptions(), 0)


def test_bad_targets_and_gates_get_one_message(coarse, logic):
    node = add_scan(coarse, "Scan")
    for given, options, words in (
        (markups.add_markups("Fiducial", [[0, 0, 900]], "Far"), {}, "outside the scan"),
        (markups.add_markups("Fiducial", [[165, 125, 0]], "In air"), {}, "outside the torso"),
        (host.add_node(segments.SEGMENTATION, "Empty"), {}, "empty"),
        (add_scan(coarse[:1], "Image"), {}, "not a label map"),
        ([], {"target_gate": 6}, "no gate 6"),
        ([], {"gate_window": (1, 7)}, "no gate 7"),
        ([], {"gate_window": (1, 2, 3)}, "two whole numbers"),
    ):
        with pytest.raises(InputError, match=words):
            logic.measure_motion(node, MotionOptions(**options), targets=given)


@pytest.mark.parametrize("seed", range(5))
def test_order_of_a_loop_may_start_anywhere_and_run_backwards_but_not_skip(seed):
    random, phase = np.random.default_rng(seed), np.arange(10) * np.pi / 10
    loop = np.column_stack([np.sin(phase) ** 2, random.uniform(0, 0.1) * np.sin(2 * phase), random.normal(0, 0.01, 10)])
    for order in (np.roll(range(10), seed), np.arange(10)[::-1], np.arange(6)):
        assert gates.order_check(loop[order]).passed
    assert not gates.order_check(loop[[0, 1, 3, 2, 4, 5, 6, 7, 8, 9]]).passed
    assert gates.goes_one_way(loop[:6]) and not gates.goes_one_way(loop)


def test_smoothing_in_time_keeps_the_peaks_and_closes_the_path():
    random, phase = np.random.default_rng(0), np.arange(10)[:, None] * np.pi / 10
    truth = random.uniform(0, 15, 4000) * np.sin(phase - random.uniform(0, 0.4, 4000)) ** 2
    seen = truth + random.normal(0, 0.5, truth.shape)
    before, truth = (seen - seen[0])[1:], (truth - truth[0])[1:]
    after = smooth_in_time(before)
    assert np.std(after - truth) < 0.7 * np.std(before - truth)
    assert after[4].mean() == pytest.approx(truth[4].mean(), rel=0.005)
