"""Array types, and the layout that the cores use inside: channels x samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def first_nonfinite(signals: Floats, allow_nan: bool = False) -> tuple[int, int] | None:
    """Return channel and sample of the earliest NaN or infinity, if there is one."""
    with np.errstate(invalid="ignore", over="ignore"):
        if np.isfinite(signals.sum()):
            return None
    bad = np.isinf(signals) if allow_nan else ~np.isfinite(signals)
    sample = int(bad.any(axis=0).argmax())
    channel = int(bad[:, sample].argmax())
    return (channel, sample) if bad[channel, sample] else None


def require_finite(signals: Floats, allow_nan: bool = False) -> None:
    """Refuse NaN and infinity, saying where the first one is."""
    if (where := first_nonfinite(signals, allow_nan)) is not None:
        raise ValueError(
            f"X must hold no {'' if allow_nan else 'NaN or '}infinity, but column {where[0]} is "
            f"{signals[where]} in row {where[1]}."
        )


def thinned(signals: NDArray[Any], n_samples: int) -> NDArray[Any]:
    """Return at most ``n_samples`` samples, spread evenly but with no fixed period."""
    total = signals.shape[1]
    if total <= n_samples:
        return signals
    index = np.arange(n_samples)
    jitter = index * (np.sqrt(5) - 1) / 2 % 1  # a fixed stride could lock on to mains hum
    return signals[:, ((index + jitter) * (total / n_samples)).astype(int)]


def runs(mask: Mask) -> Integers:
    """Return start and stop of each run of True, shape (n_runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
