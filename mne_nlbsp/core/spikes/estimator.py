"""`SpikeDeconvolution`, the scikit-learn face of the event models."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils._param_validation import Interval, StrOptions
from tqdm.auto import tqdm

from ..arrays import Floats
from ..curve import Curve
from ..transformer import BlindTransformer
from ..workers import start_workers
from . import calcium, learning
from .model import Hints, Inference, Kernel, TraceModel
from .priors import PRIORS, Scale

Result = TypeVar("Result")

KINDS = ("calcium", *PRIORS)
_USUAL_RATES = {"calcium": 30.0, "synaptic": 2e4, "extracellular": 2e4, "eeg": 256.0}
_SIGNS = {"positive": 1, "negative": -1, None: None}
_POSITIVE = Interval(Real, 0, None, closed="neither")


class SpikeDeconvolution(OneToOneFeatureMixin, BlindTransformer):
    """Find sparse events in each column, with no template, threshold or training.

    `fit` learns each column's polarity, kernels, noise and threshold, and for calcium its
    distortion. `transform` returns the activity and `infer` the events. NaN is a gap.

    Parameters
    ----------
    kind : {"calcium", "synaptic", "extracellular", "eeg"}
        Sets the priors. "extracellular" is also for needle EMG, and "eeg" finds interictal
        spikes.
    sfreq : float
        The sampling rate in Hz. Without it a usual one is assumed, with a warning.
    polarity : {"positive", "negative"} or None
        The direction of an event's main peak.
    time_scale : float or None
        In seconds. For calcium it fixes the decay. Otherwise it centres the search: on a
        decay of 5 ms ("synaptic"), or a width of 1 ms ("extracellular") or 50 ms ("eeg").
    kernel : array-like or None
        One event's signed waveform at ``sfreq``, which is then not learned. For calcium,
        its sign and decay are used.
    threshold : float or None
        The least event, in standard deviations of the noise in its match.
    distortion : bool
        Whether a calcium trace may have one.
    n_jobs : int or None
        Threads over columns; None is all cores. The result does not depend on it.
    verbose : bool
        Show a progress bar once the work has taken a second.

    Attributes
    ----------
    kernels_ : list of list of Kernel
        Each column's waveforms; none if it has nothing to learn from.
    curves_ : list of Curve
        Each column's distortion, acting on departures from its baseline.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kind": [StrOptions(set(KINDS))],
        "sfreq": [_POSITIVE, None],
        "polarity": [StrOptions({"positive", "negative"}), None],
        "time_scale": [_POSITIVE, None],
        "kernel": ["array-like", None],
        "threshold": [_POSITIVE, None],
        "distortion": ["boolean"],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _gaps_allowed = True

    def __init__(
        self,
        kind: str = "calcium",
        sfreq: float | None = None,
        *,
        polarity: str | None = None,
        time_scale: float | None = None,
        kernel: ArrayLike | None = None,
        threshold: float | None = None,
        distortion: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kind = kind
        self.sfreq = sfreq
        self.polarity = polarity
        self.time_scale = time_scale
        self.kernel = kernel
        self.threshold = threshold
        self.distortion = distortion
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn each column of ``X``, shape (n_samples, n_channels). ``y`` is ignored."""
        signals, hints = self._signals(X, reset=True), self._hints()
        sfreq = self.sfreq or _USUAL_RATES[self.kind]
        if self.sfreq is None:
            warnings.warn(f"sfreq is not given, so {sfreq:g} Hz is assumed.", stacklevel=2)
        prior = PRIORS.get(self.kind)
        scale = prior and Scale(prior, sfreq, hints.time_scale or prior.time_scale)

        def learn(_: int, trace: Floats) -> TraceModel:
            return (
                learning.learn(trace, scale, hints) if scale else calcium.learn(trace, sfreq, hints)
            )

        self.models_ = self._map("Learning", learn, signals)
        return self

    def infer(self, X: ArrayLike) -> list[Inference]:
        """Return the events, the activity and the fitted trace of each column."""
        signals = self._signals(X, reset=False)
        return self._map("Inferring", lambda i, trace: self.models_[i].infer(trace), signals)

    def transform(self, X: ArrayLike) -> Floats:
        """Return the activity, in the shape and the units of ``X``; zero in gaps."""
        signals = self._signals(X, reset=False)
        activity = np.empty(signals.shape)

        def fill(i: int, trace: Floats) -> None:
            activity[i] = self.models_[i].infer(trace).activity

        self._map("Inferring", fill, signals)
        return activity.T

    @property
    def kernels_(self) -> list[list[Kernel]]:
        """Each column's waveforms."""
        return [model.kernels for model in self.models_]

    @property
    def curves_(self) -> list[Curve]:
        """Each column's distortion."""
        return [model.curve for model in self.models_]

    def _hints(self) -> Hints:
        kernel, polarity = None, _SIGNS[self.polarity]
        if self.kernel is not None:
            kernel = np.asarray(self.kernel, float)
            if kernel.ndim != 1 or not np.isfinite(kernel).all() or not kernel.any():
                raise ValueError("kernel must be a list of finite values, not all of them zero.")
            peak = kernel[np.abs(kernel).argmax()]
            polarity = polarity or int(np.sign(peak))
            kernel = polarity * kernel / peak
        return Hints(polarity, self.time_scale, kernel, self.threshold, self.distortion)

    def _map(
        self, stage: str, work: Callable[[int, Floats], Result], signals: Floats
    ) -> list[Result]:
        bar = tqdm(desc=stage, total=len(signals), delay=1, leave=False, disable=not self.verbose)

        def one(i: int) -> Result:
            result = work(i, np.ascontiguousarray(signals[i], np.float64))
            bar.update()
            return result

        with start_workers(self.n_jobs) as workers, bar:
            return workers.map(one, range(len(signals)))
