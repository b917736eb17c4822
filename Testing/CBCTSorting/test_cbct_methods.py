from dataclasses import replace

import numpy as np
import pytest

from CBCTSortingLib.methods import phantom, pipeline
from CBCTSortingLib.methods.comparison import compare
from CBCTSortingLib.methods.filtering import redundancy
from CBCTSortingLib.methods.geometry import Detector, Geometry, Orbit
from CBCTSortingLib.methods.grid import radii
from CBCTSortingLib.methods.projector import Projector
from CBCTSortingLib.methods.source import Projections
from CBCTSortingLib.options import CBCTOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.methods.geometry import Grid, Volume
from OrganMotionLib.methods.traces import Trace

WATER = phantom.WATER
STILL, SIGNAL = CBCTOptions(gating=False, spacing=6, units="attenuation"), CBCTOptions(signal_only=True)


@pytest.fixture(scope="module")
def breathing():
    return phantom.scan(300, 96, seed=3)


@pytest.fixture(scope="module")
def held():
    return phantom.scan(90, 64, depth=0)


def circle(arc=360, count=90, **changes):
    values = {"source_distance": 1000, "detector_distance": 1500, **changes}
    orbit = Orbit.of(300 + arc * np.arange(count) / count, **values)
    return Geometry(orbit, Detector.centred(np.array([64, 48]), np.full(2, 6.25)))


def at(volumes, point):
    return Volume(volumes.ungated, volumes.grid.ijk_to_ras).at(np.array([point], float))[0] / WATER


@pytest.mark.parametrize(
    ("arc", "offset", "position"),
    [(360, 120, "HFS"), (-360, -120, "FFP"), (205, 0, "HFP"), (-205, 0, "FFS"), (720, 0, "HFS")],
)
def test_every_kind_of_scan_gives_the_phantom_the_right_way_round(arc, offset, position):
    scan = phantom.scan(120, 64, arc=arc, offset=offset, position=position, depth=0).scan
    volumes = pipeline.run(scan, replace(STILL, spacing=4)).volumes
    tumour, mirrored = phantom.TUMOUR, phantom.TUMOUR * [-1, 1, 1]
    found = [at(volumes, point) for point in (tumour, mirrored, (0, -68, 0), (0, 68, 0), (66, 5, -72), (66, 5, 72))]
    np.testing.assert_allclose(found, [1, 0.2, 1.6, 1, 1, 0.2], atol=0.08)


def test_position_moves_the_patient_as_iec_61217_says():
    """From above, a head-first supine patient's left is at +u and the head at +v."""
    signs = {"HFS": (1, 1), "HFP": (-1, 1), "FFS": (-1, -1), "FFP": (1, -1)}
    for position, expected in signs.items():
        geometry = replace(circle(), position=position)
        column, row, depth = geometry.matrices[15] @ [-50, 0, 30, 1]
        np.testing.assert_allclose(np.array([column, row]) / depth - [31.5, 23.5], np.multiply(expected, (12, 7.2)))


@pytest.mark.parametrize("seed", range(5))
def test_opposite_rays_weigh_one_and_any_bin_covers_the_arc(seed):
    random = np.random.default_rng(seed)
    for geometry in circle(random.integers(200, 330), 600), circle(360, 600, offset_u=random.uniform(-170, 170)):
        turned = np.radians(geometry.turned)
        view = random.integers(0, 10)
        for other in np.flatnonzero(np.abs((turned - turned[view]) % (2 * np.pi) - np.pi) < 0.2):
            fan = np.array([np.pi - (turned[other] - turned[view]) % (2 * np.pi)]) / 2
            assert redundancy(geometry, view, fan) + redundancy(geometry, other, -fan) == pytest.approx(1)
        whole = np.radians(geometry.arc if geometry.is_short else 360)
        assert geometry.shares(random.choice(600, 7, replace=False)).sum() == pytest.approx(whole)


