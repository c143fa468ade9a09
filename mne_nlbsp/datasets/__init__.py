"""Seeded simulators whose truth is known."""

from .eeg import simulate_eeg
from .events import simulate_events
from .expression import proportion_error, simulate_expression
from .nonlinear import DISTORTIONS, deconvolution_snr, simulate_post_nonlinear, simulate_wiener
from .sources import SOURCE_KINDS, separation_snr, simulate_mixture

__all__ = [
    "DISTORTIONS",
    "SOURCE_KINDS",
    "deconvolution_snr",
    "proportion_error",
    "separation_snr",
    "simulate_eeg",
    "simulate_events",
    "simulate_expression",
    "simulate_mixture",
    "simulate_post_nonlinear",
    "simulate_wiener",
]
