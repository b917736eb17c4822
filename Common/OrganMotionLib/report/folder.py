"""A folder of results that appears whole or not at all."""

import errno
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from OrganMotionLib.errors import InputError, WriteFailed

SUMMARY = "summary.json"
CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
_inputs: ContextVar[frozenset[Path]] = ContextVar("inputs", default=frozenset())


@contextmanager
def sparing(inputs: Iterable[Path]) -> Iterator[None]:
    """Inside, no result folder deletes or replaces these files, even when told to overwrite."""
    token = _inputs.set(frozenset(path.resolve() for path in inputs))
    try:
        yield
    finally:
        _inputs.reset(token)


def check_free(folder: Path, overwrite: bool, names: tuple[str, ...] = (SUMMARY,)) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the results.")
    taken = [name for name in names if (folder / name).exists()]
    if taken and not overwrite:
        raise InputError(f"{folder} already holds {taken[0]}. Choose another folder, or overwrite.")
    if read := [name for name in taken if (folder / name).resolve() in _inputs.get()]:
        raise InputError(f"{read[0]} is an input, and a result would replace it. Choose another folder.")


@contextmanager
def result_folder(folder: Path, overwrite: bool, summary: dict[str, Any]) -> Iterator[Path]:
    """Yields a place to write in. On success its files and the summary replace an earlier run's, and only those."""
    check_free(folder, overwrite)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as scratch:
            staging = Path(scratch).resolve()
            yield staging
            names = sorted(path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file())
            (staging / SUMMARY).write_text(json.dumps({**summary, "files": names}, indent=1), encoding="utf-8")
            check_free(folder, overwrite, tuple(names))
            for stale in earlier_files(folder):
                if stale.resolve() not in _inputs.get():
                    stale.unlink()
            for name in [*names, SUMMARY]:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(folder / name)
    except BaseException as error:
        if created:
            shutil.rmtree(created[-1], ignore_errors=True)
        if isinstance(error, OSError) and error.errno in CANNOT_WRITE:
            raise WriteFailed("the results") from error
        raise


def earlier_files(folder: Path) -> list[Path]:
    try:
        paths = [folder / name for name in json.loads((folder / SUMMARY).read_bytes())["files"]]
    except (OSError, ValueError, KeyError, TypeError):  # no summary of ours
        return []
    return [path for path in paths if path.is_file() and path.resolve().is_relative_to(folder.resolve())]
