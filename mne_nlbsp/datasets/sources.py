"""Independent sources of chosen shapes, their mixtures, and the score of a separation."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..core.arrays import Floats

_DRAW: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "peaked": lambda rng, n: rng.laplace(size=n),
    "flat": lambda rng, n: rng.uniform(-1, 1, n),
    "skewed": lambda rng, n: rng.exponential(size=n),
    "bimodal": lambda rng, n: rng.choice([-1.0, 1.0], n) + 0.3 * rng.normal(size=n),
    "binary": lambda rng, n: rng.choice([-1.0, 1.0], n),
    "sparse": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.05),
    "sparse in noise": lambda rng, n: _DRAW["sparse"](rng, n) + 0.01 * rng.normal(size=n),
    "gaussian": lambda rng, n: rng.normal(size=n),
}
SOURCE_KINDS = tuple(_DRAW)


def simulate_mixture(
    n_sources: int,
    n_samples: int,
    kinds: Sequence[str] = ("peaked", "flat", "skewed", "bimodal"),
    seed: int = 0,
) -> tuple[Floats, Floats]:
    """Mix white, unit-variance sources by a random square matrix.

    The sources take the ``kinds`` (see `SOURCE_KINDS`) in turn. Returns the mixture and
    the sources, both (n_samples, n_sources).
    """
    if unknown := set(kinds) - set(_DRAW):
        raise ValueError(f"Unknown kinds {sorted(unknown)}; the kinds are {SOURCE_KINDS}.")
    rng = np.random.default_rng(seed)
    sources = np.empty((n_sources, n_samples))
    for i, source in enumerate(sources):
        drawn = _DRAW[kinds[i % len(kinds)]](rng, n_samples)
        source[:] = (drawn - drawn.mean()) / drawn.std()
    return (rng.normal(size=(n_sources, n_sources)) @ sources).T, sources.T


def separation_snr(estimates: Floats, truth: Floats) -> Floats:
    """Return ``-10 log10(2 (1 - |r|))`` in dB for each true source, at the best pairing.

    Both are (n_samples, n_sources), and there are at least as many estimates as sources.
    """
    n = truth.shape[1]
    match = np.abs(np.corrcoef(truth, estimates, rowvar=False)[:n, n:])
    paired = match[linear_sum_assignment(match, maximize=True)]
    return -10 * np.log10(np.maximum(2 * (1 - paired), 1e-15))
