"""Seeded simulators whose truth is known."""

from .eeg import simulate_eeg
from .sources import SOURCE_KINDS, separation_snr, simulate_mixture

__all__ = ["SOURCE_KINDS", "separation_snr", "simulate_eeg", "simulate_mixture"]
