"""Python packages that Slicer does not bundle, installed when they are first needed."""

import subprocess
import tempfile
from importlib import invalidate_caches
from importlib.metadata import version
from pathlib import Path

import slicer.packaging

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _

FOR_JOBS = ["opencv-python-headless>=4.10.0.84", "threadpoolctl>=3.5", "scikit-learn>=1.5"]
FOR_REPORTS = ["jinja2>=3.1"]
BUNDLED = ("numpy", "scipy", "pillow")


def ensure(requirements: list[str], ask: bool = True) -> None:
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("\n".join(f"{name}=={version(name)}" for name in BUNDLED), encoding="utf-8")
        try:
            slicer.packaging.pip_ensure(
                requirements, constraints=constraints, prompt_install=ask, requester="OrganMotion", skip_in_testing=ask
            )
        except (RuntimeError, subprocess.CalledProcessError) as error:
            names = " and ".join(requirement.partition(">")[0] for requirement in requirements)
            raise InputError(
                _("This needs {names}. Try again while online, and accept the installation.").format(names=names)
            ) from error
    invalidate_caches()
