"""Registration beside its peers. Every method gets the same voxels in memory, all the cores, and one timed run."""

import numpy as np
import SimpleITK as sitk

import lung_peers
from harness import REAL, Row, timed
from lung_cases import LPS, landmarks_of, liver_pairs
from LungParcellationLib.formats.scans import read_gates
from OrganMotionLib.methods.registration import register
from OrganMotionLib.methods.registration.rigid import fit_rigid


def ours(paths):
    """The rigid start and one field, as the peers give one. `register` also finds the way back, on a second core."""
    fixed, moving = (read_gates([path])[0] for path in paths)

    def run():
        field = register(fixed, moving, start=fit_rigid(fixed, moving))
        return lambda points: points + field.at(points * LPS) * LPS

    return run


def measure_against_peers():
    pairs = liver_pairs()
    for subject, own_pairs in (("18", pairs[:2]), ("19", pairs[2:])):
        seconds, errors = {}, {}
        for paths in own_pairs:
            images, (start, end) = [sitk.ReadImage(path, sitk.sitkFloat32) for path in paths], map(landmarks_of, paths)
            runs = {"ours": ours(paths), "demons": lung_peers.demons(*images), "elastix": lung_peers.elastix(*images)}
            for name, run in runs.items():
                taken, carry = timed(run, 1)
                seconds.setdefault(name, []).append(taken)
                errors.setdefault(name, []).extend(np.linalg.norm(carry(start) - end, axis=1))
        own, error = np.mean(seconds["ours"]), np.mean(errors["ours"])
        for name, words in (("demons", "SimpleITK demons"), ("elastix", "elastix Par0011")):
            peer, theirs = np.mean(seconds[name]), np.mean(errors[name])
            measured = f"{peer / own:.1f}x: {own:.2f} s at {error:.2f} mm, against {peer:.1f} s at {theirs:.2f} mm"
            met = peer >= 5 * own and error < theirs
            yield Row(f"Liver MR {subject}, against {words}", REAL, measured, "≥ 5x, with a smaller error", met)
