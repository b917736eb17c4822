"""Phantom, logic, and assertions on the scene. The desktop and pytest both run these."""

from functools import partial

import numpy as np

from OrganMotionLib.scene import host, sequences
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.volumes import matrix_from, voxels
from RespiratoryGatingLib import methods
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.options import SweepOptions
from RespiratoryGatingLib.scene.recordings import add_recording


def capsule_error(volume: Node) -> float:
    """The mean distance in mm from the brightest voxels of the liver's two ends to its surface at end-exhale."""
    values = voxels(volume)
    assert values is not None
    known = np.argwhere(values)
    points = np.c_[known[:, ::-1], np.ones(len(known))] @ matrix_from(volume.GetIJKToRASMatrix)[:3].T
    ends = np.abs(points[:, 1] - methods.phantom.LIVER_CENTRE[1]) < 10
    brightness = values[values != 0][ends]
    return float(
        np.abs(methods.phantom.distance_to_surface(points[ends][brightness > np.percentile(brightness, 98)])).mean()
    )


def check_breathing() -> None:
    phantom = methods.phantom.scan()
    results = RespiratoryGatingLogic().find_breathing(add_recording(phantom.recording, "Phantom cine"))
    correlation = np.corrcoef(results.signal["amplitude"], phantom.amplitude)[0, 1]
    assert correlation > 0.995, f"the signal follows the phantom at r = {correlation:.3f}"
    assert 13.5 < results.summary["breaths_per_minute"] < 16.5
    assert set(results.signal["bin"]) == set(range(10))
    assert results["chart"].GetNumberOfPlotSeriesNodes() == 2


def check_sweep() -> None:
    frames = add_recording(methods.phantom.sweep(1000).recording, "Phantom sweep")
    results = RespiratoryGatingLogic().build_sweep(frames, SweepOptions(bins=6, spacing=1))
    gated = sequences.items(results["volumes"])
    assert len(gated) == 6
    exhale, inhale, ungated = (capsule_error(node) for node in (gated[0], gated[3], results["volume"]))
    assert exhale < 1, f"the capsule lies {exhale:.2f} mm from the true surface"
    assert ungated > 2 * exhale
    assert inhale > 8


def check_live() -> None:
    phantom, volume = methods.phantom.scan(), host.add_node("vtkMRMLScalarVolumeNode", "Live image")
    session, sent = RespiratoryGatingLogic().watch(volume, inhale="as-detected"), []
    for number, frame in enumerate(phantom.recording.frames):
        session.clock = partial(float, number / 10)
        session.feed(frame[None], np.eye(4), 1000 + number / 10)
        sent.append(
            (session.gate_node.GetText() == "OPEN", matrix_from(session.signal_node.GetMatrixTransformToParent)[0, 3])
        )
    is_open, amplitude = np.array(sent).T
    assert not is_open[:80].any(), "the gate opened while learning"
    assert np.corrcoef(amplitude[160:], phantom.amplitude[160:])[0, 1] > 0.98
    assert np.mean(is_open[160:] == (phantom.amplitude[160:] < 0.3)) > 0.95
    session.stop()
    assert session.gate_node.GetText() == "CLOSED"


def check_echo() -> None:
    heart = methods.echo.phantom.scan()
    results = RespiratoryGatingLogic().merge_beats(add_recording(heart.recording, "Phantom echo"))
    error = (results.signal["phase"] - heart.phase + 0.5) % 1 - 0.5
    assert np.sqrt(np.mean(error**2)) < 0.015
    assert results["cycle"].GetNumberOfDataNodes() == len(heart.phase)
    assert 72 < results.summary["beats_per_minute"] < 76


CHECKS = (check_breathing, check_sweep, check_live, check_echo)
