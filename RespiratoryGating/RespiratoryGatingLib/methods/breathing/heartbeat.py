"""The heartbeat in the optical flow, beside the breathing or in its place.

Its rate does not tell it from breathing, since an infant breathes as fast as an adult's heart beats. Its pattern
does. A breath carries the organs along as one body. The heart's walls move against each other, and the tissue that
they push moves little, and only near them.

The candidates are the principal components of the high-passed displacement. Sharp breaths leak into those, so the
spatial filter w that maximises wᵀBw / wᵀCw is tried too, where C is their covariance and B its part in a narrow band:
spatio-spectral decomposition, as in MNE-Python.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from OrganMotionLib.methods.timeline import Timeline
from RespiratoryGatingLib.methods.breathing.flow import Flow
from RespiratoryGatingLib.methods.frames import TINY

SLOWEST_PER_MINUTE = 38
SLOW_S = 0.3  # smoothing that leaves a breath, and little of a beating heart
RATE_SPREAD = 0.15  # by which a heart's rate wanders
MIN_PURITY = 0.65  # of the power, within that spread
MIN_FPS = 5.5  # under this, a pulse would be aliased to a wrong rate
MIN_UNEXPLAINED = 0.25  # of its variance, that the breathing cannot account for
# A heart beats on while the breath rests, and a breath's overtones do not.
QUIET_PERCENTILE = 25  # over time, of a rhythm's RMS in about a beat
MIN_QUIET_SHARE = 0.4  # of its RMS in the whole clip
MIN_SIZE = 0.005  # pixels
CANDIDATES = 3  # principal components
FILTERED_COMPONENTS = 5  # more would find a narrow band in anything
MIN_FILTERED_S = 15.0  # likewise in a shorter clip
ZERO_PADDING = 8  # times the length, to find a peak between the frequencies
MAIN_LOBE = 1.5  # half the width of a Hann window's peak, in cycles a clip
BAND_PASS = (0.1, 0.4)  # Gaussian widths, in beats

MIN_COHERENCE = 0.42  # hearts give under 0.36, and breathing over 0.5
# Motion that is smaller and less uniform than this is a pulse.
PULSE_SIZE = 0.3  # pixels
PULSE_UNIFORMITY = 0.8


@dataclass(frozen=True)
class Rhythm:
    """One pattern of fast motion."""

    signal: np.ndarray  # (frames,); it rises as the tissue moves right and down
    weights: np.ndarray  # (2, cell rows, cell columns): a velocity's dot product with this is the signal's step
    per_minute: float
    purity: float  # the share of its power near that rate
    size: float  # RMS pixels over the image, of all the fast motion that the pattern was found in
    share: float  # of that motion's energy, in this pattern
    uniformity: float  # 1 if all tissue moves alike, 0 if its motion cancels

    @property
    def could_be_heart(self) -> bool:
        return self.per_minute >= SLOWEST_PER_MINUTE and self.purity >= MIN_PURITY and self.size >= MIN_SIZE

    @property
    def is_local(self) -> bool:
        is_pulse = self.size < PULSE_SIZE and self.uniformity < PULSE_UNIFORMITY
        return is_pulse or self.share * self.uniformity < MIN_COHERENCE

    def phase(self, timeline: Timeline) -> np.ndarray:
        """(frames,), in [0, 1), 0 at the signal's peak: the angle of its analytic signal, in the band of its rate."""
        from scipy.signal import hilbert  # slow to import, and most cines show no heartbeat

        beat_s = 60 / self.per_minute
        fine, coarse = (timeline.smooth(self.signal, width * beat_s) for width in BAND_PASS)
        clips = [(fine - coarse)[clip] for clip in timeline.clips]
        angles = [np.angle(hilbert(band, 2 * len(band))[: len(band)]) for band in clips]
        return np.round(np.concatenate(angles) / (2 * np.pi), 5) % 1


