"""Phantom, logic, and assertions on the scene. The desktop and pytest both run these."""

import numpy as np

from CBCTSortingLib import methods
from CBCTSortingLib.logic import CBCTSortingLogic
from CBCTSortingLib.options import CBCTOptions
from CBCTSortingLib.scene.scans import add_scan
from OrganMotionLib.methods.geometry import Grid
from OrganMotionLib.scene import sequences
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.markups import add_markups
from OrganMotionLib.scene.targets import read_trajectories
from OrganMotionLib.scene.volumes import matrix_from, voxels


def moving_error(volume: Node, amplitude: float) -> float:
    """A volume of HU's RMS error against the phantom, in units of water, where its exhale and inhale differ."""
    values, phantom = voxels(volume), methods.phantom
    assert values is not None
    values = (values / 1000 + 1) * phantom.WATER
    grid = Grid(values.shape, matrix_from(volume.GetIJKToRASMatrix))
    moving = (np.abs(phantom.volume(grid, 0) - phantom.volume(grid, 1)) > phantom.WATER / 2) & (values != 0)
    return float(np.sqrt(np.mean((values - phantom.volume(grid, amplitude))[moving] ** 2)) / phantom.WATER)


def check_4d_cbct() -> None:
    phantom = methods.phantom.scan()
    path = methods.phantom.tumour_path(phantom.amplitude)
    scan, tumour = add_scan(phantom.scan, "Phantom projections"), add_markups("Fiducial", path.mean(0)[None], "Tumour")
    results = CBCTSortingLogic().reconstruct(scan, CBCTOptions(spacing=3), targets=tumour)
    error = np.sqrt(np.mean(np.sum((read_trajectories(results)[0].positions - path) ** 2, 1)))
    assert error < 1.5, f"the tumour is followed to within {error:.1f} mm"
    correlation = np.corrcoef(results.signal["amplitude"], phantom.amplitude)[0, 1]
    assert correlation > 0.98, f"the signal follows the phantom at r = {correlation:.3f}"
    assert 13.5 < results.summary["breaths_per_minute"] < 16.5
    gated = sequences.items(results["volumes"])
    assert len(gated) == 10
    for number, amplitude in ((0, 0), (5, 1)):
        sharp, blurred = moving_error(gated[number], amplitude), moving_error(results["volume"], amplitude)
        assert sharp < 0.7 * blurred, f"bin {number} errs by {sharp:.2f} of water, all projections by {blurred:.2f}"


CHECKS = (check_4d_cbct,)
