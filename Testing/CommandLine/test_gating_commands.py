import csv
import locale
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from cli import fail, run, succeed
from RespiratoryGatingLib.formats.plus import write_plus
from RespiratoryGatingLib.formats.reading import read_recording
from shared import data


def test_breathing_writes_signal_and_report_and_keeps_earlier_results(tmp_path, cine):
    write_plus(path := tmp_path / "a.igs.mha", cine.recording)
    summary = succeed("breathing", path, "--bins", 4, out=(out := tmp_path / "résultat 1"))
    signal = np.genfromtxt(out / "signal.csv", delimiter=",", names=True)
    assert signal.dtype.names == ("frame", "time_s", "amplitude", "phase", "bin")
    assert np.corrcoef(signal["amplitude"], cine.amplitude)[0, 1] > 0.995 and set(signal["bin"]) == {0, 1, 2, 3}
    assert summary["options"]["bins"] == 4 and "data:image/png" in (out / "report.html").read_text()
    assert "already holds" in run("breathing", path, "--out", out).stderr
    assert succeed("breathing", path, "--overwrite", out=out)["options"]["bins"] == 10


def test_many_clips_give_a_table_without_names_and_one_bad_file_loses_no_other(tmp_path, cine):
    paths = [tmp_path / f"DOE_JANE {name}" for name in ("a.igs.mha", "b.mp4", "absent.dcm", "c.igs.mha")]
    write_plus(paths[0], cine.recording)
    paths[1].write_bytes(b"not a video")
    write_plus(paths[3], replace(cine.recording, times=cine.recording.times * 1.25))
    out = tmp_path / "out"
    done = run("breathing", *paths, "--label", "=1+1", "--out", out)
    printed = str(paths[3]).encode(locale.getencoding(), "backslashreplace").decode(locale.getencoding())
    assert done.returncode == 1 and "2 of 4" in done.stdout and f"4 {printed}" in done.stdout
    rows = list(csv.DictReader((out / "results.csv").read_text(encoding="utf-8").splitlines()))
    assert [bool(row["error"]) for row in rows] == [False, True, True, False]
    assert float(rows[0]["breaths_per_minute"]) / float(rows[3]["breaths_per_minute"]) == pytest.approx(1.25, rel=0.02)
    assert rows[0]["label"] == "'=1+1 1" and rows[1]["breaths_per_minute"] == ""
    assert sorted(path.parent.name for path in out.glob("*/signal.csv")) == ["1", "4"]
    assert not any(b"DOE_JANE" in path.read_bytes() for path in out.rglob("*.*"))

    succeed("breathing", paths[0], "--overwrite", out=out)
    assert not list(out.glob("*/signal.csv")) and not (out / "results.csv").exists()
    assert "belongs to one clip" in fail("breathing", *paths, "--target", "5,5", out=tmp_path / "none")
    assert "None of the clips" in fail("echo", *paths[1:3], out=tmp_path / "none")


def test_sweep_writes_volumes_and_a_scene_without_source_or_name(tmp_path, sweep):
    write_plus(path := tmp_path / "DOE_JANE.igs.mha", sweep.recording)
    summary = succeed(
        "sweep", path, "--spacing", 2, "--bins", 5, "--scene", "--gated-frames", out=(out := tmp_path / "out")
    )
    gated, ungated = sitk.ReadImage(out / "volumes.seq.nrrd"), sitk.ReadImage(out / "volume.nrrd")
    assert (gated.GetNumberOfComponentsPerPixel(), gated.GetSize(), gated.GetSpacing()) == (
        5,
        ungated.GetSize(),
        (2, 2, 2),
    )
    assert len(read_recording(out / "gated-frames.igs.mha").frames) == summary["frames_per_bin"][0]
    with zipfile.ZipFile(out / "scene.mrb") as scene:
        assert not any("Recording" in name for name in scene.namelist())
        contents = [*map(scene.read, scene.namelist()), *(file.read_bytes() for file in out.iterdir())]
    assert not any(b"DOE_JANE" in content for content in contents)


@pytest.mark.parametrize(
    ("name", "message"), [("a.mp4", "video"), ("a.seq.nrrd", "damaged"), ("a.dcm", "damaged"), ("absent", "no file")]
)
def test_bad_input_gets_one_message_and_no_files(tmp_path, name, message):
    if name != "absent":
        (tmp_path / name).write_text("not an image")
    assert message in fail("breathing", tmp_path / name, out=tmp_path / "out")


def test_clips_from_a_shell_pattern_get_their_angles_by_number(tmp_path):
    for number, brightness in ((8, 50), (9, 100), (10, 200)):
        sitk.WriteImage(sitk.GetImageFromArray(np.full((2, 20, 20), brightness, np.uint8)), tmp_path / f"c{number}.mha")
    geometry = ("--angles=-9,9", "--pivot", 30, "--pixel-size", 1, "--fps", 10, "--no-gating")
    succeed("sweep", *sorted(tmp_path.glob("*.mha")), *geometry, out=tmp_path / "out")
    volume = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out" / "volume.nrrd"))
    upwards = volume[:, volume.shape[1] // 2, 10]
    assert upwards[upwards > 0][[0, -1]].tolist() == [50, 200]


def test_demo_leaves_an_index_with_working_links(tmp_path):
    succeed("demo", "breathing", out=tmp_path)
    for name in ("breathing/report.html", "breathing/scene.mrb"):
        assert name in (tmp_path / "index.html").read_text() and (tmp_path / name).stat().st_size > 10_000


@pytest.mark.parametrize(
    ("name", "slowest", "fastest"),
    [
        ("lung-ultrasound/clip-1.mov", 18, 24),
        ("lung-ultrasound/clip-2.mov", 11, 18),
        ("liver-cine-mr/sagittal.seq.nrrd", 13.5, 15.5),
        ("plus/WaterTankBottomTranslationCombined.igs.mha", 57, 63),
    ],
)
def test_real_recordings(tmp_path, name, slowest, fastest):
    assert slowest < succeed("breathing", data(name), out=tmp_path)["breaths_per_minute"] < fastest


def test_real_sweep_of_a_still_phantom(tmp_path):
    path, out = data("plus/NwirePhantomFreehand.igs.mha"), tmp_path / "out"
    config = data("plus/PlusDeviceSet_NwirePhantomFreehand_vtkVolumeReconstructorTest2.xml")
    assert "ImageToProbe" in fail("sweep", path, out=out)
    assert "gating off" in fail("sweep", path, "--config", config, out=out)
    succeed("sweep", path, "--config", config, "--no-gating", out=out)
    theirs = sitk.GetArrayFromImage(sitk.ReadImage(data("plus/NwirePhantomFreehandReconstructed.mha")))
    ours = sitk.GetArrayFromImage(sitk.ReadImage(out / "volume.nrrd"))[tuple(map(slice, theirs.shape))]
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.95
