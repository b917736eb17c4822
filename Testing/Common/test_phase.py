import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from OrganMotionLib.errors import InputError
from OrganMotionLib.methods.breaths import find_turns, inhale_evidence
from OrganMotionLib.methods.phase import analyse
from OrganMotionLib.methods.timeline import Timeline
from OrganMotionLib.options import BinningOptions

TIMES = np.arange(0, 60, 0.05)


def breaths(times, period=4.0, start=1.0):
    return np.sin(np.pi * (times - start) / period) ** 4


def analysed(signal, times=TIMES, **options):
    return analyse(signal, Timeline.of(times), BinningOptions(**options))


def cyclic(difference):
    return np.abs((difference + 0.5) % 1 - 0.5)


@pytest.mark.parametrize("seed", range(8))
def test_closed_form_at_any_rate_scale_and_start(seed):
    rng = np.random.default_rng(seed)
    period, start = rng.uniform(1.5, 8), rng.uniform(0, 8)
    times = 1e6 + np.cumsum(rng.uniform(0.03, 0.05, 1500))
    found = analysed(rng.normal(0, 100) + rng.uniform(0.01, 50) * breaths(times, period, start), times)
    assert found.breaths_per_minute == pytest.approx(60 / period, rel=0.01)
    np.testing.assert_allclose(found.amplitude, breaths(times, period, start), atol=0.02)
    assert cyclic(found.phase - (times - start) / period).max() < 0.04
    assert found.phase.min() >= 0 and found.phase.max() < 1
    assert cyclic(found.bin / 10 - found.phase).max() <= 0.0501


def test_phase_zero_at_end_inhale():
    found = analysed(breaths(TIMES), phase_zero="end-inhale")
    assert cyclic(found.phase - (TIMES - 3) / 4).max() < 0.02
    assert found.amplitude[found.bin == 0].min() > 0.9


def test_amplitude_bins_are_centred_from_exhale_to_inhale():
    found = analysed(breaths(TIMES), sort_by="amplitude", bins=5)
    assert np.abs(found.bin / 4 - found.amplitude).max() <= 0.126


@pytest.mark.parametrize(
    ("change", "inside"),
    [
        (lambda s: s + 0.9 * np.exp(-(((TIMES - 27) / 0.12) ** 2)), 27),
        (lambda s: s * np.where((TIMES > 25) & (TIMES < 29), 2.2, 1), 27),
        (lambda s: s * ((TIMES < 25) | (TIMES > 37)), 31),
    ],
    ids=["cough", "sigh", "apnoea"],
)
def test_only_the_irregular_breath_is_rejected(change, inside):
    signal = change(breaths(TIMES))
    rejected = TIMES[analysed(signal).bin == -1]
    assert rejected.min() < inside < rejected.max()
    assert rejected.min() > 24.5 and rejected.max() < (37.5 if inside > 30 else 29.5)
    assert (analysed(signal, reject_irregular=False).bin >= 0).all()


def test_phase_never_runs_from_one_clip_into_the_next():
    times = np.arange(0, 11, 0.1)
    found = analyse(np.r_[breaths(times), breaths(times, start=2.7)], Timeline.of(times, times), BinningOptions())
    assert cyclic(found.phase - np.r_[times - 1, times - 2.7] / 4).max() < 0.03


@pytest.mark.parametrize("signal", [0 * TIMES, TIMES, breaths(TIMES, 0.4), breaths(TIMES, 25)])
def test_no_breathing_is_an_error(signal):
    with pytest.raises(InputError, match="No breathing found"):
        analysed(signal)


@pytest.mark.parametrize("sign", [1, -1])
def test_inhale_is_told_from_exhale(sign):
    signal, timeline = sign * breaths(TIMES), Timeline.of(TIMES)
    assert sign * inhale_evidence(signal, find_turns(signal, timeline), timeline) > 0.3


@pytest.mark.parametrize("seed", range(6))
def test_wide_smoothing_is_the_gaussian_filter(seed):
    rng = np.random.default_rng(seed)
    values, sigma = rng.normal(size=(rng.integers(2, 900), 3)).cumsum(0), rng.uniform(31, 300)
    smooth = Timeline.of(np.arange(len(values)) / 100).smooth(values, sigma / 100)
    np.testing.assert_allclose(smooth, gaussian_filter1d(values, sigma, axis=0, mode="mirror"), atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_noise_on_a_belt_does_not_split_its_breaths(seed):
    times = np.arange(0, 60, 0.02)
    noise = gaussian_filter1d(np.random.default_rng(seed).normal(size=len(times)), 3)
    signal = breaths(times, 3) + 0.17 * noise / noise.std()
    assert analysed(signal, times).breaths_per_minute == pytest.approx(20, rel=0.06)


def test_a_breath_of_two_frames_is_irregular():
    times = np.arange(0, 60, 0.5)
    signal = breaths(times)
    signal[41:45] = 0.2, 0, 1, -0.1
    assert (analysed(signal, times).bin[42:44] == -1).all()


def held(times, start, length, period=4.0):
    """Breaths from end-exhale at 0 s, which stand still from `start`."""
    return breaths(np.minimum(times, np.maximum(start, times - length)), period, 0)


@pytest.mark.parametrize("seed", range(8))
def test_a_hold_beside_a_single_breath_is_reported_and_no_part_of_the_rate(seed):
    rng = np.random.default_rng(seed)
    period, length = rng.uniform(4, 7), rng.uniform(9, 20)
    times = np.arange(-0.3 * period, 2.3 * period + length, 0.1)
    found = analysed(held(times, 1.5 * period, length, period) + rng.normal(0, 0.005, len(times)), times)
    (hold,) = found.holds
    assert times[hold][[0, -1]] == pytest.approx([1.5 * period, 1.5 * period + length], abs=0.7)
    assert found.breaths_per_minute == pytest.approx(60 / period, rel=0.1)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_breath_beside_an_apnoea_that_drifts_to_the_clips_end_is_a_breath(order, sign):
    times = np.arange(-1.5, 24, 0.1)
    signal = sign * (held(times, 4, 99) - 0.012 * np.maximum(times - 4, 0))
    found = analysed(signal[::order], times)
    (hold,) = found.holds
    assert np.ptp(times[hold]) == pytest.approx(20, abs=1)
    assert found.breaths_per_minute == pytest.approx(15, rel=0.15)


def test_the_pauses_of_slow_breathing_are_no_holds():
    assert not analysed(breaths(TIMES, 11)).holds
