"""Targets in a cine, against pictures that are moved by a known amount."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from burned_in import burn, ink
from cli import fail, succeed
from OrganMotionLib.job import SILENT
from OrganMotionLib.scene import markups, sequences
from OrganMotionLib.scene.volumes import voxels
from RespiratoryGatingLib.formats.plus import write_plus
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods import phantom
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.recording import Recording
from RespiratoryGatingLib.methods.tracking.targets import Target, follow_targets
from RespiratoryGatingLib.options import BreathingOptions
from RespiratoryGatingLib.scene.recordings import add_recording

START, PIXEL_MM = np.array([130.0, 100]), 150 / 180
TIMES = np.arange(100) / 10


def moving(shifts, seed=0):
    """A vessel and coarse anatomy, under speckle that is renewed every half second."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((200, 260))
    anatomy = 110 + 200 * gaussian_filter(rng.normal(size=rows.shape), 6)
    anatomy -= 70 * (np.hypot(columns - START[0], rows - START[1]) < 6)
    speckle = 120 * gaussian_filter(rng.normal(size=(len(shifts), *rows.shape)), (2.5, 0.8, 1.2))
    return np.array(
        [
            cv2.warpAffine(anatomy + own, np.c_[np.eye(2), shift], (260, 200), None, cv2.INTER_CUBIC, cv2.BORDER_WRAP)
            for own, shift in zip(speckle, shifts, strict=True)
        ]
    ).clip(20, 255)


