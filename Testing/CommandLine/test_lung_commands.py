import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from cli import fail, succeed
from lung_cases import LPS, landmark_errors, landmark_file, liver_pairs, write_gates
from LungParcellationLib.methods import phantom

TORSO = replace(phantom.patient(8), gates=4)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def assert_nameless(out):
    with zipfile.ZipFile(out / "scene.mrb") as scene:
        contents = [*map(scene.read, scene.namelist()), *(file.read_bytes() for file in out.iterdir())]
    assert not any(b"DOE_JANE" in content for content in contents)


def test_register_writes_a_field_that_itk_reads_the_right_way(tmp_path):
    fixed, moving = liver_pairs()[0]
    landmarks = "--fixed-landmarks", landmark_file(fixed), "--moving-landmarks", landmark_file(moving)
    summary = succeed("register", fixed, moving, *landmarks, out=tmp_path / "out")
    error = landmark_errors(sitk.ReadImage(tmp_path / "out" / "field.nrrd"), fixed, moving).mean()
    assert error < 2 and summary["landmark_error_mm"] == pytest.approx(error, abs=0.02)


def test_template_leads_to_markers_and_those_to_a_pet_study(tmp_path):
    scan, regions, advice = write_gates(tmp_path / "DOE_JANE", TORSO.scan()), tmp_path / "regions", tmp_path / "advice"
    summary = succeed("parcellate", scan, "--regions", 3, "--keep-transforms", "--scene", out=regions)
    assert {"regions.seg.nrrd", "skin.vtp", "template.zip", "correlations.csv"} <= set(summary["files"])
    assert set(np.unique(sitk.GetArrayFromImage(sitk.ReadImage(regions / "regions.seg.nrrd")))) == {0, 1, 2, 3}

    point = {"label": "DOE_JANE", "position": (TORSO.lesions[0] * LPS).tolist()}
    (lesion := tmp_path / "a.mrk.json").write_text(
        json.dumps({"markups": [{"type": "Fiducial", "controlPoints": [point]}]})
    )
    succeed("markers", regions / "template.zip", scan / "gate0.nrrd", "--lesion", lesion, "--scene", out=advice)
    best = json.loads((advice / "markers.mrk.json").read_text())["markups"][0]["controlPoints"][0]
    assert (
        best["position"][1] < -80
        and best["position"][2] < TORSO.lesions[:, 2].mean()
        and "amplitude" in best["description"]
    )
    assert_nameless(regions)
    assert_nameless(advice)

    inputs = "--lesion", lesion, "--sites", advice / "markers.mrk.json", "--transforms", regions / "motion.seq.nrrd"
    succeed("pet-study", scan, *inputs, "--iterations", 1, out=tmp_path / "pet")
    recovery = np.genfromtxt(tmp_path / "pet" / "recovery.csv", delimiter=",", names=True)
    assert {f"region_{number}" for number in (1, 2, 3, 4)} <= set(recovery.dtype.names)
    assert recovery["ungated"] < recovery["site_1"] < 1 and recovery["ungated"] < recovery["motion_free"]


def test_one_gate_gets_one_message_and_no_files(tmp_path):
    scan = write_gates(tmp_path / "DOE_JANE", [TORSO.image(0)])
    message = fail("parcellate", scan, out=tmp_path / "out")
    assert "this scan has 1" in message and "DOE" not in message
