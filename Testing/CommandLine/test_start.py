"""What keeps a command's fixed cost low. `bench_commands.py` times it."""

import subprocess
import sys

import pytest

from cli import run
from phantom_files import COMMANDS

LISTING = "import sys, organmotion.main\ntry: organmotion.main.main()\nfinally: print(*sys.modules)"
SLOW = {"matplotlib", "sklearn", "pydicom", "PIL", "rich.console", "numpy.testing", "numpy.f2py"}
SLOW |= {f"scipy.{part}" for part in ("signal", "stats", "optimize", "interpolate", "integrate")}
WORKFLOWS = {
    "breathing": "RespiratoryGatingLib",
    "cbct": "CBCTSortingLib",
    "markers": "LungParcellationLib",
    "fetal-volume": "FetalVolumePDMLib",
}


@pytest.mark.parametrize("name", WORKFLOWS)
def test_a_command_loads_no_slow_library_and_no_other_workflow(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    arguments = [name, *COMMANDS[name](tmp_path, 0.2), "--out", tmp_path / "out"]
    loaded = set(subprocess.check_output([sys.executable, "-c", LISTING, *map(str, arguments)], text=True).split())
    assert loaded & {*SLOW, *WORKFLOWS.values()} == {WORKFLOWS[name]}


def test_only_the_entry_point_changes_the_process():
    script = """
import gc, os
before = gc.get_threshold(), dict(os.environ)
import sys, organmotion.main
assert "numpy" not in sys.modules  # or it would load before its settings are made
import OrganMotionLib.options
assert before == (gc.get_threshold(), dict(os.environ))
organmotion.process.start_lightly()
import numpy, scipy.ndimage
numpy.testing.assert_equal(1, 1)  # what was put off still works
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_misspelt_command_is_a_usage_error_and_help_lists_them_all():
    assert run("fetal_volume").returncode == 2
    done = run("--help")
    assert done.returncode == 0 and all(f" {name} " in done.stdout for name in COMMANDS)
