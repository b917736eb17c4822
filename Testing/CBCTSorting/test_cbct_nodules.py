"""What moves unlike the lung: small bodies in it, the wall that it slides on, and a patient on the couch."""

from dataclasses import replace

import numpy as np
import pytest

import chests
from CBCTSortingLib import describe
from CBCTSortingLib.methods import phantom, pipeline
from CBCTSortingLib.methods.motion_mask import MotionMask
from CBCTSortingLib.methods.projector import Projector
from CBCTSortingLib.options import CBCTOptions
from OrganMotionLib.methods.geometry import Grid, Volume

# Centre at rest in RAS, radius, density and travel. The lung around the first two travels 15 and 11 mm.
BODIES = {
    "still in the lung": ((-75, -25, 10), 6, 0.8, 0),
    "faster than the lung": ((70, -35, 55), 4, 0.8, 19),
    "rib": ((125, 10, 0), 6, 0.6, 0),
}


@pytest.fixture(scope="module")
def made():
    return phantom.scan(300, 128, arc=360, offset=0, seed=9)


@pytest.fixture(scope="module")
def paths(made):
    return {name: at - np.outer(made.amplitude, [0, 0, travel]) for name, (at, *_, travel) in BODIES.items()}


@pytest.fixture(scope="module")
def outcome(made, paths):
    chest = [phantom.ellipsoids(depth) for depth in made.amplitude]
    bodies = [[(paths[name][view], [r] * 3, d) for name, (_, r, d, _) in BODIES.items()] for view in range(300)]
    scan = chests.scan_of(lambda view: chest[view] + bodies[view], made)
    clicks = {name: path.mean(0) + np.array([1, -1, 1]) for name, path in paths.items()}
    return pipeline.run(scan, CBCTOptions(spacing=3, bins=6), targets=clicks)


@pytest.mark.parametrize("name", BODIES)
def test_a_small_body_has_its_own_travel_in_the_volumes_and_in_its_trajectory(outcome, paths, name):
    path, bins, volumes = paths[name], outcome.sorting.breathing.bin, outcome.volumes
    true = [path[bins == number, 2].mean() for number in range(6)]
    found = [chests.height(Volume(v, volumes.grid.ijk_to_ras), path.mean(0), BODIES[name][1]) for v in volumes.gated]
    assert abs(np.ptp(found) - np.ptp(true)) <= 1.5
    (followed,) = (each.positions for each in outcome.trajectories if each.target == name)
    assert abs(np.ptp(followed[:, 2]) - np.ptp(path[:, 2])) <= 1.5
    assert np.sqrt(np.var(followed - path, 0).sum()) < 0.7


def test_the_motion_mask_tells_the_wall_and_the_spine_from_what_slides():
    grid = Grid.centred((90, 70, 60), 4)
    volume = phantom.volume(grid, 0) / np.float32(phantom.WATER)
    mask = MotionMask.of(volume, np.ones(grid.shape, bool), grid, grid)

    def holds(part, *points):
        return (Volume(part.astype(float), grid.ijk_to_ras).at(np.array(points, float)) > 0.5).tolist()

    assert holds(mask.wall, (135, 5, 40), (-135, 5, -90), (0, -68, 0)) == [True] * 3
    assert holds(mask.wall, (66, 5, 60), (66, 5, -90), (0, 10, 30), phantom.TUMOUR) == [False] * 4
    assert holds(mask.spine, (0, -68, 0), (135, 5, 40)) == [True, False]
    assert holds(mask.room, (0, 130, 0), (0, 108, 0)) == [True, False]


def test_a_body_without_lungs_has_no_wall():
    grid = Grid.centred((60, 60, 20), 5)
    belly = (np.linalg.norm(grid.points()[..., :2], axis=-1) < 120).astype(np.float32)
    assert not MotionMask.of(belly, np.ones(grid.shape, bool), grid, grid).wall.any()


def test_splatted_voxels_cast_the_shadow_of_the_closed_form(made):
    grid, centre = Grid.centred((50, 50, 30), 4), np.array([40.0, -30, 20])
    projector = Projector(grid, np.ones(grid.shape[1:], bool), made.geometry)
    points = grid.points().reshape(-1, 3)
    inside = points[np.linalg.norm(points - centre, axis=1) < 20]
    images = projector.splatted(np.broadcast_to(inside, (300, *inside.shape)), np.ones(len(inside)))
    exact = projector.resampled(chests.scan_of(lambda _: [(centre, [20] * 3, 1)], made).frames) / phantom.WATER
    assert np.linalg.norm(images - exact) < 0.15 * np.linalg.norm(exact)


def test_a_patient_who_lies_still_passes_the_tests_for_a_shift(outcome):
    checks = outcome.figures.verification
    assert checks["sideways_shift"].value < 1 and checks["opposed_mismatch"].value < 2


def test_a_short_scans_trajectory_comes_with_what_it_cannot_show(outcome):
    short = replace(outcome.figures, orbit=replace(outcome.figures.orbit, scan="short"))
    assert any("slow shift" in line for line in describe.cautions(short, None))
    assert not any("slow shift" in line for line in describe.cautions(outcome.figures, None))


@pytest.mark.parametrize(
    ("arc", "offset", "when", "size", "turn"),
    [
        (205, 0, 0.4, 6, 90),
        (205, 0, None, 10, 0),
        (-360, 120, 0.5, 6, 0),
        (360, 120, 0.3, 6, 0),
        (360, 120, 0.5, 30, 0),
    ],
)
def test_no_target_is_followed_in_a_patient_who_shifts_on_the_couch(arc, offset, when, size, turn):
    made = phantom.scan(150, 64, arc=arc, offset=offset, seed=2)
    scan = chests.moved_on_couch(made, chests.couch_shifts(made.geometry, when, size, turn))
    shifted = pipeline.run(scan, CBCTOptions(spacing=10, bins=4), targets={"1": phantom.TUMOUR})
    assert not shifted.trajectories[0].found.any() and "shifted" in " ".join(describe.cautions(shifted.figures, None))
    if size > 10:
        assert not shifted.figures.verification["opposed_mismatch"].passed
    elif when:
        assert shifted.figures.verification["sideways_shift"].value == pytest.approx(size, rel=0.3)
