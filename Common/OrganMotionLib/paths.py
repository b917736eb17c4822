"""Paths as users give them."""

import re
from pathlib import Path

from OrganMotionLib.errors import PathError


def existing(path: str | Path, folder_too: bool = True) -> Path:
    if not (Path(path).exists() if folder_too else Path(path).is_file()):
        raise PathError(f"There is no {'file or folder' if folder_too else 'file'} {path}.", path)
    return Path(path)


def by_numbers(path: str | Path) -> str:
    """A key that sorts clip 2 before clip 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), Path(path).name.lower())
