"""How right CBCTSorting is. Only the cases marked so were used to develop it."""

import sys

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import binary_fill_holes

from CBCTSortingLib.formats.reading import read_scan
from CBCTSortingLib.methods import pipeline
from CBCTSortingLib.methods.fdk import fdk
from CBCTSortingLib.methods.filtering import RampFilter
from CBCTSortingLib.methods.grid import field_of_view, reconstruction_grid
from CBCTSortingLib.options import CBCTOptions
from harness import SEMI_SIMULATED, Row, case
from shared import SHARED, data

WATER, BASE, APEX = 0.018, 25, 85
SCANS = {"half-fan": (660, 11), "short": (360, 5.5)}  # projections, and how many a second
# By seed: the scan, the isocentre's height, and the trace.
CASES = {
    4: ("half-fan", BASE, 1),
    5: ("short", BASE, 6),
    6: ("half-fan", APEX, 3),
    7: ("short", APEX, 5),
    8: ("half-fan", APEX, 0),
    0: ("half-fan", BASE, 5),
    1: ("short", BASE, 0),
    2: ("half-fan", APEX, 4),
    3: ("short", APEX, 2),
}
DEVELOPED_ON = (0, 1, 2, 3, 4, 6)


def cbct_case(seed):
    """The folder, the scan, and its name."""
    kind, level, number = CASES[seed]
    trace = (sorted(data("traces").glob("2012*")) + sorted(data("traces").glob("LiverTraj*")))[number]
    arguments = "--scan", kind, "--level", level, "--trace", trace, "--projections", SCANS[kind][0], "--seed", seed
    folder = case("cbct.py", *arguments)
    name = f"{kind}, {'diaphragm' if level == BASE else 'apex'}, trace {trace.stem}" + " (developed on)" * (
        seed in DEVELOPED_ON
    )
    return folder, read_scan(folder / "projections.mha", folder / "geometry.xml"), name


def truth_on(grid, path):
    like = sitk.Image(grid.size, sitk.sitkFloat32)
    like.SetSpacing([grid.voxel_mm] * 3)
    like.SetDirection([-1, 0, 0, 0, -1, 0, 0, 0, 1])
    like.SetOrigin(grid.ijk_to_ras[:3, 3] * [-1, -1, 1])
    return sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage(path), like))


def rms(difference, where):
    """In per cent of water."""
    return 100 * np.sqrt(np.mean(difference[where] ** 2)) / WATER


def measure_signal():
    sys.path.append(str(SHARED / "cases"))
    from score import score

    for seed, (kind, level, _) in CASES.items():
        folder, scan, name = cbct_case(seed)
        outcome = pipeline.run(scan, CBCTOptions(fps=SCANS[kind][1], signal_only=True))
        r, shift = score(outcome.sorting.breathing.amplitude, folder / "truth.csv")
        least = 0.98 if level == BASE else 0.95
        measured, target = f"r = {r:.3f}, shift {shift:.2f} projections", f"≥ {least}, ≤ 0.5"
        yield Row(f"CBCT signal: {name}", SEMI_SIMULATED, measured, target, r >= least and shift <= 0.5)


def measure_fdk_against_rtk():
    import rtk_peer

    for seed in (4, 5):
        folder, scan, _ = cbct_case(seed)
        geometry = scan.geometry(CBCTOptions())
        grid = reconstruction_grid(geometry, 4)
        ours = fdk(scan.frames, RampFilter(geometry, hann=False, pad_truncation=False), grid)
        orbit = rtk_peer.rtk.read_geometry(str(folder / "geometry.xml"))
        error = rms(ours - rtk_peer.fdk(scan.frames, geometry.detector, orbit, grid)[0], field_of_view(grid, geometry))
        yield Row(f"FDK against RTK's: {CASES[seed][0]}", SEMI_SIMULATED, f"{error:.3f}% of water", "≤ 1%", error <= 1)


def measure_end_exhale():
    for seed in (seed for seed, (_, level, _) in CASES.items() if level == BASE):
        folder, scan, name = cbct_case(seed)
        for method in ("motion-compensated", "mckinnon-bates", "fdk")[: 3 if seed == 4 else 1]:
            options = CBCTOptions(fps=SCANS[CASES[seed][0]][1], method=method, units="attenuation")
            volumes = pipeline.run(scan, options).volumes
            exhale, inhale = (truth_on(volumes.grid, folder / f"{state}.nrrd") for state in ("exhale", "inhale"))
            seen = field_of_view(volumes.grid, scan.geometry(options))
            body = seen & np.array([binary_fill_holes(plane) for plane in exhale > WATER / 2])
            (moving, blurred), (whole, still) = (
                [rms(volume - exhale, where) for volume in (volumes.gated[0], volumes.ungated)]
                for where in (seen & (np.abs(exhale - inhale) > WATER / 2), body)
            )
            measured = (
                f"moving {moving / blurred:.2f}× ({moving:.1f}% of water), body {whole / still:.2f}× ({whole:.1f}%)"
            )
            verdict = ("≤ 0.5×, ≤ 1×", moving <= blurred / 2 and whole <= still)
            what = f"End-exhale error against all projections', {method}: {name}"
            yield Row(what, SEMI_SIMULATED, measured, *verdict if method == CBCTOptions().method else ())