@pytest.mark.parametrize(("position", "sag"), [("HFS", 0), ("FFP", 1)])
def test_projector_against_the_closed_form(held, position, sag):
    orbit = replace(held.geometry.orbit[::9], in_plane=np.full(10, sag), offset_v=np.full(10, 9 * sag))
    geometry = Geometry(orbit, Detector.centred(np.array([192, 144]), np.full(2, 400 / 192)), position)
    grid = Grid.centred((110, 110, 80), 3)
    projector = Projector(grid, radii(grid) < 160, geometry)
    exact = projector.resampled([phantom.line_integrals(geometry, view, 0) for view in range(10)])
    error = projector.project(phantom.volume(grid, 0)[None], np.arange(10))[0] - exact
    assert np.mean(np.abs(error[projector.measured > 0][:, 10:-10])) < 0.02


def test_padding_takes_the_rim_off_a_truncated_scan_and_units_and_mask_hold():
    scan = phantom.scan(90, 64, arc=360, offset=0, depth=0).scan
    padded, bare = (pipeline.run(scan, replace(STILL, pad_truncation=pad)).volumes for pad in (True, False))
    assert abs(at(padded, (122, 0, -50)) - 1) < 0.1 < at(bare, (122, 0, -50)) - 1
    hounsfield = pipeline.run(scan, replace(STILL, units="HU")).volumes.ungated
    np.testing.assert_allclose(hounsfield, 1000 * (padded.ungated / WATER - 1), atol=0.01)
    assert hounsfield[len(hounsfield) // 2, 0, 0] == -1000


@pytest.mark.parametrize("air", [1, 50_000])
def test_counts_with_dead_pixels_give_the_same_line_integrals(held, air):
    counts = air * np.exp(-held.scan.frames)
    counts[:, 20, 9], counts[:, :, 30], counts[:, 7, 7], counts[:, 30, 12] = 0, 0, np.nan, np.inf
    scan = replace(held.scan, frames=counts)
    error = np.abs(Projections.of(scan, STILL).integrals[:] - held.scan.frames)
    assert error.max() < 1 and error[:, :, 30].mean() < 0.05 and np.median(error) < 0.01


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        (circle(150), "arc of 148° is too short"),
        (circle(220, offset_u=150), "half-fan scan needs a full turn"),
        (circle(out_of_plane=15), "tilted"),
        (circle(source_v=np.linspace(-90, 90, 90)), "helix"),
        (circle(offset_u=260), "does not project onto the panel"),
        (circle(count=89), "89 angles, but there are 90 projections"),
    ],
)
def test_geometries_that_cannot_be_reconstructed(held, geometry, message):
    with pytest.raises(InputError, match=message):
        pipeline.run(replace(held.scan, orbit=geometry.orbit), STILL)


def test_what_is_not_a_scan_is_named(held):
    volume = phantom.volume(Grid.centred((64, 64, 50), 6), 0) / WATER
    blank = held.scan.frames.copy()
    blank[41] = np.nan
    for frames, message in (
        (volume * WATER, "reconstructed volume"),
        (volume * 1000, "reconstructed volume"),
        (volume * 1000 - 1000, "reconstructed volume"),
        (0 * volume, "blank"),
        (np.nan * volume, "not numbers"),
        (volume[:1], "at least 30"),
        (blank, "Projection 41"),
    ):
        with pytest.raises(InputError, match=message):
            pipeline.run(replace(held.scan, frames=frames), STILL)
    with pytest.raises(InputError, match="GB of memory"):
        pipeline.run(held.scan, CBCTOptions(spacing=0.2))


@pytest.mark.parametrize(("position", "arc", "offset"), [("FFS", 200, 0), ("HFP", 360, -120)])
def test_signal_has_the_right_sign_also_without_the_diaphragm(position, arc, offset):
    made = phantom.scan(300, 96, arc=arc, offset=offset, position=position, seed=5)
    upper = made.scan.frames[:, 32:] if position[0] == "H" else made.scan.frames[:, :-32]
    for frames, least in ((made.scan.frames, 0.98), (upper, 0.95)):
        found = pipeline.run(replace(made.scan, frames=frames, orbit=None), SIGNAL).sorting.breathing
        assert np.corrcoef(found.amplitude, made.amplitude)[0, 1] > least


