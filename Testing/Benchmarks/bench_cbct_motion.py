"""Whether the motion that CBCTSorting shows is the motion that happened, on raw counts of a moving thorax."""

import sys
from dataclasses import replace
from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from CBCTSortingLib.formats.reading import read_air, read_scan
from CBCTSortingLib.methods import pipeline
from CBCTSortingLib.methods.calibration import calibrate
from CBCTSortingLib.methods.grid import crossed_grid
from CBCTSortingLib.methods.source import Projections
from CBCTSortingLib.options import CBCTOptions
from harness import CACHE, SEMI_SIMULATED, Row, case, timed
from OrganMotionLib.job import SILENT
from OrganMotionLib.methods.geometry import Grid
from shared import SHARED, data

sys.path.append(str(SHARED / "cases"))

WATER, SHORT = 0.018, ("--scan", "short", "--projections", 360)
USUAL_CT, OTHER_CT = SHARED / "data/thorax-ct/thorax.nii.gz", CACHE / "popi-exhale.nrrd"
# The trace, and the other arguments of clinical_cbct.py.
CASES = {
    "short, another CT (set aside)": ("LiverTraj_LargeSI", *SHORT, "--seed", 8, "--ct", OTHER_CT),
    "short, erratic breathing (set aside)": ("LiverTraj_Erratic", *SHORT, "--seed", 9),
    "short, a breath held for 8 s (set aside)": ("201205101519", *SHORT, "--seed", 6, "--hold", 8),
    "half-fan, measured 4D CT (set aside)": ("201205101522", "--popi", "--seed", 7),
    "half-fan, another CT, erratic breathing (developed on)": ("LiverTraj_Erratic", "--seed", 5, "--ct", OTHER_CT),
    "half-fan, a breath held for 12 s (developed on)": ("201205101541", "--seed", 2, "--hold", 12),
    "half-fan (developed on)": ("LiverTraj_LargeSI",),
    "half-fan, measured 4D CT (developed on)": ("LiverTraj_LargeSI", "--popi"),
    "short (developed on)": ("201205101522", *SHORT, "--seed", 1),
}
BLOCK_MM = 30


def write_other_ct():
    """POPI's end-exhale gate, on voxels as fine as the usual CT's."""
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(sorted(data("popi-4dct/dicom").iterdir())[6]))
    gate, spacing = sitk.ReadImage(files, sitk.sitkFloat32), (2, 2, 3)
    size = [
        int((side - 1) * old / new) for side, old, new in zip(gate.GetSize(), gate.GetSpacing(), spacing, strict=True)
    ]
    CACHE.mkdir(exist_ok=True)
    finer = sitk.Resample(
        gate, size, sitk.Transform(), sitk.sitkBSpline, gate.GetOrigin(), spacing, gate.GetDirection()
    )
    sitk.WriteImage(finer, OTHER_CT)


def folder_of(name):
    trace, *others = CASES[name]
    if OTHER_CT in others and not OTHER_CT.exists():
        write_other_ct()
    return case("clinical_cbct.py", "--trace", next(data("traces").glob(f"{trace}*")), *others)


def load(name):
    """The scan with its air scan, the true amplitude, and the targets' true paths and radii."""
    from score_targets import read_paths

    folder = folder_of(name)
    times, amplitude = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1).T
    scan = replace(
        read_scan(folder / "projections.mha", folder / "geometry.xml"), times=times, air=read_air(folder / "air.mha")[0]
    )
    radii = dict(np.genfromtxt(folder / "trajectory.csv", delimiter=",", skip_header=1, usecols=(1, 5), dtype=str))
    return (
        scan,
        amplitude,
        {target: (path, float(radii[target])) for target, path in read_paths(folder / "trajectory.csv").items()},
    )


def as_image(values, grid):
    image = sitk.GetImageFromArray(np.ascontiguousarray(values, np.float32))
    image.SetSpacing([grid.voxel_mm] * 3)
    image.SetDirection([-1, 0, 0, 0, -1, 0, 0, 0, 1])
    image.SetOrigin(grid.ijk_to_ras[:3, 3] * [-1, -1, 1])
    return image


