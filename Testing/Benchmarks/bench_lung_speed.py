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
    """On the deeper breath of each subject."""
    for subject, paths in zip(("18", "19"), liver_pairs()[1::2], strict=True):
        images, (start, end) = [sitk.ReadImage(path, sitk.sitkFloat32) for path in paths], map(landmarks_of, paths)
        runs = {
            "ours": ours(paths),
            "SimpleITK demons": lung_peers.demons(*images),
            "elastix Par0011": lung_peers.elastix(*images),
        }
        for name, run in runs.items():
            seconds, carry = timed(run, 1)
            error = np.linalg.norm(carry(start) - end, axis=1).mean()
            if name == "ours":
                own, own_error = seconds, error
                continue
            measured = (
                f"{seconds / own:.1f}x: {own:.2f} s at {own_error:.2f} mm, against {seconds:.1f} s at {error:.2f} mm"
            )
            met = seconds >= 5 * own and own_error < error
            yield Row(f"Liver MR {subject}, against {name}", REAL, measured, "≥ 5x, with a smaller error", met)
