"""Counts as a scanner records them, and patients who lie otherwise than the files say."""

from dataclasses import replace

import numpy as np
import pytest

import chests
from CBCTSortingLib.methods import phantom, pipeline
from CBCTSortingLib.methods.calibration import calibrate
from CBCTSortingLib.methods.source import Projections
from CBCTSortingLib.options import CBCTOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import SILENT
from OrganMotionLib.methods.geometry import Volume

STILL = CBCTOptions(gating=False, spacing=6)
PLACES = {(0, 0, -40): 0, (0, 70, 0): 0, (120, 0, -40): 0, (0, -68, 0): 600, (-66, 5, 25): -800}  # HU


@pytest.fixture(scope="module")
def held():
    return phantom.scan(90, 96, depth=0)


def worst_error(scan, options=STILL):
    volumes, around = pipeline.run(scan, options).volumes, 4.0 * np.indices((3, 3, 3)).reshape(3, -1).T - 4
    volume = Volume(volumes.ungated, volumes.grid.ijk_to_ras)
    return max(abs(volume.at(place + around).mean() - value) for place, value in PLACES.items())


@pytest.mark.parametrize(
    ("has_air", "blades", "limit"), [(True, 4, 120), (False, 4, 85), (True, 0, 60), (False, 0, 80)]
)
def test_hounsfield_units_from_counts_with_bow_tie_and_scatter(held, has_air, blades, limit):
    counts, air = chests.recorded(held, blades)
    assert worst_error(replace(held.scan, frames=counts, air=air if has_air else None)) < limit


def test_a_bow_tie_that_a_large_patient_hides(held):
    parts = [((0, 0, 0), (185, 150, 900), 1), *phantom.ellipsoids(0)[1:]]
    large = replace(held, scan=chests.scan_of(lambda _: parts, held))
    assert worst_error(replace(large.scan, frames=chests.recorded(large, scatter=0.05)[0])) < 150


def test_uncorrected_counts_are_far_off_and_clean_ones_are_left_alone(held):
    counts, air = chests.recorded(held)
    assert worst_error(replace(held.scan, frames=counts, air=air), replace(STILL, correct_scatter=False)) > 150
    clean = replace(held.scan, frames=chests.recorded(held, 0, 0, False)[0])
    figures = pipeline.run(clean, STILL).figures.counts
    assert (figures.air_from, figures.scatter_from, figures.lag_percent) == ("one level", "none", 0)


def test_an_air_scan_at_another_dose_and_inverted_counts_change_nothing(held):
    counts, air = chests.recorded(held)
    scans = [(counts, air), (counts, air // 3), (counts, air * 1.5), (65535 - counts, 65535 - air)]
    first, *others = (Projections.of(replace(held.scan, frames=c, air=a), STILL).integrals[7] for c, a in scans)
    assert all(np.abs(other - first).max() < 0.06 for other in others)
    with pytest.raises(InputError, match="air scan has 96 × 70"):
        pipeline.run(replace(held.scan, frames=counts, air=air[2:]), STILL)
    with pytest.raises(InputError, match="need no air scan"):
        pipeline.run(replace(held.scan, air=air), STILL)


def test_lag_and_the_tubes_output_are_undone(held):
    output = np.random.default_rng(0).uniform(0.8, 1.2, 90)
    counts = 40_000 * np.exp(-held.scan.frames) * output[:, None, None]
    for view in range(1, 90):
        counts[view] = 0.95 * counts[view] + 0.05 * counts[view - 1]
    scan = replace(
        held.scan, frames=counts, air=np.full(counts.shape[1:], 20_000.0), exposures=output, air_exposure=0.5
    )
    source = calibrate(Projections.of(scan, replace(STILL, lag=0.05)), True, SILENT)[0]
    np.testing.assert_allclose(source.integrals[:], held.scan.frames, atol=1e-3)


@pytest.mark.parametrize("level", [0, 400, 2000])
def test_shadows_on_any_side_are_cut_off(held, level):
    counts = chests.recorded(held, 0, 0, False)[0]
    counts[:, :, -5:] = counts[:, :9] = level
    figures = pipeline.run(scan := replace(held.scan, frames=counts), STILL).figures
    assert figures.exposed_pixels == [91, 63] and worst_error(scan) < 60


@pytest.mark.parametrize("offset", [196, -196])
def test_a_thin_overlap_leaves_no_false_core(offset):
    assert worst_error(phantom.scan(120, 96, offset=offset, depth=0).scan) < 60


def test_blank_columns_across_the_axis_are_refused(held):
    for frames in (held.scan.frames.copy(), chests.recorded(held, 0, 0, False)[0]):
        frames[:, :, :24] = 0
        with pytest.raises(InputError, match="does not project onto the panel"):
            pipeline.run(replace(held.scan, frames=frames), STILL)


@pytest.mark.parametrize("position", ["HFP", "FFS", "FFP"])
def test_a_patient_who_lies_otherwise_is_asked_about(position):
    scan = phantom.scan(150, 64, position=position).scan
    for stated in ("", "HFS"):
        with pytest.raises(InputError, match=f"looks like {position}, not HFS"):
            pipeline.run(replace(scan, position=stated), CBCTOptions(signal_only=True))


def test_a_sternum_is_not_taken_for_the_spine(held):
    body, _spine, *lungs = chests.trunk(0)
    scan = chests.scan_of(lambda _view: [body, *lungs, ((0, 90, 0), (18, 8, 900), 0.6)], held)
    assert "spine" not in pipeline.run(scan, STILL).figures.verification


def test_the_position_says_where_it_came_from(held):
    scan = replace(phantom.scan(150, 64).scan, position="")
    assert pipeline.run(scan, CBCTOptions(signal_only=True)).figures.position_from == "anatomy"
    assert pipeline.run(scan, STILL).figures.position_from == "assumed"
    figures = pipeline.run(scan, replace(STILL, position="HFP")).figures
    assert figures.position_from == "setting" and not figures.verification["spine"].passed
    with pytest.raises(InputError, match="on a side"):
        pipeline.run(replace(scan, orbit=replace(scan.orbit, angle=scan.orbit.angle - 90)), STILL)
