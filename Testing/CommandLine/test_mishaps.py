"""A command that cannot finish leaves no part of its results, and none takes its own input."""

import signal
import subprocess
import sys
import time
import zipfile

import pytest

from cli import fail, run, running, succeed
from OrganMotionLib.scene.files import _is_whole, save_scene
from phantom_files import COMMANDS


@pytest.fixture
def arguments(name, tmp_path, monkeypatch):
    for variable in ("XDG_CACHE_HOME", "TMPDIR"):
        (folder := tmp_path / variable).mkdir()
        monkeypatch.setenv(variable, str(folder))
    (inputs := tmp_path / "mes données").mkdir()
    return [name, *COMMANDS[name](inputs, 0.2)]


@pytest.mark.parametrize("name", ["echo", "cbct", "parcellate", "fetal-volume"])
def test_files_that_cannot_grow_get_one_message(arguments, tmp_path):
    resource = pytest.importorskip("resource", reason="Windows cannot limit the size of a process's files")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    assert "Could not write" in fail(*arguments, out=tmp_path / "out", preexec_fn=limit)
    assert not list(tmp_path.rglob("*.part"))


@pytest.mark.parametrize(("name", "number"), [("sweep", signal.SIGINT), ("register", signal.SIGTERM)])
def test_interrupt_while_writing_leaves_nothing(arguments, number, tmp_path):
    out = tmp_path / "out"
    with running(*arguments, "--scene", "--out", out, stderr=subprocess.PIPE) as (process, send):
        while not any(out.glob("*/new/*")) and process.poll() is None:  # until a first file is staged
            time.sleep(0.005)
        send(number)
        assert (process.communicate()[1], process.returncode) == (b"", 128 + number)
    assert not out.exists() and not list((tmp_path / "TMPDIR").iterdir())


def test_a_label_that_a_redirected_output_cannot_spell_is_no_failure(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # as on Windows
    script = "from organmotion import console, main\n"
    script += "main.app = lambda: console.tell({'Name': '\\u809d'})\nmain.main()"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == rb"Name: \u809d"


@pytest.mark.parametrize("name", ["shape-model"])
def test_overwriting_keeps_the_model_that_was_read(arguments, tmp_path):
    succeed(*arguments, "--poses", 0, out=(out := tmp_path / "out"))
    model, contours = (out / "model.npz").read_bytes(), COMMANDS["fetal-volume"](tmp_path, 1)
    succeed("fetal-volume", *contours, "--model", out / "model.npz", "--overwrite", out=out)
    assert (out / "model.npz").read_bytes() == model and not (out / "modes.csv").exists()


@pytest.mark.parametrize("name", ["breathing"])
def test_a_result_never_replaces_an_input(arguments, tmp_path):
    succeed(*arguments, out=(out := tmp_path / "out"))
    before = {path: path.read_bytes() for path in out.iterdir()}
    done = run(*arguments, "--trace", out / "signal.csv", "--bins", 4, "--out", out, "--overwrite")
    assert done.returncode == 1 and "signal.csv is an input" in done.stderr
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_a_bundle_whose_scene_is_cut_short_is_noticed(tmp_path):
    save_scene(path := tmp_path / "a.mrb")
    with zipfile.ZipFile(path) as archive:
        text = archive.read("a/a.mrml")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/a.mrml", text[: len(text) // 2])
    assert not _is_whole(path)
