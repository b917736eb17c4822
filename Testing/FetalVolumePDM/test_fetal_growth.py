import json
import re

import numpy as np
import pytest
from scipy import stats

from FetalVolumePDMLib.export import export, export_model
from FetalVolumePDMLib.figures import Examination
from FetalVolumePDMLib.formats.chart_file import chart_from, read_chart
from FetalVolumePDMLib.logic import FetalVolumePDMLogic
from FetalVolumePDMLib.methods import growth, organs, phantom, pipeline, protocol
from FetalVolumePDMLib.methods.voxels import surface_of
from FetalVolumePDMLib.options import FitOptions, ModelOptions
from FetalVolumePDMLib.scene.drawing import add_contours
from FetalVolumePDMLib.scene.results import VolumeResults
from OrganMotionLib.errors import InputError
from OrganMotionLib.scene import host, segmentations
from OrganMotionLib.scene.files import save_node, save_scene
from OrganMotionLib.scene.results import Shown
from OrganMotionLib.scene.tables import cells_of

LOGIC, LIVER = FetalVolumePDMLogic(), phantom.liver(0, 24)
LOOPS = protocol.draw_scheme(LIVER, 3, np.random.default_rng(0))


def scaled(volume_ml):
    return [loop * np.cbrt(volume_ml / 24) for loop in LOOPS]


def examine(volume_ml, weeks, **more):
    return LOGIC.measure(add_contours(scaled(volume_ml)), FitOptions(weeks=weeks, synthetic_z_score=True), **more)


@pytest.mark.parametrize(
    "text",
    [
        "weeks,mean (mL),SD (%)\n20,8,15\n24,20,15\n",
        "weeks;mean;SD\n20;8;15%\n24;20;15 %\n",
        "GA,Average,CV\n20,8,0.15\n24,20,0.15\n",
        "weeks,mean,sd_percent,SD (mL)\n20,8,15,1.2\n24,20,15,3\n",
        "weeks,-2 SD,mean,+2 SD\n20,5.6,8,10.4\n24,14,20,26\n",
        "weeks,P5,P50,P95\n20,6.026,8,9.974\n24,15.065,20,24.935\n",
        "weeks,5%,mean,95%\n20,6.026,8,9.974\n24,15.065,20,24.935\n",
        "weeks,10,50,90\n20,6.462,8,9.538\n24,16.155,20,23.845\n",
        "Week;97,5th centile (mL);Median;2,5th centile (mL)\n20;10,35;8;5,65\n24;25,88;20;14,12\n",
    ],
)
def test_percentages_and_centiles_give_the_same_z_score(tmp_path, text):
    (path := tmp_path / "chart.csv").write_text(text)
    for chart in (read_chart(path), chart_from(cells_of(LOGIC.load_chart(path)), "")):
        assert chart.z_score(24, 11) == pytest.approx(-3, abs=0.01)


