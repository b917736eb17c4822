"""Which reader a file or folder needs."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from CBCTSortingLib import formats
from CBCTSortingLib.formats import elekta, itk, rtk, varian
from CBCTSortingLib.methods.geometry import Orbit
from CBCTSortingLib.methods.scan import Scan
from OrganMotionLib.errors import InputError, blaming
from OrganMotionLib.formats.dicom.finding import is_dicom
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.paths import by_numbers

READERS = {
    ".his": elekta.read,
    ".xim": varian.read,
    ".dcm": lambda paths, progress: formats.dicom.read(paths, progress),  # pydicom loads only then
    **dict.fromkeys(itk.SUFFIXES, itk.read),
}


class Listing(NamedTuple):
    """What a geometry file says."""

    orbit: Orbit
    times: np.ndarray | None
    is_rtk: bool


def read_scan(path: Path, geometry: Path | None = None, progress: Progress = SILENT) -> Scan:
    """`geometry` replaces whatever the scan's own files say about the orbit."""
    given = read_geometry(geometry) if geometry else None
    kind, paths = _projection_files(path)
    if len(paths) == 1 and kind in (".his", ".xim"):
        raise InputError(_("This is one projection of a scan. Open the folder that holds them all."))
    if kind == ".his":
        geometry = geometry or _geometry_in(paths[0].parent)
        paths = elekta.used_files(rtk.read_xml(geometry), paths) if geometry else paths
        if not paths:
            raise InputError(_("No frame of this scan was exposed. Choose another scan."))
    scan = READERS[kind](paths, progress)
    scan.check()
    if kind == ".xim" and (calibration := varian.air_files(paths[0].parent)):
        with blaming(_("The air scan in Calibrations")):
            air, exposure = _mean_frame(varian.read(calibration, SILENT))
        if tuple(side // scan.binning for side in air.shape) == scan.frames[0].shape:  # or it is another mode's
            scan = replace(scan, air=air, air_exposure=exposure)
    if given is None and scan.orbit is None and path.is_dir() and (found := _geometry_in(paths[0].parent)):
        given = read_geometry(found)
    if given is None:
        return scan
    scan = scan.with_rtk_orbit(given.orbit) if given.is_rtk else replace(scan, orbit=given.orbit)
    return scan if given.times is None else replace(scan, times=given.times)


def read_air(path: Path) -> tuple[np.ndarray, float | None]:
    """I0, (rows, columns): the mean of an air scan's frames; and the monitor chamber's reading, if there is one."""
    with blaming(_("The air scan")):
        calibration = varian.air_files(path) if path.is_dir() else []
        kind, paths = (".xim", calibration) if calibration else _projection_files(path)
        return _mean_frame(READERS[kind](paths, SILENT))


def _mean_frame(scan: Scan) -> tuple[np.ndarray, float | None]:
    return np.asarray(scan.frames).mean(0, np.float32), None if scan.exposures is None else float(scan.exposures.mean())


def read_geometry(path: Path) -> Listing:
    root = rtk.read_xml(path)
    if root.tag == rtk.ROOT:
        return Listing(rtk.to_orbit(root), None, is_rtk=True)
    if root.tag == elekta.ROOT:
        return Listing(*elekta.to_orbit(root), is_rtk=False)
    raise InputError(_("The geometry file is neither RTK's nor Elekta's. Varian's Scan.xml is found with its scan."))


def _geometry_in(folder: Path) -> Path | None:
    def is_geometry(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(1024).lower()
        return any(f"<{root}".encode() in start for root in (rtk.ROOT, elekta.ROOT))

    found = [path for path in _files(folder) if path.suffix.lower() == ".xml" and is_geometry(path)]
    if len(found) > 1:
        raise InputError(_("The folder holds several geometry files. Choose one as the geometry."))
    return next(iter(found), None)


def _files(folder: Path) -> list[Path]:
    """In the order of the numbers in their names, without hidden ones."""
    paths = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    return sorted(paths, key=by_numbers)


def _kind(path: Path) -> str:
    if path.suffix.lower() in READERS:
        return path.suffix.lower()
    return ".dcm" if is_dicom(path) else ""


def _projection_files(path: Path) -> tuple[str, list[Path]]:
    """In a folder, the most numerous kind of image."""
    if path.is_dir() and len(acquisitions := sorted(path.glob("[Aa]cquisitions/*/"))) > 1:
        raise InputError(_("The scan has several acquisitions. Open the folder of one."))
    kinds = defaultdict(list)
    for file in _files(next(iter(acquisitions), path)) if path.is_dir() else [path]:
        if kind := _kind(file):
            kinds[kind].append(file)
    if not kinds:
        raise InputError(_("There are no projections here. Choose MHA, NRRD, TIFF, DICOM, HIS or XIM files."))
    kind = max(kinds, key=lambda kind: len(kinds[kind]))
    if len(kinds[kind]) == 1 and len(kinds) > 1:
        raise InputError(_("The folder holds images of several kinds. Open the file of the projections."))
    return kind, kinds[kind]