class FastMotion:
    """What is left of the tissue's displacement once everything as slow as an adult's breath is taken out."""

    def __init__(self, flow: Flow, timeline: Timeline) -> None:
        self._timeline = timeline
        self._shape = flow.mismatch.shape[1:]
        self._kept = np.s_[..., ::2, ::2]  # neighbouring cells overlap
        self._texture = flow.texture[self._kept].ravel()
        steps = (flow.velocity(flow.mismatch) * flow.texture)[self._kept].reshape(len(flow.mismatch), -1)
        self._displacement = np.cumsum(np.r_[0 * steps[:1], steps], 0)
        self._fast = self._displacement - timeline.smooth(self._displacement, SLOW_S)
        self._rates = 60 * np.fft.rfftfreq(ZERO_PADDING * len(timeline), timeline.interval)

    def strongest(self) -> Rhythm:
        (pattern,) = _principal_axes(self._fast, 1)
        return self._rhythm(self._fast, pattern, pattern)

    def beside(self, breathing: np.ndarray) -> Rhythm | None:
        """The heartbeat, if one shows beside this breathing signal, (frames,)."""
        timeline = self._timeline
        if 1 / timeline.interval < MIN_FPS:
            return None
        depth = timeline.smooth(breathing, SLOW_S / 2)
        depth = (depth - depth.mean()) / (depth.std() + TINY)
        speed = np.gradient(timeline.smooth(depth, SLOW_S))
        pattern = np.diff(depth) @ np.diff(self._displacement, axis=0)
        pattern /= np.linalg.norm(pattern) + TINY
        # The harmonics of a regular breath are as pure as a pulse, but they follow from the breath's depth and speed.
        harmonics = np.column_stack([np.vander(depth, 7), np.vander(depth, 5) * speed[:, None] / (speed.std() + TINY)])
        for rhythm in self._candidates(self._fast - np.outer(self._fast @ pattern, pattern)):
            residual = rhythm.signal - harmonics @ np.linalg.lstsq(harmonics, rhythm.signal)[0]
            is_its_own = residual.var() > MIN_UNEXPLAINED * rhythm.signal.var()
            if rhythm.could_be_heart and is_its_own and self._quiet_share(rhythm) > MIN_QUIET_SHARE:
                return rhythm
        return None

    def _quiet_share(self, rhythm: Rhythm) -> float:
        power = self._timeline.smooth(rhythm.signal**2, 0.5 * 60 / rhythm.per_minute)
        return float(np.sqrt(np.percentile(power, QUIET_PERCENTILE) / (power.mean() + TINY)))

    def _candidates(self, fast: np.ndarray) -> Iterator[Rhythm]:
        """fast: (frames, values), displacements of the cells."""
        axes = _principal_axes(fast, FILTERED_COMPONENTS)
        components = [self._rhythm(fast, axis, axis) for axis in axes[:CANDIDATES]]
        yield from components
        if self._timeline.running[-1] < MIN_FILTERED_S:
            return
        spectra = self._spectra(axes @ fast.T)
        covariance = (spectra @ spectra.conj().T).real
        covariance += (1e-9 * np.trace(covariance) + TINY) * np.eye(len(axes))
        for rate in (each.per_minute for each in components if each.per_minute >= SLOWEST_PER_MINUTE):
            band = spectra[:, self._near(rate)]
            mixture = eigh((band @ band.conj().T).real, covariance)[1][:, -1]
            spatial_filter, pattern = (each / np.linalg.norm(each) for each in (mixture, covariance @ mixture))
            yield self._rhythm(fast, spatial_filter @ axes, pattern @ axes)

    def _rhythm(self, fast: np.ndarray, spatial_filter: np.ndarray, pattern: np.ndarray) -> Rhythm:
        """The filter gives the signal, and the pattern is the motion that goes with it. Both are (values,), unit."""
        bulk = pattern.reshape(2, -1) @ self._texture
        signed = spatial_filter * (1 if bulk.sum() >= 0 else -1)
        weights = np.zeros(self._shape)
        weights[self._kept] = (signed.reshape(2, -1) * self._texture).reshape(weights[self._kept].shape)
        signal = fast @ signed
        power = np.abs(self._spectra(signal)) ** 2
        near = self._near(self._rates[power.argmax()])
        area = self._texture @ self._texture + TINY
        energy = np.vdot(fast, fast)
        return Rhythm(
            signal,
            weights,
            per_minute=float(np.average(self._rates[near], weights=power[near] + 1e-300)),
            purity=float(power[near].sum() / (power.sum() + 1e-300)),
            size=float(np.sqrt(energy / len(fast) / area)),
            share=float(signal @ signal / (energy + TINY)),
            uniformity=float(bulk @ bulk / area),
        )

    def _spectra(self, signals: np.ndarray) -> np.ndarray:
        """(..., rates), of (..., frames)."""
        return np.fft.rfft(signals * np.hanning(len(self._timeline)), ZERO_PADDING * len(self._timeline))

    def _near(self, rate: float) -> np.ndarray:
        return np.abs(self._rates - rate) <= max(RATE_SPREAD * rate, 60 * MAIN_LOBE / self._timeline.running[-1])


def _principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """(count, values), of (frames, values); the strongest first."""
    gram = rows.T @ rows
    return eigh(gram, subset_by_index=[len(gram) - count, len(gram) - 1])[1].T[::-1]
