"""Two-sided FIR filters: their gain, their lag zero, and their exact inverse."""

from dataclasses import dataclass

import numpy as np
from numpy.fft import irfft, rfft
from numpy.typing import NDArray
from scipy.fft import next_fast_len

from ..arrays import Floats, Integers

Spectrum = NDArray[np.complex128]


def spectrum(taps: Floats) -> Spectrum:
    """Return the frequency response, finely enough to average its logarithm."""
    return rfft(taps, 1 << (8 * len(taps) + 64).bit_length()) + 1e-100


def log_determinant(response: Spectrum) -> float:
    """Return the mean of ``log|W(f)|``, by which a filter adds to the entropy rate."""
    gain = np.log(np.abs(response))
    return float((gain.sum() - (gain[0] + gain[-1]) / 2) / (len(gain) - 1))


def likeness(one: Floats, other: Floats) -> float:
    """Return 1 for filters of the same phase, delay and sign apart, and less for others."""
    ratio = rfft(one, 512) * rfft(other, 512).conj()
    return float(np.abs(irfft(ratio / (np.abs(ratio) + 1e-100))).max())


@dataclass(frozen=True, eq=False)
class Filter:
    """``y[t] = sum_k taps[k] * x[t + delay - k]``, with zeros outside the signal.

    So ``taps[delay]`` is at lag zero, and the taps before it look ahead.
    """

    taps: Floats
    delay: int

    @classmethod
    def aligned(cls, taps: Floats) -> "Filter":
        """Choose the delay that leaves the phase without a trend, and a positive sum of taps.

        A minimum-phase filter is then causal and a maximum-phase one anticausal.
        """
        phase = np.unwrap(np.angle(spectrum(taps)))
        delay = int(np.clip(round((phase[0] - phase[-1]) / np.pi), 0, len(taps) - 1))
        return cls(-taps if taps.sum() < 0 else taps, delay)

    @property
    def lags(self) -> Integers:
        """The lag of each tap, in samples."""
        return np.arange(len(self.taps)) - self.delay

    def __call__(self, x: Floats) -> Floats:
        """Filter one signal."""
        return np.convolve(x, self.taps)[self.delay : self.delay + len(x)]

    def inverse(self, y: Floats) -> Floats:
        """Return the signal that gives ``y``, exactly also at its ends.

        On a circle this is a division of spectra. The outputs that fell off the ends are
        unknown, and are chosen so that the signal is zero there.
        """
        n = len(y)
        size = next_fast_len(n + len(self.taps), real=True)
        gain = rfft(np.roll(np.pad(self.taps, (0, size - len(self.taps))), -self.delay))
        response = irfft(1 / gain, size)
        outside = np.r_[n : n + max(len(self.taps) - 1 - self.delay, 0), size - self.delay : size]
        coupling = response[outside[:, None] - outside]
        padded = np.pad(y, (0, size - n))
        spill = irfft(rfft(padded) / gain, size)[outside]
        padded[outside] = -np.linalg.lstsq(coupling, spill)[0]
        return irfft(rfft(padded) / gain, size)[:n]