def travels(volumes, grid, bins, targets):
    """By target, in mm along the body: its travel in the volumes, the true one, and the RMS error over the bins."""
    from score_targets import height_of_ball

    images, found = [as_image(volume, grid) for volume in volumes], {}
    for target, (path, radius) in targets.items():
        true = np.array([path[bins == number].mean(0) for number in range(len(images))])
        heights = [
            height_of_ball(image, np.r_[at[:2], true[:, 2].mean()], radius)
            for image, at in zip(images, true, strict=True)
        ]
        found[target] = np.ptp(heights), np.ptp(true[:, 2]), np.std(heights - true[:, 2])
    return found


def body_error(volume, grid, name):
    """RMS in HU against the true end-exhale, where score_targets.py takes it; and that region."""
    true = sitk.GetArrayFromImage(
        sitk.Resample(sitk.ReadImage(folder_of(name) / "exhale.nrrd"), as_image(volume, grid))
    )
    right, front, height = np.moveaxis(grid.points(), -1, 0)
    body = np.array([ndimage.binary_fill_holes(plane) for plane in true > WATER / 2])
    body &= (np.abs(height) < 70) & (np.hypot(right, front) < 125)
    return 1000 * np.sqrt(np.mean((volume - true)[body] ** 2)) / WATER, body


@cache
def still_bone(ct):
    from clinical_cbct import Patient

    patient = Patient(ct)
    moves = np.abs(patient.fields[0][:2]).sum(0) > 0.3
    return ndimage.binary_dilation(patient.mu > 1.2 * WATER) & ~ndimage.binary_dilation(moves)


def bone_travel(volumes, body, name):
    """The mm along the body between end-exhale and end-inhale, of each block of bone that truly has none."""
    bone = sitk.GetImageFromArray(still_bone(OTHER_CT if OTHER_CT in CASES[name] else USUAL_CT).astype(np.float32))
    bone.CopyInformation(sitk.ReadImage(folder_of(name) / "exhale.nrrd"))
    voxels = np.argwhere(
        body & (sitk.GetArrayFromImage(sitk.Resample(bone, as_image(volumes.ungated, volumes.grid))) > 0.5)
    )
    exhale, inhale = (ndimage.gaussian_filter(volumes.gated[number], 0.7) for number in (0, 5))
    slopes = np.stack(np.gradient((exhale + inhale) / 2, volumes.grid.voxel_mm), -1)[*voxels.T]
    change = (exhale - inhale)[*voxels.T]
    _, block, sizes = np.unique(
        voxels * volumes.grid.voxel_mm // BLOCK_MM, axis=0, return_inverse=True, return_counts=True
    )
    return np.abs([np.linalg.lstsq(slopes[block == n], change[block == n])[0][0] for n in np.flatnonzero(sizes > 120)])


def rows_of(name):
    scan, amplitude, targets = load(name)
    clicks = {target: path.mean(0) + np.random.default_rng(0).normal(0, 1, 3) for target, (path, _) in targets.items()}
    outcome = pipeline.run(scan, CBCTOptions(units="attenuation"), targets=clicks)
    breathing, volumes, is_measured = outcome.sorting.breathing, outcome.volumes, "--popi" in CASES[name]

    found = travels(volumes.gated, volumes.grid, breathing.bin, targets)
    measured = ", ".join(f"{target} {ours:.1f} of {true:.1f}" for target, (ours, true, _) in found.items())
    worst = max(error for *_, error in found.values())
    met = worst <= 1 and all(abs(ours - true) <= max(0.1 * true, 1.5) for ours, true, _ in found.values())
    yield Row(f"Travel in mm: {name}", SEMI_SIMULATED, f"{measured}; RMS ≤ {worst:.2f}", "within 10% or 1.5; ≤ 1", met)

    worst = np.max(
        [np.sqrt(np.var(path.positions - targets[path.target][0], 0).sum()) for path in outcome.trajectories]
    )
    yield Row(f"Worst trajectory, 3D RMS: {name}", SEMI_SIMULATED, f"{worst:.2f} mm", "≤ 1.5 mm", bool(worst <= 1.5))

    checks = [outcome.figures.verification[each] for each in ("sideways_shift", "opposed_mismatch")]
    measured = "; ".join(f"{check.value:.1f} mm" for check in checks)
    met = all(check.passed for check in checks)
    yield Row(f"Shift and mismatch of a still patient: {name}", SEMI_SIMULATED, measured, "≤ 2.5; ≤ 7", met)

    r, least, rejected = (
        np.corrcoef(breathing.amplitude, amplitude)[0, 1],
        0.96 if is_measured else 0.98,
        np.sum(breathing.bin < 0),
    )
    yield Row(
        f"Signal: {name}", SEMI_SIMULATED, f"r = {r:.3f}, {rejected} projections rejected", f"≥ {least}", r >= least
    )

    error, body = body_error(volumes.gated[0], volumes.grid, name)
    yield Row(f"End-exhale error with the air scan: {name}", SEMI_SIMULATED, f"{error:.0f} HU", "≤ 100", error <= 100)
    if not is_measured:
        median, most, worst = np.percentile(bone_travel(volumes, body, name), [50, 90, 100])
        measured = f"median {median:.1f}, nine in ten {most:.1f}, worst {worst:.1f} mm"
        yield Row(
            f"Ribs and spine, in {BLOCK_MM} mm blocks: {name}", SEMI_SIMULATED, measured, "≤ 1.5 mm", worst <= 1.5
        )


