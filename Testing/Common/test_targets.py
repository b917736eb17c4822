"""A target's path, from arrays to the scene, the summary and the report."""

import csv
import json

import numpy as np
import pytest

from OrganMotionLib.export import exporting
from OrganMotionLib.figures import Figures
from OrganMotionLib.methods.trajectory import Trajectory, target_names
from OrganMotionLib.options import Options
from OrganMotionLib.scene import host, markups, sequences, targets
from OrganMotionLib.scene.files import save_node, save_scene
from OrganMotionLib.scene.results import Results

TIMES = 7 + np.arange(330) / 30  # two and three quarter breaths
BREATH = np.sin(np.pi * (TIMES - TIMES[0]) / 4) ** 2
REST, SWING, DRIFT = np.array([60.0, -10, 25]), np.array([0, 3.0, -12]), np.array([2.0, 0, 0])
LOST = slice(100, 130)


def path(name="1", lost=LOST, drift=DRIFT):
    positions = REST + np.outer(BREATH, SWING) + np.outer(np.linspace(0, 1, len(TIMES)), drift)
    positions[lost] = np.nan
    return Trajectory(name, positions, np.isfinite(positions[:, 0]) * 0.9, TIMES)


class Followed(Results):
    kind, title, figures_type = "Test.Followed", "Followed", Figures

    def write(self, paths, browser, played=None):
        with self.writing(Figures(targets=[each.figures(BREATH < 0.25, BREATH) for each in paths]), Options()):
            targets.write_trajectories(self, paths)
            targets.write_markers(self, played or paths, browser)

    def _describe(self, _figures):
        return {}


def player(index=TIMES, name="time", unit="s"):
    frames = host.add_node(sequences.SEQUENCE, "Frames")
    sequences.set_volumes(frames, np.ones((len(index), 1, 2, 2), np.uint8), np.eye(4), list(index), name, unit)
    sequences.browse(browser := host.add_node(sequences.BROWSER, "Player"), frames, "Frame")
    return browser


def reopened(folder):
    save_scene(folder / "a.mrb")
    host.clear()
    assert host.scene().ReadFromMRB(str(folder / "a.mrb"), True)
    return Followed(Followed.nodes()[0])


def marker_at(results, item):
    results.players[0].SetSelectedItemNumber(item)
    marker = results["marker_1_proxy"]
    return markups.world_points(marker)[0] if marker.GetNthControlPointVisibility(0) else np.full(3, np.nan)


def test_figures_are_those_of_the_closed_form():
    still = path(drift=np.zeros(3), lost=slice(0)).figures(BREATH < 0.25, BREATH)
    np.testing.assert_allclose([*still.travel_mm, still.travel_3d_mm], [0, 3, 12, np.hypot(3, 12)], atol=1e-9)
    np.testing.assert_allclose(still.travel_in_window_mm, 0.25 * np.abs(SWING), rtol=0.1)
    np.testing.assert_allclose(still.mean_position_ras, REST + BREATH.mean() * SWING)
    np.testing.assert_allclose(path().figures(amplitude=BREATH).drift_mm, DRIFT, atol=1e-9)


def test_what_is_not_known_is_left_out(tmp_path):
    flat = Trajectory("1", None, np.ones(len(TIMES)), pixels=np.outer(BREATH, [2, 20]))
    with exporting(Followed.written(None, {}, [flat], player()), "Flat", tmp_path, False, False):
        pass
    assert (tmp_path / "trajectory.csv").read_text().startswith("frame,target,confidence,column,row\n")
    (figures,) = json.loads((tmp_path / "summary.json").read_text())["targets"]
    assert figures == {"target": "1", "found_percent": 100, "travel_pixels": pytest.approx([2, 20])}
    assert path(lost=slice(None)).figures().written() == {"target": "1", "found_percent": 0}


def test_the_marker_rides_on_the_users_browser_and_hides_while_the_target_is_lost(tmp_path):
    results = Followed.written(None, {}, [path()], player())
    for _ in range(2):
        for item in (0, 1, 2, 50, 99, 100, 129, 130, 329, 110):
            np.testing.assert_allclose(marker_at(results, item), path().positions[item], atol=1e-3)
        results = reopened(tmp_path)
    assert results["trajectory_chart"].GetNumberOfPlotSeriesNodes() == 3 and not results.is_renamed
    assert "lost in 9.09% of the frames" in results.notes[0]
    browser = results.players[0]
    results.delete()
    assert [each.GetName() for each in sequences.played_in(browser)] == ["Frames"]


def test_the_marker_plays_with_bins_and_a_second_write_moves_it(tmp_path):
    bins = np.floor(3 * ((TIMES - TIMES[0]) / 4 % 1)).astype(int)
    browser, binned = player([0, 33.33, 66.67], "phase", "%"), path().binned(bins, 3)
    results = Followed.written(None, {}, [path(), path("2")], browser, [path(drift=10 * DRIFT).binned(bins, 3)])
    Followed.written(results.node, {}, [path()], browser, [binned])
    results = reopened(tmp_path)
    for item in range(3):
        np.testing.assert_allclose(marker_at(results, item), np.nanmean(path().positions[bins == item], 0), atol=1e-3)


def test_the_table_and_the_report_hold_every_target_and_labels_stay_text(tmp_path):
    Followed.written(None, {}, [*map(path, target_names(["=SUM(A1)", 'a,\t"b" $x^{$']))], player())
    with exporting(reopened(tmp_path), "Followed", tmp_path / "out", False, False):
        pass
    rows = list(csv.DictReader((tmp_path / "out" / "trajectory.csv").read_text().splitlines()))
    assert list(rows[0]) == ["frame", "time_s", "target", "r", "a", "s", "confidence"] and len(rows) == 660
    assert (rows[0]["target"], rows[330]["target"]) == ("'=SUM(A1)", "a, 'b' $x^{$")
    assert (rows[100]["s"], float(rows[100]["confidence"])) == ("", 0)
    assert float(rows[60]["s"]) == pytest.approx(13) and float(rows[60]["time_s"]) == 9
    assert "Where each target goes." in (tmp_path / "out" / "report.html").read_text()


def test_targets_are_named_by_their_labels_or_numbers_and_never_after_their_file():
    assert target_names(["tumour", "", "x", "x"]) == ["tumour", "2", "3", "4"]
    assert target_names(["2", ""]) == ["1", "2"]
    points = host.add_node("vtkMRMLMarkupsFiducialNode", "DOE_JANE")
    points.AddControlPoint(1, 2, 3)
    points.AddControlPoint(4, 5, 6, "rib")
    assert {name: place.tolist() for name, place in targets.read_targets(points).items()} == {
        "1": [1, 2, 3],
        "rib": [4, 5, 6],
    }


def test_a_point_file_keeps_its_labels_but_not_its_name(tmp_path):
    points = host.add_node("vtkMRMLMarkupsFiducialNode", "DOE_JANE")
    points.AddControlPoint(1, 2, 3)
    points.AddControlPoint(4, 5, 6, "rib-2")
    save_node(points, tmp_path / "DOE_JANE.mrk.json")
    read = targets.read_targets(markups.load_points(tmp_path / "DOE_JANE.mrk.json", "Targets"))
    assert {name: place.tolist() for name, place in read.items()} == {"1": [1, 2, 3], "rib-2": [4, 5, 6]}
