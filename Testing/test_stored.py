"""What a release stored must open in every later one. The files were made from the phantoms; never remake them."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import slicer

from CBCTSortingLib.export import export as cbct_export
from CBCTSortingLib.scene.results import CBCTResults
from damage import survives
from FetalVolumePDMLib.export import export as fetal_export
from FetalVolumePDMLib.export import export_model
from FetalVolumePDMLib.logic import SAMPLE_ML, FetalVolumePDMLogic
from FetalVolumePDMLib.scene.results import VolumeResults
from FetalVolumePDMLib.scene.shape_model import ModelResults
from LungParcellationLib.export import export as lung_export
from LungParcellationLib.logic import LungParcellationLogic
from LungParcellationLib.scene.results import MarkerResults, ParcellationResults
from LungParcellationLib.scene.scans import read_volume
from OrganMotionLib.scene import folders, host, sequences
from OrganMotionLib.scene.results import readable_results
from OrganMotionLib.scene.runs import FORMAT_VERSION
from OrganMotionLib.scene.volumes import voxels
from RespiratoryGatingLib.export import export as gating_export
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.options import SweepOptions
from RespiratoryGatingLib.scene.echo import EchoResults
from RespiratoryGatingLib.scene.results import GatingResults
from scenes import tree

NOT_FIGURES = ("version", "format_version", "options")
STORED = Path(__file__).with_name("Stored")


def every_release(name):
    """A release has a file of each format that it changed."""
    releases = sorted(path.parent for path in STORED.glob(f"*/{name}"))
    return pytest.mark.parametrize("stored", releases, ids=lambda folder: folder.name)


@every_release("gating.mrb")
def test_scene(stored):
    assert host.scene().ReadFromMRB(str(stored / "gating.mrb"), True)
    results = GatingResults(slicer.util.getNode("Gating results"))
    assert results["volumes"].GetNumberOfDataNodes() == 3 and voxels(results["volume"]).any()
    assert results.kept and results.summary["format_version"] == FORMAT_VERSION
    assert {"Gated volume", "Ungated volume", "Breathing signal"} <= set(tree()[results.label])
    picture, frame = (read_volume(node).grid for node in (results["picture"], sequences.proxy_of(results.inputs[0])))
    assert picture.spacing[:2] == pytest.approx(frame.spacing[:2], rel=1e-4)
    again = RespiratoryGatingLogic().build_sweep(results.inputs, SweepOptions(**results.summary["options"]))
    assert np.corrcoef(again.signal["amplitude"], results.signal["amplitude"])[0, 1] > 0.99


@every_release("template.zip")
def test_template(stored):
    logic = LungParcellationLogic(cache=False)
    sample = logic.sample_job(10).run()
    advice = logic.advise_markers(logic.load_template(stored / "template.zip"), sample.patient, sample.lesions)
    assert any("not this patient's" in note for note in advice.notes)
    assert advice.tables["markers"]["correlation"][0] > 0.99


@every_release("model.npz")
def test_model(stored):
    logic = FetalVolumePDMLogic()
    results = logic.measure(logic.sample_job().run()[2], model=logic.load_model(stored / "model.npz").node)
    assert results.summary["volume_ml"] == pytest.approx(SAMPLE_ML, rel=0.06)


@pytest.mark.parametrize(
    ("name", "load"),
    [("template.zip", LungParcellationLogic(False).load_template), ("model.npz", FetalVolumePDMLogic().load_model)],
    ids=["template", "model"],
)
def test_damage_to_the_archive_or_any_member(tmp_path, name, load):
    path, part = tmp_path / name, tmp_path / "member"
    path.write_bytes(max(STORED.glob(f"*/{name}")).read_bytes())
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    assert survives(path, lambda: (host.clear(), load(path))) > 0

    def load_with(member):
        host.clear()
        with zipfile.ZipFile(path, "w") as archive:
            for each, content in (members | {member: part.read_bytes()}).items():
                archive.writestr(each, content)
        load(path)

    for member, content in members.items():
        part.write_bytes(content)
        assert survives(part, lambda member=member: load_with(member), head=200, share=0.25) > 0


@every_release("panels.mrb")
def test_scene_of_the_panels(stored, tmp_path):
    host.scene().ReadFromMRB(str(stored / "panels.mrb"), True, problems := slicer.vtkMRMLMessageCollection())
    # Colour legends are the desktop's own.
    assert all("ColorLegend" in problems.GetNthMessageText(n) for n in range(problems.GetNumberOfMessages()))
    for kind, export, file in (
        (CBCTResults, cbct_export, "volumes.seq.nrrd"),
        (EchoResults, gating_export, "cycle.mp4"),
        (ParcellationResults, lung_export, "template.zip"),
        (MarkerResults, lung_export, "markers.mrk.json"),
        (VolumeResults, fetal_export, "liver.vtp"),
        (ModelResults, export_model, "model.npz"),
    ):
        (node,) = kind.nodes()
        assert all(map(node.GetNodeReference, node.GetParameter("outputs").split()))
        stored_figures = json.loads(node.GetParameter("summary"))
        export(results := kind(node), tmp_path, overwrite=True)
        assert results.folder == folders.folder_of(results.outputs.popitem()[1], "Run")
        stored_figures |= {"format_version": FORMAT_VERSION}
        assert results.summary | stored_figures == results.summary
        figures = {key: value for key, value in stored_figures.items() if key not in NOT_FIGURES}
        assert results.figures.written() | figures == results.figures.written()
        assert (tmp_path / file).stat().st_size > 1000


@every_release("sequences.mrb")
def test_gated_frames_and_transforms_open_as_runs_that_play_and_are_deleted_whole(stored):
    assert host.scene().ReadFromMRB(str(stored / "sequences.mrb"), True)
    sweep, regions = readable_results()
    assert list(tree()) == ["My sweep", regions.label]
    assert (len(sweep.players), len(regions.players)) == (2, 1)
    assert sweep["gated_frames_proxy"].GetParentTransformNode() is sweep["gated_poses_proxy"]
    for run in (sweep, regions):
        run.delete()
    assert tree() == {} and not any(map(host.nodes_of, (sequences.SEQUENCE, sequences.BROWSER, "vtkMRMLVolumeNode")))


@pytest.mark.parametrize(("name", "export"), [("fetal-volume", fetal_export), ("echo", gating_export)])
def test_runs_of_format_2_keep_their_figures_and_export(name, export, tmp_path):
    host.scene().ReadFromMRB(str(STORED / "0.3.0" / f"{name}.mrb"), True)
    results = readable_results()[-1]
    stored = json.loads(results.node.GetParameter("summary"))
    figures = {key: value for key, value in stored.items() if key not in (*NOT_FIGURES, "label", "date")}
    assert stored["version"] == "0.3.0" and results.figures.written() | figures == results.figures.written()
    export(results, tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text(encoding="utf-8")).items() >= figures.items()
