"""How fast CBCTSorting is, beside RTK on the same cores."""

import os
import subprocess
import sys

import cv2
import numpy as np

from CBCTSortingLib.formats.reading import read_scan
from CBCTSortingLib.methods import phantom, pipeline
from CBCTSortingLib.methods.geometry import Detector, Geometry, Orbit
from CBCTSortingLib.methods.grid import field_of_view
from CBCTSortingLib.methods.projector import Projector
from CBCTSortingLib.options import CBCTOptions
from harness import CACHE, PHANTOM, Row, command_line, timed
from OrganMotionLib.methods.geometry import Grid
from OrganMotionLib.methods.parallel import map_threads, serial_blas

TYPED = {"source_distance": 1000, "detector_distance": 1500, "first_angle": 90, "arc": -360, "panel_offset": 120}
FLAGS = [word for name, value in TYPED.items() for word in (f"--{name.replace('_', '-')}", value)]
AVX2 = {"OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-ICL,AVX512F", "OPENBLAS_CORETYPE": "Haswell"}


def phantom_stack(count, width, counts):
    """An MHA file of the phantom, enlarged from 256 pixels across; made once, a projection at a time."""
    path, size = CACHE / f"cbct-phantom-{count}-{width}-{counts}.mha", (width, width * 3 // 4)
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        with (partial := path.with_suffix(".part")).open("wb") as file:
            file.write(
                f"ObjectType = Image\nNDims = 3\nBinaryData = True\nDimSize = {size[0]} {size[1]} {count}\n"
                f"ElementSpacing = {400 / width} {400 / width} 1\nElementType = MET_{'USHORT' if counts else 'FLOAT'}\n"
                "ElementDataFile = LOCAL\n".encode()
            )
            for frame in phantom.scan(count, 256).scan.frames:
                cv2.resize((60_000 * np.exp(-frame)).astype("<u2") if counts else frame, size).tofile(file)
        partial.rename(path)
    return path


def timed_fdk():
    scan, cube = read_scan(phantom_stack(660, 512, counts=False)), {"size": (256, 256, 256), "spacing": 1}
    options = CBCTOptions(gating=False, filter="ramp", pad_truncation=False, units="attenuation", **cube, **TYPED)
    return *timed(lambda: pipeline.run(scan, options), 1), scan, options


def measure_against_rtk():
    import rtk_peer

    path, (ours, outcome, scan, options) = phantom_stack(660, 512, counts=False), timed_fdk()
    geometry, grid = scan.geometry(options), outcome.volumes.grid
    volume, theirs = rtk_peer.fdk(scan.frames, geometry.detector, rtk_peer.geometry_of(geometry.orbit), grid)
    error = 100 * np.sqrt(np.mean((outcome.volumes.ungated - volume)[field_of_view(grid, geometry)] ** 2)) / 0.018
    measured = f"{ours:.1f} s, RTK {theirs:.1f} s: {theirs / ours:.1f}×; they differ by {error:.3f}% of water"
    yield Row("FDK, 660 projections of 512 × 384 into 256³", PHANTOM, measured, "≥ 15×", theirs >= 15 * ours)

    script = [sys.executable, "-c", "import bench_cbct_speed as bench; print(bench.timed_fdk()[0])"]
    held = float(subprocess.check_output(script, env=os.environ | AVX2 | {"PYTHONPATH": os.pathsep.join(sys.path)}))
    measured = f"{held:.1f} s: {theirs / held:.1f}×"
    yield Row("The same, with OpenCV and BLAS held to AVX2", PHANTOM, measured, "≥ 10×", theirs >= 10 * held)

    run = command_line("cbct", path, "--fps", 11, "--size", "256,256,256", "--spacing", 1, *FLAGS)
    measured = f"{run.seconds:.1f} s: {run.seconds / theirs:.2f} of RTK's one FDK"
    yield Row(
        "The whole default job on that grid, files to files", PHANTOM, measured, "≤ 0.5", run.seconds <= theirs / 2
    )


def measure_forward_projection():
    import rtk_peer

    grid = Grid.centred((100, 100, 50), 4)
    orbit = Orbit.of(np.arange(660) * 360 / 660, source_distance=1000, detector_distance=1500)
    volume, groups = phantom.volume(grid, 0), np.array_split(np.arange(660), 16)

    def project():
        projector = Projector(
            grid, np.ones(grid.shape[1:], bool), Geometry(orbit, Detector.centred(np.array([100, 50]), np.full(2, 6.0)))
        )
        with serial_blas():
            return np.concatenate(map_threads(lambda views: projector.project(volume[None], views)[0], groups))

    ours, images = timed(project)
    detector = Detector.centred(np.array(images.shape[1:]), np.full(2, 6.0))
    expected, theirs = rtk_peer.project(volume, grid, detector, rtk_peer.geometry_of(orbit))
    error = 100 * np.sqrt(np.mean((images.swapaxes(1, 2) - expected)[:, 8:-8] ** 2)) / expected.max()
    measured = f"{ours:.2f} s, RTK {theirs:.2f} s: {theirs / ours:.1f}×; they differ by {error:.2f}% of the largest"
    what = f"Forward projection of 100 × 100 × 50 into 660 of {images.shape[1]} × {images.shape[2]}, against Joseph's"
    yield Row(what, PHANTOM, measured, "≥ 10×", theirs >= 10 * ours)


def measure_largest_scan():
    quarter, whole = (
        command_line("cbct", phantom_stack(count, 1024, counts=True), "--fps", count / 60, *FLAGS)
        for count in (599, 2396)
    )
    ratio, what = whole.seconds / quarter.seconds, "2,396 projections of 1024 × 768"
    yield Row(f"{what}: time", PHANTOM, f"{whole.seconds:.1f} s, {ratio:.1f}× that of 599", "≤ 4×", ratio <= 4)
    yield Row(f"{what}: memory", PHANTOM, f"{whole.peak_bytes / 1e9:.2f} GB", "< 4 GB", whole.peak_bytes < 4e9)
