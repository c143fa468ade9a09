"""Sources seen through a filter or a mixing and then a monotone curve."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.signal import lfilter

from ..core.arrays import Floats
from .sources import simulate_mixture

#: Curves for inputs of about unit variance. "steep" and "cube" are those of Solé-Casals and Caiafa.
DISTORTIONS: dict[str, Callable[[Floats], Floats]] = {
    "none": lambda u: u,
    "saturating": lambda u: np.tanh(u / 1.2),
    "steep": lambda u: 0.1 * u + np.tanh(5 * u),
    "expanding": lambda u: u + 0.5 * u**3,
    "cube": lambda u: u**3,
    "asymmetric": lambda u: np.logaddexp(0, 2 * u),
}
#: Smooth saturations with slope one at zero and rails at one.
SATURATIONS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "arctan": lambda u: np.arctan(u * np.pi / 2) * 2 / np.pi,
    "algebraic": lambda u: u / np.sqrt(1 + u**2),
}
_WARM_UP = 500


def saturate(signal: Floats, curve: str = "tanh", at: float = 1.2) -> Floats:
    """Bend a signal about its mean by one of `SATURATIONS`, with rails ``at`` so many deviations.

    ``raw.copy().apply_function(saturate, picks)`` makes a recording whose truth is ``raw``.
    """
    centre, rail = signal.mean(), at * signal.std()
    return centre + rail * SATURATIONS[curve]((signal - centre) / rail)


def simulate_wiener(
    n_samples: int,
    kind: str = "flat",
    numerator: Sequence[float] = (1, 0.2, -0.2),
    denominator: Sequence[float] = (1,),
    distortion: str = "steep",
    seed: int = 0,
) -> tuple[Floats, Floats, Floats]:
    """Filter a white source of one of the `SOURCE_KINDS`, and bend it by one of `DISTORTIONS`.

    Returns the observation, the filtered signal (of unit variance) and the source, each
    (n_samples, 1).
    """
    source = simulate_mixture(1, n_samples + _WARM_UP, [kind], seed)[1]
    filtered = lfilter(numerator, denominator, source, axis=0)[_WARM_UP:]
    filtered /= filtered.std()
    return DISTORTIONS[distortion](filtered), filtered, source[_WARM_UP:]


def simulate_post_nonlinear(
    n_sources: int,
    n_samples: int,
    kinds: Sequence[str] = ("peaked", "flat", "skewed", "bimodal"),
    distortions: Sequence[str] = ("saturating", "expanding", "asymmetric", "steep", "cube"),
    noise: float = 0.0,
    seed: int = 0,
) -> tuple[Floats, Floats, Floats]:
    """Mix sources as `simulate_mixture` does, and bend the channels by the distortions in turn.

    ``noise`` is added after the distortion, in each channel's standard deviations. Returns
    the observations, the channels before distortion (of unit variance) and the sources.
    """
    mixture, sources = simulate_mixture(n_sources, n_samples, kinds, seed)
    mixture /= mixture.std(axis=0)
    bends = (DISTORTIONS[distortions[i % len(distortions)]] for i in range(n_sources))
    bent = np.column_stack([bend(channel) for bend, channel in zip(bends, mixture.T, strict=True)])
    rng = np.random.default_rng([seed, 1])
    return bent + noise * bent.std(axis=0) * rng.normal(size=bent.shape), mixture, sources


def deconvolution_snr(estimate: Floats, truth: Floats, max_delay: int = 25) -> float:
    """Return ``-10 log10(2 (1 - |r|))`` in dB at the best delay, without the two ends."""
    estimate, truth = np.ravel(estimate), np.ravel(truth)[max_delay : len(truth) - max_delay]
    match = np.correlate(estimate - estimate.mean(), truth - truth.mean())
    delay = np.abs(match).argmax()
    r = np.corrcoef(estimate[delay : delay + len(truth)], truth)[0, 1]
    return float(-10 * np.log10(max(2 * (1 - abs(r)), 1e-15)))