def test_a_fast_scan_is_followed_and_its_noise_is_not():
    made = phantom.scan(2400, 96)
    assert np.corrcoef(pipeline.run(made.scan, SIGNAL).sorting.breathing.amplitude, made.amplitude)[0, 1] > 0.95
    with pytest.raises(InputError, match="No breathing found"):
        pipeline.run(phantom.scan(2400, 96, depth=0).scan, SIGNAL)


def test_a_held_breath_and_noise_are_no_breathing():
    scan = phantom.scan(300, 96, depth=0).scan
    for frames in (scan.frames, np.random.default_rng(0).uniform(1, 3, scan.frames.shape)):
        with pytest.raises(InputError, match="No breathing found"):
            pipeline.run(replace(scan, frames=frames), SIGNAL)


@pytest.mark.parametrize("sort_by", ["phase", "amplitude"])
def test_equal_counts_keep_the_order_and_gaps_are_the_bins_own(breathing, sort_by):
    outcome = pipeline.run(breathing.scan, replace(SIGNAL, equal_counts=True, sort_by=sort_by, bins=7))
    found = outcome.sorting.breathing
    place = found.amplitude if sort_by == "amplitude" else (found.phase + 0.5 / 7) % 1
    assert np.ptp(outcome.figures.breathing.frames_per_bin) <= 1
    assert all(place[found.bin == n].max() <= place[found.bin == n + 1].min() for n in range(6))
    views = np.flatnonzero(found.bin == 3)
    assert outcome.figures.largest_gap_per_bin[3] == pytest.approx(1.2 * np.diff([*views, views[0] + 300]).max())


def test_phase_shift_against_a_late_trace(breathing):
    late = Trace(breathing.scan.times + 0.6, breathing.amplitude)
    assert pipeline.run(breathing.scan, SIGNAL, trace=late).figures.shift.phase_shift == pytest.approx(3, abs=0.3)
    figures = pipeline.run(breathing.scan, replace(SIGNAL, estimate_trace_offset=True), trace=late).figures
    assert figures.shift.phase_shift < 0.3 and figures.trace.trace_offset_s == pytest.approx(-0.6, abs=0.05)


@pytest.mark.parametrize("method", ["motion-compensated", "mckinnon-bates", "fdk"])
def test_each_method_puts_the_tumour_where_it_is_in_each_bin(breathing, method):
    volumes = pipeline.run(breathing.scan, CBCTOptions(method=method, bins=6, spacing=5, units="attenuation")).volumes
    top, bottom = phantom.TUMOUR + np.array([[0, 0, 5], [0, 0, -5 - phantom.TUMOUR_TRAVEL]])
    exhale, inhale = (replace(volumes, ungated=volumes.gated[number]) for number in (0, 3))
    assert at(exhale, top) - at(inhale, top) > 0.4 and at(inhale, bottom) - at(exhale, bottom) > 0.4


def test_comparison_across_grids_against_the_closed_form():
    fine, coarse = Grid.centred((40, 40, 40), 1), Grid.centred((30, 30, 30), 2)
    ramp, other = (np.broadcast_to(grid.positions(2)[:, None, None], grid.shape) for grid in (fine, coarse))
    line = np.array([[0, 0, -10.0], [0, 0, 10]])
    found = compare(Volume(ramp + 2, fine.ijk_to_ras), Volume(other, coarse.ijk_to_ras), line)
    assert (found.mse, found.psnr_db) == pytest.approx((4, 20 * np.log10(58 / 2)))
    np.testing.assert_allclose(found.profile["volume"], found.profile["distance_mm"] - 8, atol=1e-6)
    np.testing.assert_allclose(found.profile["reference"], found.profile["distance_mm"] - 10, atol=1e-6)
