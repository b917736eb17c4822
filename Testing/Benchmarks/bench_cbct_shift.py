"""Which shifts on the couch stop CBCTSorting from giving a trajectory. No case here chose a setting."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

import chests
from bench_cbct_motion import load
from CBCTSortingLib.methods import phantom, pipeline
from CBCTSortingLib.options import CBCTOptions
from harness import PHANTOM, SEMI_SIMULATED, Row
from OrganMotionLib.errors import InputError

ORBITS = {"half-fan": (-360, 120), "full-fan": (360, 0), "short": (205, 0)}  # the arc, and the panel's offset
ALONG, OBLIQUE, ACROSS = 0, 45, 90  # degrees off the beam
# The share of the scan before the shift, or None for a steady drift; mm; and its direction.
SHIFTS = {
    "5 mm along the beam, in mid-scan": [(0.25, 5, ALONG), (0.5, -5, ALONG), (0.7, 5, ALONG)],
    "5 mm across the beam or obliquely": [(0.1, 5, ACROSS), (0.4, 5, OBLIQUE), (0.6, -5, ACROSS)],
    "10 and 20 mm along the beam": [(0.35, 10, ALONG), (0.6, 20, ALONG)],
    "5 and 10 mm along the beam, a tenth from an end": [(0.1, 5, ALONG), (0.9, 10, ALONG)],
    "a steady drift of 6 mm": [(None, 6, ALONG), (None, 6, ACROSS)],
}


def rebinned(scan, shifts):
    """Counts of a patient moved by shifts, (views, 3) in RAS mm: each ray is read from the view that held its line."""
    matrices, air = scan.geometry(CBCTOptions()).matrices, np.asarray(scan.air, np.float32)
    counts = np.array(scan.frames[:])
    integrals = -np.log(np.maximum(counts, 1) / air)
    sources = -np.linalg.solve(matrices[:, :, :3], matrices[:, :, 3:])[..., 0]
    in_plane = sources[:, 0] + 1j * sources[:, 1]
    step = np.angle(in_plane[1] / in_plane[0])
    rows, columns = np.indices(air.shape)
    lit = np.flatnonzero(air.max(1) > air.max() / 2)  # between the blades
    for view in np.flatnonzero(shifts.any(1)):
        rays = np.stack([columns, rows, np.ones(air.shape)], -1) @ np.linalg.inv(matrices[view, :, :3]).T
        rays /= np.linalg.norm(rays[..., :2], axis=-1, keepdims=True)
        source = sources[view] - shifts[view]
        closest = source - (rays[..., :2] @ source[:2])[..., None] * rays  # to the axis
        place, direction = (each[..., 0] + 1j * each[..., 1] for each in (closest, rays))
        on_orbit = place - np.sqrt(abs(in_plane[view]) ** 2 - abs(place) ** 2) * direction
        turn = np.angle(on_orbit / in_plane[view])
        place *= np.exp(-1j * turn)
        column, row, depth = np.tensordot(matrices[view], [place.real, place.imag, closest[..., 2], 1 + 0 * turn], 1)
        at = [view + turn / step, np.clip(row / depth, lit[0], lit[-1]), column / depth]
        moved = air * np.exp(-ndimage.map_coordinates(integrals, at, order=1, mode="nearest"))
        counts[view, lit] = np.minimum(moved, 65535)[lit]
    return replace(scan, frames=counts)


def rows_of(name, data, geometry, moved, target):
    for kind, cases in SHIFTS.items():
        found, missed = [], 0
        for case in cases:
            shifts = chests.couch_shifts(geometry, *case)
            try:
                outcome = pipeline.run(moved(shifts), CBCTOptions(spacing=10, bins=4), targets={"1": target})
            except InputError:
                found.append("job refused")
                continue
            found.append(f"{outcome.figures.verification['sideways_shift'].value:.1f}")
            if outcome.trajectories[0].found.any():
                missed += 1
                found[-1] += f" (missed: {np.sqrt(np.var(shifts, 0).sum()):.1f} mm RMS)"
        yield Row(f"{kind}: {name}", data, ", ".join(found), "no trajectory", not missed)


def measure_shifted_phantoms():
    for seed, (name, (arc, offset)) in enumerate(ORBITS.items(), 20):
        made = phantom.scan(240, 96, arc=arc, offset=offset, seed=seed)
        yield from rows_of(
            name, PHANTOM, made.geometry, lambda shifts, made=made: chests.moved_on_couch(made, shifts), phantom.TUMOUR
        )


def measure_shifted_patients():
    for name in ("half-fan, measured 4D CT (set aside)", "short, a breath held for 8 s (set aside)"):
        scan, _, targets = load(name)
        geometry, target = scan.geometry(CBCTOptions()), targets["lower"][0].mean(0)
        yield from rows_of(name, SEMI_SIMULATED, geometry, lambda shifts, scan=scan: rebinned(scan, shifts), target)


def measure_unseen_shifts():
    """What a shift that no projection shows does to the breathing motion, which is what a trajectory gives."""
    scan, _, targets = load("short, a breath held for 8 s (set aside)")
    geometry, true = scan.geometry(CBCTOptions()), targets["lower"][0]
    for kind, case in {"no shift": (None, 0), "a drift of 6 mm": (None, 6), "5 mm at 0.05": (0.05, 5)}.items():
        moved = rebinned(scan, chests.couch_shifts(geometry, *case, ALONG))
        path = pipeline.run(moved, CBCTOptions(spacing=10, bins=4), targets={"1": true.mean(0)}).trajectories[0]
        rms = np.sqrt(np.var((path.positions - true)[path.found], 0).sum())
        yield Row(f"Breathing motion in a short scan, {kind}", SEMI_SIMULATED, f"{rms:.1f} mm RMS", "≤ 1 mm", rms <= 1)
