"""Separate clips of one sweep, between which the organ comes to rest at another level."""

import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from OrganMotionLib.methods.parallel import chunks
from RespiratoryGatingLib import describe
from RespiratoryGatingLib.methods import phantom
from RespiratoryGatingLib.methods.pipeline import build_sweep
from RespiratoryGatingLib.methods.recording import Link, Recording
from RespiratoryGatingLib.options import SweepOptions

BREATH_MM = np.linalg.norm(phantom.INHALE)
STATIONS = np.repeat(np.arange(6)[:, None] * 2.0 - 5, 80, 1)
OVERLAPPING = np.linspace([-8, -1], [1, 8], 120).T


def swept(tilts, levels, **options):
    """tilts: (clips, frames). Gives the outcome, and by how many mm the clips' levels are off among themselves."""
    times = np.arange(tilts.shape[1]) / 10
    rng = np.random.default_rng(1)
    truth = np.array([phantom.breathing_trace(times, rng) + level for level in levels])
    whole = phantom.scan(truth.size, tilts.ravel(), width=160, amplitude=truth.ravel()).recording
    clips = [
        Recording(
            whole.frames[part], times, [whole.links[0], Link("ImageToReference", whole.links[1].matrices[part], times)]
        )
        for part in chunks(truth.size, len(times))
    ]
    outcome = build_sweep(clips, SweepOptions(spacing=2, bins=4, inhale_towards="right", **options))
    amplitude = outcome.gating.breathing.amplitude.reshape(truth.shape)
    scale = np.sqrt(truth.var(1).sum() / amplitude.var(1).sum())
    return outcome, BREATH_MM * np.ptp(np.mean(scale * amplitude - truth, 1))


@pytest.mark.parametrize("levels", [np.zeros(6), np.repeat([0, 0.4], 3), np.linspace(0, 0.45, 6)])
def test_a_step_or_a_sag_between_stations_is_measured_and_none_is_made_up(levels):
    outcome, error_mm = swept(STATIONS, levels)
    assert error_mm < 1
    assert outcome.volumes.method == "compensated" or not levels.any()
    assert any("may go unseen" in caution for caution in describe.cautions(outcome.figures))


def test_the_first_bin_shows_the_organ_at_one_level_throughout():
    values = swept(STATIONS, [0, 0, 0, 0, 0.4, 0.4])[0].volumes.gated[0].values
    still = phantom.scan(6, STATIONS[:, 0], width=160, amplitude=np.zeros(6)).recording
    truth = build_sweep([still], SweepOptions(spacing=2, gating=False)).volumes.ungated.values
    inside = binary_erosion((values > 0) & (truth > 0))
    assert np.corrcoef(values[inside], truth[inside])[0, 1] > 0.95


def test_overlapping_clips_are_joined_and_need_no_caution():
    outcome, error_mm = swept(OVERLAPPING, [0, 0.2])
    assert error_mm < 0.5 and not describe.cautions(outcome.figures)


def test_clips_with_nothing_in_common_say_so():
    outcome = swept(np.repeat([[-18.0], [18.0]], 100, 1), [0, 0])[0]
    assert any("cannot tell whether" in caution for caution in describe.cautions(outcome.figures))
