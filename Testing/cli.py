"""Runs `organmotion` as a user does."""

import json
import subprocess
import sys


def words(*arguments):
    return [sys.executable, "-m", "organmotion", *map(str, arguments)]


def run(*arguments, **how):
    return subprocess.run(words(*arguments), capture_output=True, text=True, **how)


def succeed(*arguments, out):
    """Returns the summary."""
    done = run(*arguments, "--out", out)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads((out / "summary.json").read_text())


def fail(*arguments, out, **how):
    """Returns the one message."""
    done = run(*arguments, "--out", out, **how)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
    assert not out.exists()
    return done.stderr
