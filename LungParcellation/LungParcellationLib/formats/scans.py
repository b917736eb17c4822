"""A subject's gates from one 4D file, a folder of volumes, or a folder of DICOM slices."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from LungParcellationLib.formats import dicom
from LungParcellationLib.methods.motion import MOST_GATES
from OrganMotionLib.errors import InputError
from OrganMotionLib.formats.images import open_image
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.paths import by_numbers

VOLUME_SUFFIXES = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd")
MOST_BYTES = 4 * 2**30


def read_gates(paths: Sequence[Path], progress: Progress = SILENT) -> list[Volume]:
    """From one file or folder, or from a file a gate."""
    if len(paths) == 1 and paths[0].is_dir():
        folder = paths[0]
        paths = sorted(filter(_is_volume, folder.iterdir()), key=by_numbers)
        if not paths:
            return dicom.read_gates(folder, check_size, progress)
    sizes = [_size(path) for path in paths]
    check_size(sum(gates for gates, _ in sizes), sum(size for _, size in sizes))
    if len(paths) > 1 and any(gates > 1 for gates, _ in sizes):
        raise InputError(
            "There are several files, and one is a 4D scan itself. Give each scan as a subject of its own."
        )
    gates = []
    for number, path in enumerate(paths):
        progress(number / len(paths))
        gates += _read(path)
    return gates


def check_size(gates: int, size: int) -> None:
    if gates > MOST_GATES or size > MOST_BYTES:
        raise InputError(f"The scan has over {MOST_GATES} gates or {MOST_BYTES >> 30} GB. Crop it, or use fewer gates.")


def _is_volume(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(VOLUME_SUFFIXES) and not name.startswith(".") and not name.endswith(".seg.nrrd")


def _size(path: Path) -> tuple[int, int]:
    """Gates and bytes, from the header."""
    with open_image(path) as image:
        size, channels = image.size, image.reader.GetNumberOfComponents()
        is_list = image.fields.get("NRRD_kinds[pixel]") == "list" or any("index values" in key for key in image.fields)
        if len(size) not in (3, 4) or (channels > 1 and not (is_list and len(size) == 3)):
            raise InputError("The file is not a grey 3D volume or a sequence of them. Choose a CT or MR scan.")
        if len(size) == 4 and "NRRD_kinds[0]" in image.fields and "NRRD_space" not in image.fields:
            raise InputError("The file's list of volumes has no index. Save it from Slicer as .seq.nrrd.")
        return channels * math.prod(size[3:]), math.prod(size) * image.pixel_bytes


def _read(path: Path) -> list[Volume]:
    with open_image(path) as image:
        pixels = image.pixels()
        if image.reader.GetNumberOfComponents() > 1:
            pixels = np.moveaxis(pixels, -1, 0)
        return [Volume(np.ascontiguousarray(gate), image.ijk_to_ras) for gate in pixels.reshape(-1, *pixels.shape[-3:])]
