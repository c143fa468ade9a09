"""What every kind of event model is told, and what it tells."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ..arrays import Floats, Integers
from ..curve import Curve
from .traces import unbinned


@dataclass(frozen=True)
class Hints:
    """What the user knows. None is left to the data; ``polarity`` is 1 or -1."""

    polarity: int | None = None
    time_scale: float | None = None
    kernel: Floats | None = None
    threshold: float | None = None
    distortion: bool = True


@dataclass(frozen=True)
class Inference:
    """The events of one trace.

    Attributes
    ----------
    samples : ndarray of int
        The onset of each calcium or synaptic event, and the main peak of any other.
    amplitudes : ndarray
        The signed peak that each would show on its own, in the trace's units.
    scores : ndarray
        How far each stands out of the noise around it, in standard deviations.
    kernels : ndarray of int
        Which of the model's kernels each one has.
    activity : ndarray
        The deconvolved trace: each sample's unsigned amplitude, with any distortion undone.
    fitted : ndarray
        The trace without its noise, at every ``step``-th sample.
    """

    samples: Integers
    amplitudes: Floats
    scores: Floats
    kernels: Integers
    activity: Floats
    fitted: Floats
    step: int = 1

    def fitted_trace(self) -> Floats:
        """Return `fitted` at every sample."""
        return unbinned(self.fitted, self.step, len(self.activity))


@dataclass(frozen=True)
class Kernel:
    """An event's waveform with a main peak of size one, in seconds from the event."""

    times: Floats
    values: Floats


class TraceModel(Protocol):
    """What was learned from one trace. ``curve`` acts on departures from the baseline."""

    @property
    def kernels(self) -> list[Kernel]:
        """The waveforms."""

    @property
    def curve(self) -> Curve:
        """The distortion."""

    def infer(self, trace: Floats) -> Inference:
        """Find the events of a trace, in which NaN is a gap."""


@dataclass(frozen=True)
class Silent:
    """The model of a trace that has nothing to learn from."""

    kernels: list[Kernel] = field(default_factory=list)
    curve: Curve = field(default_factory=Curve.identity)

    def infer(self, trace: Floats) -> Inference:
        """Find no events."""
        known, none = trace[~np.isnan(trace)], np.zeros(0, int)
        fitted = np.full(len(trace), np.median(known) if len(known) else np.nan)
        return Inference(none, np.zeros(0), np.zeros(0), none, np.zeros(len(trace)), fitted)
