import json
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk

from cli import fail, succeed
from FetalVolumePDMLib.formats.livers import read_surface
from FetalVolumePDMLib.methods import phantom, protocol
from FetalVolumePDMLib.methods.mesh import Mesh
from FetalVolumePDMLib.methods.voxels import grid_around, voxelise

TO_LPS = (-1, -1, 1)


def write_curves(path, loops, kind="ClosedCurve"):
    points = [[{"position": point, "label": "DOE_JANE"} for point in (loop * TO_LPS).tolist()] for loop in loops]
    curves = [{"type": kind, "name": "DOE_JANE", "coordinateSystem": "LPS", "controlPoints": each} for each in points]
    path.write_text(json.dumps({"markups": curves}))
    return path


def test_model_then_volume_with_no_name_in_any_output(tmp_path):
    paths = [tmp_path / f"DOE_JANE_{seed}.nii.gz" for seed in range(1, 5)]
    for seed, path in enumerate(paths, 1):
        mesh = phantom.liver(seed, 10 + 4 * seed)
        image = sitk.GetImageFromArray(voxelise(mesh, grid_around(mesh.points, 1)).astype(np.uint8))
        sitk.WriteImage(image, path)
    built = succeed("shape-model", *paths, "--poses", 1, "--scene", out=(models := tmp_path / "model"))
    assert built["livers"] == built["scheme_2"]["fits"] == built["scheme_3"]["fits"] == 4
    volumes = np.genfromtxt(models / "leave-one-out.csv", delimiter=",", names=True)["volume_ml"]
    np.testing.assert_allclose(volumes, [14, 18, 22, 26], 0.01)

    liver, rng = phantom.liver(0, 24), np.random.default_rng(0)
    contours = write_curves(tmp_path / "DOE_JANE.MRK.JSON", protocol.draw_scheme(liver, 2, rng))
    check = write_curves(tmp_path / "b.mrk.json", protocol.draw(liver, protocol.scheme_planes(liver, 1)[1], rng))
    arguments = contours, "--model", models / "model.npz", "--weeks", 24, "--check", check, "--scene"
    summary = succeed("fetal-volume", *arguments, out=(out := tmp_path / "résultat"))
    low, high = summary["model_interval_ml"]
    assert summary["interval_ml"][0] < 24 < summary["interval_ml"][1]
    assert summary["interval_ml"][0] < low < high < min(1.25 * low, summary["interval_ml"][1])
    assert abs(summary["z_score"]) < 0.5 and summary["checks"][0]["agrees"]
    for name in ("liver.vtp", "liver.seg.nrrd"):
        written = Mesh(*read_surface(out / name))
        assert written.volume / 1000 == pytest.approx(summary["volume_ml"], 0.01)
        np.testing.assert_allclose(written.frame[0], liver.frame[0], atol=1)
    for folder in (models, out):
        with zipfile.ZipFile(folder / "scene.mrb") as scene:
            contents = [*map(scene.read, scene.namelist()), *(file.read_bytes() for file in folder.iterdir())]
        assert not any(b"DOE_JANE" in content for content in contents)


def test_bad_input_gets_one_message_and_no_files(tmp_path):
    loops, out = protocol.draw_scheme(phantom.liver(), 2, np.random.default_rng(0)), tmp_path / "out"
    (junk := tmp_path / "junk.vtp").write_text("not a mesh")
    assert "Too few" in fail("fetal-volume", write_curves(tmp_path / "a.mrk.json", loops[:2]), out=out)
    assert "no closed curves" in fail("fetal-volume", write_curves(tmp_path / "b.mrk.json", loops, "Fiducial"), out=out)
    assert "Input 1: There is no surface" in fail("shape-model", junk, junk, junk, out=out)


def test_repeated_drawings_and_an_earlier_examination(tmp_path):
    def drawing(volume_ml, too_wide):
        liver, rng = phantom.liver(0, volume_ml), np.random.default_rng(0)
        planes = protocol.scheme_planes(liver, 3)
        loops = [loop for plane in planes for loop in protocol.draw(liver, plane, rng, 0, too_wide)]
        return write_curves(tmp_path / f"DOE_JANE {volume_ml} {too_wide}.mrk.json", loops)

    repeats = "--repeat", drawing(24, -0.2), "--repeat", drawing(24, 0.2)
    first = succeed("fetal-volume", drawing(24, 0), "--weeks", 24, *repeats, out=tmp_path / "first")
    assert first["label"].startswith("Liver volume 1")
    assert first["options"]["edge_sd"] == first["reader"]["edge_sd_mm"]
    assert first["options"]["edge_sd"] == pytest.approx(0.2 * 2.92 / 1.645, abs=0.06)  # Student's t on three drawings

    earlier = "--earlier", tmp_path / "first" / "summary.json"
    later = succeed("fetal-volume", drawing(44, 0), "--weeks", 29, *earlier, out=(out := tmp_path / "later"))
    low, high = later["growth_interval_ml_per_week"]
    assert low < 4 < high and later["growth_ml_per_week"] == pytest.approx(4, abs=0.3)
    assert np.genfromtxt(out / "growth.csv", delimiter=",", names=True)["weeks"].tolist() == [24, 29]
    assert "No foetal liver holds" in fail("fetal-volume", drawing(648, 0), "--weeks", 24, out=tmp_path / "large")


def test_demo_says_that_its_prior_is_synthetic(tmp_path):
    succeed("demo", "fetal-volume", out=tmp_path)
    assert "synthetic, and not validated on foetuses" in (tmp_path / "fetal-volume" / "report.html").read_text()
    assert (tmp_path / "fetal-volume" / "scene.mrb").stat().st_size > 10_000