def row_without_air(name):
    volumes = pipeline.run(replace(load(name)[0], air=None), CBCTOptions(units="attenuation")).volumes
    error = body_error(volumes.gated[0], volumes.grid, name)[0]
    return Row(
        f"End-exhale error without the air scan: {name}", SEMI_SIMULATED, f"{error:.0f} HU", "≤ 150", error <= 150
    )


def measure_clinical_scans():
    for name in CASES:
        yield from rows_of(name)
        if "set aside" in name:
            yield row_without_air(name)


def measure_slow_scan():
    scan, amplitude, _ = load(name := "half-fan, measured 4D CT (developed on)")
    scan = replace(scan, frames=scan.frames[::5], orbit=scan.orbit[::5], times=scan.times[::5])
    r = np.corrcoef(pipeline.run(scan, CBCTOptions(signal_only=True)).sorting.breathing.amplitude, amplitude[::5])[0, 1]
    yield Row(f"Signal at 2.2 projections a second: {name}", SEMI_SIMULATED, f"r = {r:.3f}", "≥ 0.96", r >= 0.96)


def measure_against_rooster(spacing=8):
    """RTK gets our line integrals and our phases."""
    import rtk_peer

    scan, _, targets = load(name := "half-fan (developed on)")
    options = CBCTOptions(units="attenuation", spacing=spacing)
    targets = {target: each for target, each in targets.items() if 2 * each[1] > 1.5 * spacing}
    seconds, outcome = timed(lambda: pipeline.run(scan, options), 1)
    source, breathing = calibrate(Projections.of(scan, options), True, SILENT)[0], outcome.sorting.breathing
    frames, ramp = source.for_voxels(1.4 * spacing)
    grid = Grid.centred(np.add(crossed_grid(ramp.geometry, spacing).size, [0, 0, 6]), spacing)
    volumes, theirs = rtk_peer.rooster(frames[:], ramp.geometry.detector, scan.orbit, grid, breathing.phase, 10)
    errors = [
        (
            max(abs(ours - true) for ours, true, _ in travels(each, on, breathing.bin, targets).values()),
            body_error(each[0], on, name)[0],
        )
        for each, on in ((outcome.volumes.gated, outcome.volumes.grid), (volumes, grid))
    ]
    measured = "travel off by {:.1f} mm, {:.0f} HU; RTK {:.1f} mm, {:.0f} HU".format(*errors[0], *errors[1])
    measured += f"; {seconds:.0f} s, RTK {theirs:.0f} s: {theirs / seconds:.0f}×"
    met = np.less(*errors).all() and theirs >= 20 * seconds
    yield Row(
        f"Against RTK's 4D ROOSTER at {spacing} mm: {name}", SEMI_SIMULATED, measured, "lower errors, ≥ 20×", bool(met)
    )