def path_in(frames, **options):
    exam = Examination([Recording(list(frames.astype(np.uint8)), TIMES)])
    return follow_targets(exam, {"1": START[None]}, BreathingOptions(**options), SILENT).trajectories[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_vessel_survives_changing_speckle_a_shadow_and_a_freeze(seed):
    shifts = np.outer(np.sin(0.8 * TIMES) ** 4, np.random.default_rng(seed).uniform(-18, 18, 2))
    frames = moving(shifts, seed) * (1 - 0.7 * np.exp(-(((np.arange(260) - 90 - 8 * TIMES[:, None, None]) / 7) ** 2)))
    frames[41:52], shifts[41:52] = frames[40], shifts[40]
    path = path_in(frames)
    errors = np.linalg.norm(path.pixels - START - shifts, axis=1)
    assert np.nanmean(errors) < 0.8 and np.nanmax(errors) < 2 and path.positions is None
    assert path.found[:52].all() and path.found[-20:].all()  # no speckle outlasts the freeze


def test_a_target_that_leaves_the_view_is_lost_until_it_is_back():
    shifts = np.outer(np.sin(np.pi * TIMES / 10) ** 2, (0, 115))
    path = path_in(moving(shifts), pixel_size=0.5)
    assert not path.found[shifts[:, 1] > 102].any() and path.found[shifts[:, 1] < 80].all()
    assert np.nanmax(np.abs(path.pixels - START - shifts)) < 3
    assert np.linalg.norm(path.positions[25] - path.positions[0]) == pytest.approx(0.5 * shifts[25, 1], abs=0.5)


def test_a_lifted_probe_loses_the_target_and_no_other_tissue_is_taken_for_it():
    shifts = np.outer(np.sin(0.8 * TIMES) ** 4, (12, 3))
    frames = moving(shifts)
    frames[30:45] = np.random.default_rng(0).uniform(20, 50, frames[:15].shape)
    frames[70:] = np.roll(moving(shifts[70:], seed=5), 70, 2)
    path = path_in(frames)
    assert not path.found[30:45].any() and not path.found[70:].any() and not path.confidence[70:].any()
    assert np.abs(path.pixels - START - shifts)[46:70].max() < 2


def test_a_point_and_an_outline_in_a_later_frame_give_paths_curves_and_a_colour_cine(cine):
    wash_in = np.linspace(0, 60, 300)
    frames = np.repeat(np.array(cine.recording.frames)[..., None] // 2, 3, -1)
    frames[..., 1] += (wash_in[:, None, None] * (frames[..., 0] > 0)).astype(np.uint8)
    frames[:, 2:9, 3:40] = 255 * (np.arange(37) % 3 == 0)[:, None]  # a name, beside the sector
    node = add_recording(replace(cine.recording, frames=list(frames)), "a")
    start = phantom.LIVER_CENTRE + cine.amplitude[40] * phantom.INHALE
    ring = markups.add_markups("ClosedCurve", start + np.array([(0, 9, 0), (0, 0, 9), (0, -9, 0), (0, 0, -9)]), "b")
    targets = [markups.add_markups("Fiducial", start[None], "c"), ring]
    results = RespiratoryGatingLogic().find_breathing(node, BreathingOptions(target_frame=40), targets=targets)

    for figures in results.figures.targets:
        np.testing.assert_allclose(figures.travel_mm, np.ptp(cine.amplitude) * np.abs(phantom.INHALE), atol=0.4)
    sequences.browser_of(node).SetSelectedItemNumber(7)
    expected = phantom.LIVER_CENTRE + cine.amplitude[7] * phantom.INHALE
    np.testing.assert_allclose(markups.world_points(results["marker_1_proxy"])[0], expected, atol=0.3)
    results.show()
    assert results["marker_1_proxy"].GetDisplayNode().GetViewNodeIDs() == ("vtkMRMLSliceNodeGreen",)
    curve = np.array(results["intensity"].GetTable().GetColumnByName("target 2"))
    assert np.std(curve - 0.587 * wash_in) < 0.6  # green's share of grey
    still = np.array([voxels(item)[0] for item in sequences.items(results["stabilised"])])
    inside = np.s_[:, 90:115, 100:130, 0]
    assert still.shape == frames.shape and still[inside].std(0).mean() < 0.5 * frames[inside].std(0).mean()
    assert still.max() < 200


def test_a_brief_name_is_not_in_the_stabilised_cine():
    frames = np.uint8(moving(np.outer(np.sin(0.8 * TIMES) ** 4, (12, 3))) / 2)
    frames[52:54] = burn(frames[52:54], ink(frames[0].shape, "DOE JANE", "DejaVuSans", 16, (130, 160)))
    followed = follow_targets(
        Examination([Recording(list(frames), TIMES)]), {"1": START[None]}, BreathingOptions(), SILENT
    )
    assert frames.max() == 255 and 80 < np.max(followed.stabilised.frames) < 130


def test_the_command_writes_the_path_in_millimetres(tmp_path, cine):
    write_plus(path := tmp_path / "a.igs.mha", cine.recording)
    assert "outside the imaging sector" in fail("breathing", path, "--target", "3,3", out=tmp_path / "out")
    assert "COLUMN,ROW" in fail("breathing", path, "--target", "3", out=tmp_path / "out")
    targets = ("--target", "110,100", "--target", "120,80,140,80,130,100", "--pixel-size", PIXEL_MM)
    summary = succeed("breathing", path, *targets, "--scene", out=tmp_path / "out")
    assert {"trajectory.csv", "intensity.csv", "stabilised.seq.nrrd", "scene.mrb"} <= set(summary["files"])
    rows = list(csv.DictReader((tmp_path / "out" / "trajectory.csv").read_text().splitlines()))
    columns = np.array([float(row["column"]) for row in rows if row["target"] == "1"])
    np.testing.assert_allclose(columns, 110 + (cine.amplitude - cine.amplitude[0]) * 14 / PIXEL_MM, atol=0.5)
    assert summary["targets"][1]["travel_3d_mm"] == pytest.approx(np.ptp(cine.amplitude) * np.hypot(3, 14), abs=0.4)


def test_finer_samples_steady_a_path_through_changing_speckle():
    rng = np.random.default_rng(0)
    speckle = gaussian_filter(rng.standard_normal((60, 480, 640), np.float32), (1.5, 0.8, 1.2))
    shifts = np.rint(20 * np.sin(np.arange(60) / 6) ** 2).astype(int)
    frames = [np.roll(each, shift, 1) for each, shift in zip(speckle, shifts, strict=True)]

    def error(start, refine):
        target = Target(np.array([start], float), frames[0], 0.0, np.ones((480, 640), bool), 0.37, refine)
        path = [target.follow(frames[n], n / 10)[0] for n in range(1, 60)]
        return np.linalg.norm(np.subtract(path, start) - np.outer(shifts[1:], (1, 0)), axis=1).mean()

    coarse, fine = (np.mean([error((x, 300), refine) for x in (150, 320, 470)]) for refine in (False, True))
    assert fine < 0.75 * coarse and fine < 0.5
