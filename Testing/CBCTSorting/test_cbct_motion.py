"""The motion that is shown is the motion that happened."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import find_peaks

import chests
from CBCTSortingLib import describe
from CBCTSortingLib.methods import fitting, following, phantom, pipeline
from CBCTSortingLib.methods.phases import as_phases
from CBCTSortingLib.methods.source import Projections
from CBCTSortingLib.options import CBCTOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import SILENT
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.timeline import Timeline
from OrganMotionLib.methods.traces import Trace

OPTIONS, SIGNAL = CBCTOptions(spacing=3, bins=6), CBCTOptions(signal_only=True)


@pytest.fixture(scope="module")
def made():
    return phantom.scan(240, 96, arc=360, offset=60, seed=4)


@pytest.fixture(scope="module")
def scan(made):
    return chests.with_balls(made)


@pytest.fixture(scope="module")
def outcome(made, scan):
    targets = {name: path.mean(0) for name, path in chests.paths(made.amplitude).items()}
    return pipeline.run(scan, OPTIONS, targets=targets | {"even": np.array([0.0, 40, -70])})


@pytest.fixture(scope="module")
def small():
    """At 2.5 projections a second."""
    return phantom.scan(150, 64, seed=6)


@pytest.fixture(scope="module")
def bare(small):
    return replace(small.scan, orbit=None)


def travels(outcome, made, name):
    """Found in the volumes, and true."""
    path, bins, placement = (
        chests.paths(made.amplitude)[name],
        outcome.sorting.breathing.bin,
        outcome.volumes.grid.ijk_to_ras,
    )
    true = np.array([path[bins == number].mean(0) for number in range(len(outcome.volumes.gated))])
    near = np.c_[true[:, :2], np.full(len(true), true[:, 2].mean())]
    found = [
        chests.height(Volume(each, placement), at, chests.BALLS[name][1])
        for each, at in zip(outcome.volumes.gated, near, strict=True)
    ]
    return np.ptp(found), np.ptp(true[:, 2])


@pytest.mark.parametrize("name", chests.BALLS)
def test_each_target_travels_as_far_as_it_did_and_is_followed_at_every_projection(outcome, made, name):
    found, true = travels(outcome, made, name)
    assert outcome.figures.reconstruction == "motion-compensated" and abs(found - true) <= 0.75
    (followed,) = (path for path in outcome.trajectories if path.target == name)
    assert np.sqrt(np.mean(np.sum((followed.positions - chests.paths(made.amplitude)[name]) ** 2, 1))) < 1


def test_a_target_in_even_tissue_gets_a_caution_and_no_other_does(outcome):
    (caution,) = (line for line in describe.cautions(outcome.figures, "motion-compensated") if "no clear edge" in line)
    assert "Target even" in caution


def test_inhaling_and_exhaling_differ(outcome, made):
    forward = chests.paths(made.amplitude)["loop"][:, 1]
    assert np.polyfit(forward, outcome.trajectories[2].positions[:, 1], 1)[0] > 0.5, "one signal would give none of it"


def test_a_model_that_is_right_passes_its_tests_by_far(outcome):
    checks = outcome.figures.verification
    assert checks["travel_ratio"].value == pytest.approx(1, abs=0.06) and checks["motion_explained"].value > 0.98


def test_one_deep_breath_among_shallow_ones_does_not_unsettle_the_fit(small):
    """At full weight, that breath's views make the steps diverge, and the marker's path is over 4 mm off."""
    times = small.scan.times
    deepest = times[find_peaks(small.amplitude, 0.5)[0][7]]
    depth = small.amplitude * np.where(np.abs(times - deepest) < 2, 1.5, 0.3)
    path = np.array([66, 5, -75]) - np.outer(depth, [0, 0, 18])
    parts = [[*phantom.ellipsoids(each), (marker, [5] * 3, 3)] for each, marker in zip(depth, path, strict=True)]
    source = Projections.of(chests.scan_of(parts.__getitem__, small), CBCTOptions())
    fit = fitting.fine_fit(source, fitting.coarse_fit(source, depth, Timeline.of(times), SILENT), SILENT)
    found = following.model_path(fit, path.mean(0), np.arange(len(path)))
    assert np.sqrt(np.var(found - path, 0).sum()) < 0.7
    assert np.abs(fit.motion.fields).max() < 2 * path[:, 2].std(), "nothing moves much farther than the diaphragm"


def test_the_models_errors_stay_out_of_the_signal_where_only_vessels_move():
    """As at the apex, with no diaphragm in view. Undamped steps leave r = 0.83."""
    made = phantom.scan(200, 96, arc=360, offset=60, seed=4)
    vessels = np.random.default_rng(0).uniform((40, -40, -70), (90, 40, 70), (14, 3))
    vessels[1::2, 0] *= -1
    still = [*chests.trunk(0)[:2], *(((66 * side, 5, -100), (52, 68, 200), -0.8) for side in (-1, 1))]
    parts = [still + [(each - (0, 0, 10 * depth), [7] * 3, 0.5) for each in vessels] for depth in made.amplitude]
    source = Projections.of(chests.scan_of(parts.__getitem__, made), CBCTOptions())
    fit = fitting.coarse_fit(source, made.amplitude, Timeline.of(made.scan.times), SILENT)
    assert np.corrcoef(following.depth_of_breath(fit), made.amplitude)[0, 1] > 0.98


def test_the_average_and_the_maximum_show_where_the_target_has_been(outcome):
    volumes, ends = outcome.volumes, np.array([[66, 15, 44.0], [66, 15, 23]])
    average, maximum = (Volume(each, volumes.grid.ijk_to_ras).at(ends) for each in (volumes.average, volumes.maximum))
    assert maximum.min() > -100 and -400 > average[0] > average[1] > -700


def test_mckinnon_bates_shows_the_travel(made, scan):
    found, true = travels(pipeline.run(scan, replace(OPTIONS, method="mckinnon-bates")), made, "loop")
    assert 0.8 * true < found < 1.02 * true


def test_a_model_that_does_not_fit_gives_way_to_the_bins_own_projections(small, monkeypatch):
    def stunted(*arguments):
        fit = fitting.fine_fit(*arguments)
        return replace(fit, motion=replace(fit.motion, fields=0.8 * fit.motion.fields))

    monkeypatch.setattr(pipeline, "fine_fit", stunted)
    outcome = pipeline.run(small.scan, CBCTOptions(spacing=8, bins=4), targets={"1": phantom.TUMOUR})
    assert outcome.figures.reconstruction == "fdk" and not outcome.trajectories[0].found.any()
    assert "does not fit" in describe.cautions(outcome.figures, "motion-compensated")[0]
    assert np.corrcoef(outcome.sorting.breathing.amplitude, small.amplitude)[0, 1] > 0.98


def test_a_target_placed_in_a_bin_and_a_sinking_baseline(small, monkeypatch):
    monkeypatch.setattr(fitting, "FINE_ITERATIONS", 5)
    depth = small.amplitude + np.linspace(0, 0.3, 150)
    parts = [phantom.ellipsoids(each) for each in depth]
    path = phantom.tumour_path(depth)
    exhaled = path[small.amplitude < 0.1].mean(0)
    options = CBCTOptions(spacing=10, bins=4, target_bin=0, reject_irregular=False)
    (figures,) = pipeline.run(chests.scan_of(parts.__getitem__, small), options, targets={"1": exhaled}).figures.targets
    np.testing.assert_allclose(figures.mean_position_ras, path.mean(0), atol=1.5)
    assert figures.drift_mm == [None, None, pytest.approx(-0.3 * phantom.TUMOUR_TRAVEL, abs=1.5)]
    assert "drifts S -" in figures.in_words() and type(figures).read(figures.written()) == figures


def test_targets_that_cannot_be_followed(small):
    for options, place, message in ((OPTIONS, 400, "outside the field of view"), (SIGNAL, 0, "signal only off")):
        with pytest.raises(InputError, match=message):
            pipeline.run(small.scan, options, targets={"1": np.array([0.0, 0, place])})


def test_a_held_breath_is_followed_and_its_gap_refused(small):
    top = 40 + int(small.amplitude[40:50].argmax())
    depth = np.r_[small.amplitude[:top], np.full(36, small.amplitude[top]), small.amplitude[top:]][:150]
    scan = chests.scan_of(lambda view: chests.trunk(depth[view]), small)
    assert np.corrcoef(pipeline.run(scan, SIGNAL).sorting.breathing.amplitude, depth)[0, 1] > 0.95
    with pytest.raises(InputError, match="has no projection for"):
        pipeline.run(scan, replace(OPTIONS, method="fdk"))


def test_a_beating_heart_is_no_breathing():
    made = phantom.scan(300, 64, depth=0)
    size = 45 + 2 * np.sin(2 * np.pi * 1.1 * made.scan.times)
    scan = chests.scan_of(lambda view: [*chests.trunk(0), ((-55, 20, 30), [size[view]] * 3, 0.8)], made)
    for each in (scan, replace(scan, orbit=None)):
        with pytest.raises(InputError, match="No breathing found"):
            pipeline.run(each, SIGNAL)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("estimate", [False, True])
def test_the_projections_decide_the_sign_of_a_trace_that_dwells_at_inhale(small, sign, estimate):
    depth = 1 - small.amplitude
    scan = replace(chests.scan_of(lambda view: chests.trunk(depth[view]), small), orbit=None)
    outcome = pipeline.run(scan, replace(SIGNAL, estimate_trace_offset=estimate), Trace(scan.times, sign * depth))
    assert outcome.figures.trace.trace_inverted == (sign < 0)
    assert np.corrcoef(outcome.sorting.breathing.amplitude, depth)[0, 1] > 0.98


def test_another_scans_signal_is_refused(bare):
    with pytest.raises(InputError, match="do not move with the signal file"):
        pipeline.run(bare, SIGNAL, np.sin(2 * np.pi * bare.times / 2.7))


@pytest.mark.parametrize("whole", [1, 100, 360, 2 * np.pi])
def test_phases_in_any_unit_with_or_without_times(bare, whole):
    own = pipeline.run(bare, SIGNAL).sorting.breathing
    finer = np.arange(0, 60, 0.04)
    table = Trace(finer, np.interp(finer, bare.times, np.unwrap(own.phase, period=1)) % 1 * whole)
    for given in (own.phase * whole, (own.phase + 0.5) % 1 * whole, table):
        assert np.mean(pipeline.run(bare, SIGNAL, given).sorting.breathing.bin == own.bin) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_no_amplitude_is_taken_for_a_phase(seed):
    random = np.random.default_rng(seed)
    depth = np.abs(np.sin(np.cumsum(random.uniform(0.1, 0.4, 300)))) ** random.integers(1, 7)
    assert all(as_phases(np.round(depth * scale, digits)) is None for scale in (1, 100) for digits in (0, 1, 4))


def test_targets_without_a_shape_of_their_own_move_with_the_tissue(made, scan):
    """The wall, the spine and the dome of the lung, where a search for the sharpest path would slide along an edge."""
    places = {"wall": [-135, 0, 30], "spine": [0, -68, 0], "dome": [-66, 5, -45 - 18 * made.amplitude.mean()]}
    found = pipeline.run(scan, replace(OPTIONS, spacing=10), targets={k: np.array(v) for k, v in places.items()})
    wall, spine, dome = (np.ptp(path.positions, axis=0) for path in found.trajectories)
    assert wall.max() < 1.5 and spine.max() < 1.5
    assert dome[2] == pytest.approx(18 * np.ptp(made.amplitude), rel=0.1) and dome[:2].max() < 1.5