@pytest.mark.parametrize("centiles", [(5, 50, 95), (3, 10, 50, 90, 97)])
def test_skewed_centiles_give_the_log_normal_z_score(centiles):
    true = stats.lognorm(0.25, scale=20)
    chart = chart_from({"weeks": ["20", "30"]} | {f"P{each}": [str(true.ppf(each / 100))] * 2 for each in centiles}, "")
    for volume in (8, 17, 45):
        assert chart.z_score(25, volume) == pytest.approx(stats.norm.ppf(true.cdf(volume)), abs=1e-6)
    assert chart.line(-2)[0] == pytest.approx(20 * np.exp(-0.5))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("weeks,mean,sd\n20,8,15\n24,20,15\n", "If it is a percentage"),
        ("weeks,P5,P50,P95\n20,9,8,10\n24,15,20,25\n", "do not rise"),
        ("weeks,mean,log SD\n20,8,0.2\n24,20,0.2\n", "logarithms"),
        ("weeks,mean,2 SD\n20,8,2\n24,20,6\n", "one column each"),
        ("weeks,mean,lower 95% CI,upper 95% CI\n20,8,7,9\n24,20,19,21\n", "one column each"),
    ],
)
def test_unclear_charts_are_refused(tmp_path, text, message):
    (path := tmp_path / "chart.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_chart(path)


@pytest.mark.parametrize(
    ("volume_ml", "weeks"), [(648, 24), (192, 24), (3, 24), (24, 12), (648, None), (24e-3**3, None)]
)
def test_a_liver_that_cannot_be_is_refused(volume_ml, weeks):
    with pytest.raises(InputError, match=r"No foetal liver holds .* spacing"):
        pipeline.measure(phantom.prior(), scaled(volume_ml), FitOptions(weeks=weeks))


def test_a_diseased_liver_is_not_refused():
    chart = growth.chang_2003()
    for weeks, mean in zip(chart.weeks, chart.line(0), strict=True):
        least, most = growth.possible_ml("liver", weeks, None, 30)
        assert least < mean / 3 and 3 * mean < most
    assert growth.possible_ml("liver", None, None, 1500)[1] > 3000


def test_the_growth_interval_holds_the_truth_nine_times_in_ten():
    rng, weeks, held = np.random.default_rng(0), np.array([22, 25, 31]), []
    true, sds = 15 * 1.14 ** (weeks - 22), np.array([0.1, 0.06, 0.08])
    for _ in range(1000):
        volumes = true * np.exp(rng.normal(0, sds))
        intervals = volumes[:, None] * np.exp(np.outer(sds, [-1.645, 1.645]))
        rows = zip(weeks, volumes, intervals, strict=True)
        rate = growth.rate_of([Examination(weeks=age, volume_ml=ml, interval_ml=ends) for age, ml, ends in rows])
        (low, high), (least, most) = rate.growth_interval_percent_per_week, rate.growth_interval_ml_per_week
        held.append((low < 14 < high, least < np.polyfit(weeks, true, 1)[0] < most))
    np.testing.assert_allclose(np.mean(held, 0), 0.9, atol=0.03)


def test_examinations_from_runs_and_files_share_a_chart_that_survives_saving(tmp_path):
    first = examine(18, 22)
    export(examine(30, 26), tmp_path / "second")
    last = examine(44, 30, earlier=[*LOGIC.load_examinations([tmp_path / "second" / "summary.json"]), first.node])
    summary = last.summary
    assert [each["weeks"] for each in summary["examinations"]] == [22, 26, 30]
    assert summary["examinations"][0]["z_score"] == pytest.approx(first.summary["z_score"])
    assert summary["growth_ml_per_week"] == pytest.approx(26 / 8, 0.05)
    assert last["chart"].GetNumberOfPlotSeriesNodes() == 6 and "mL a week" in last.facts["Growth"]
    save_scene(tmp_path / "scene.mrb")
    host.clear()
    assert host.scene().ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    again = examine(44, 30, earlier=VolumeResults(VolumeResults.nodes()[-1]).inputs_for("earlier"))
    assert again.summary["examinations"] == summary["examinations"]


def test_a_run_among_the_earlier_ones_is_not_written_over():
    first = examine(18, 22)
    for into in (first.node, Shown(first.node, {}, {})):
        assert examine(30, 26, earlier=[first.node], into=into).node is not first.node
    assert first.options["weeks"] == 22


def test_examinations_that_give_no_growth_are_refused(tmp_path):
    first, ageless = examine(24, 24), examine(24, None)
    for weeks, earlier, message in (
        (24, first, "one gestational age"),
        (None, first, "needs this"),
        (26, ageless, "has no"),
    ):
        with pytest.raises(InputError, match=message):
            examine(24, weeks, earlier=[earlier.node])
    for content in ("[1", "[]", json.dumps(first.summary | {"interval_ml": [30, 20]})):
        (path := tmp_path / "summary.json").write_text(content)
        with pytest.raises(InputError, match="not the summary"):
            LOGIC.load_examinations([path])


def bean(width):
    z, y, x = np.mgrid[-16:17, -16:17, -22:23]
    return (x / 20) ** 2 + ((y - 0.015 * x**2 + 3) / width) ** 2 + (z / 8) ** 2 < 1


def kidneys(*names):
    nodes = [host.add_node("vtkMRMLSegmentationNode", "Scan") for _ in names]
    for width, (node, name) in enumerate(zip(nodes, names, strict=True), 9):
        segmentations.set_labels(node, bean(width), np.eye(4), {1: (name, (1, 0, 0))})
    return nodes


def test_a_model_of_kidneys_is_never_called_a_liver(tmp_path):
    paths = [tmp_path / f"{number}.seg.nrrd" for number in range(3)]
    for node, path in zip(kidneys("Kidney_L", "DOE left kidney", "leftKidney"), paths, strict=True):
        save_node(node, path)
    export_model(LOGIC.build_model(LOGIC.load_livers_job(paths).run(), ModelOptions(poses=0)), tmp_path / "model")
    model = LOGIC.load_model(tmp_path / "model" / "model.npz")
    kidney = surface_of(bean(10.5), np.eye(4))
    contours = add_contours(protocol.draw_scheme(kidney, 3, np.random.default_rng(0)))
    results = LOGIC.measure(contours, FitOptions(weeks=28), model.node)
    assert results.summary["volume_ml"] == pytest.approx(kidney.volume / 1000, 0.04)
    assert results["chart"] is None and not {"chart", "z_score"} & results.summary.keys()
    assert results.label == "Kidney volume 1" and not results.is_renamed
    export(results, out := tmp_path / "out")
    assert (out / "kidney.vtp").exists()
    for text in ((out / "report.html").read_text(), (tmp_path / "model" / "report.html").read_text()):
        assert not re.search(r"\b[Ll]ivers?\b|DOE\b", re.sub(r"base64,[^\"]+", "", text))

    (path := tmp_path / "chart.csv").write_text("weeks,mean,sd\n20,3,1\n36,11,1\n")
    own = LOGIC.measure(contours, FitOptions(weeks=28), model.node, chart=LOGIC.load_chart(path)).summary
    assert own["z_score"] == pytest.approx(own["volume_ml"] - 7)
    with pytest.raises(InputError, match="of the kidney, and this one of the liver"):
        examine(44, 30, earlier=[results.node])


def test_unnamed_shapes_that_are_no_livers_get_no_liver_chart():
    model = LOGIC.build_model(kidneys("Segment_1", "Segment_1", "Segment_1"), ModelOptions(poses=0))
    assert model.summary["organ"] == "organ" and "Name its organ" in model.notes[0]


def test_an_organs_name():
    assert organs.organ_of(" Fetal  Livers", ["lung"]) == "liver" and organs.organ_of("Left Lung", []) == "left lung"
    for given, names, message in (("", ["liver", "Lungs"], "different organs"), ("../x", [], "up to four words")):
        with pytest.raises(InputError, match=message):
            organs.organ_of(given, names)
