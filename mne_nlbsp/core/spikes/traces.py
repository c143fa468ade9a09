"""Bins, gaps, baselines and noise levels of single traces, in which NaN is a gap."""

import numpy as np
from scipy.ndimage import percentile_filter, uniform_filter1d

from ..arrays import Floats, Integers


def binned(trace: Floats, step: int) -> Floats:
    """Average every ``step`` samples. A bin that touches a gap is a gap."""
    if step == 1:
        return trace
    return trace[: len(trace) // step * step].reshape(-1, step) @ np.full(step, 1 / step)


def unbinned(bins: Floats, step: int, n_samples: int) -> Floats:
    """Interpolate between the centres of bins."""
    if step == 1:
        return bins
    return _stretched(bins, np.arange(len(bins)), step, n_samples)


def _stretched(values: Floats, bins: Integers, step: int, n_samples: int) -> Floats:
    result, centres = np.arange(float(n_samples)), (bins + 0.5) * step - 0.5
    for piece in np.array_split(result, n_samples // 100_000 + 1):  # so as not to need a copy
        near = slice(*np.searchsorted(centres, piece[[0, -1]]).clip(1) + np.array([-1, 1]))
        piece[:] = np.interp(piece, centres[near], values[near])
    return result


def spread(values: Floats) -> float:
    """Return a robust standard deviation, which quantisation does not reduce to zero."""
    few = np.sort(values[:: len(values) // 12_000 | 1])
    few = few[: np.searchsorted(few, np.inf)]  # NaN sorts last
    if len(few) < 2:
        return 0.0
    deviations = np.sort(np.abs(few - few[len(few) // 2]))
    capped = np.minimum(deviations, deviations[len(few) * 4 // 5])
    return float(max(1.4826 * deviations[len(few) // 2], capped.mean()))


def baseline(trace: Floats, step: int, n_bins: int, percentile: float) -> Floats:
    """Return a running percentile over ``n_bins`` bins of ``step`` samples, smoothed."""
    step = max(min(step, len(trace) // 4), 1)
    whole = trace[: len(trace) // step * step].reshape(-1, step)
    levels = whole @ np.full(step, 1 / step)
    if (holed := np.isnan(levels)).any():
        counts = np.count_nonzero(~np.isnan(whole[holed]), axis=1)
        levels[holed] = np.nansum(whole[holed], axis=1) / np.where(
            2 * counts >= step, counts, np.nan
        )
    known = np.flatnonzero(~np.isnan(levels))
    if not len(known):
        return np.full(len(trace), np.nan)
    running = percentile_filter(levels[known], percentile, min(n_bins, len(known)) | 1)
    smooth = uniform_filter1d(running, n_bins // 2 | 1)
    return _stretched(smooth, known, step, len(trace))


def excerpt(trace: Floats, n_samples: int) -> Floats:
    """Return a trace, or eight stretches from all over a longer one with gaps between them."""
    if len(trace) <= n_samples:
        return trace
    known = np.flatnonzero(~np.isnan(trace)) if np.isnan(trace.sum()) else range(len(trace))
    if len(known) <= n_samples:
        return trace
    length = n_samples // 8
    firsts = [known[(len(known) - length) * i // 7] for i in range(8)]
    return np.concatenate([np.append(trace[first : first + length], np.nan) for first in firsts])
