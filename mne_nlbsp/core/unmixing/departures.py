"""How each array departs from the shared scale, as normalisation makes it do."""

import numpy as np

from ..arrays import Floats

_N_LEVELS, _FEWEST_PER_LEVEL, _MOST_FEATURES, _STEADY_SHARE = 8, 100, 6000, 0.3
_SIGNIFICANT, _SMALLEST = 4.0, 0.1  # standard errors, and a log ratio
_UNEVEN = 0.2  # the deviation of log brightness above which arrays are not normalised


def departures(linear: Floats) -> tuple[Floats, Floats]:
    """Return some levels, and each array's log ratio to the other arrays at each of them.

    The ratios come from features that keep their rank in every array, since no curve changes a
    rank. An array has zeros unless they clearly change with the level. A ratio that is the same
    at all levels is brightness, and is kept only if the arrays differ much in it.
    """
    rows = linear[:: len(linear) // _MOST_FEATURES + 1]
    brightness = np.log(rows.mean(axis=0) + 1e-12)
    ranks = rows.argsort(axis=0).argsort(axis=0)
    order = np.argsort(ranks.mean(axis=1), kind="stable")[len(rows) // 3 :]
    order = order[rows[order].min(axis=1) > 0]
    if len(order) < _N_LEVELS * _FEWEST_PER_LEVEL:
        return np.ones(1), ((brightness - brightness.mean()) * _uneven(brightness))[:, None]
    groups = [
        own[np.argsort(ranks[own].std(axis=1), kind="stable")[: int(_STEADY_SHARE * len(own))]]
        for own in np.array_split(order, _N_LEVELS)
    ]
    logs = [np.log(rows[own]) for own in groups]
    ratios = [own - np.median(own, axis=1, keepdims=True) for own in logs]
    low, middle, high = np.stack(
        [np.quantile(own, [0.25, 0.5, 0.75], axis=0) for own in ratios], -1
    )
    brightness = np.median(middle, axis=1, keepdims=True)
    error = (high - low) / np.sqrt(len(groups[-1]))
    clear = np.abs(middle - brightness) > np.maximum(_SIGNIFICANT * error, _SMALLEST)
    bends = (middle - brightness) * (clear.sum(axis=1, keepdims=True) >= 2)
    return np.exp([np.median(own) for own in logs]), bends + brightness * _uneven(brightness)


def _uneven(brightness: Floats) -> bool:
    return bool(brightness.std() > _UNEVEN)


def correct(linear: Floats, levels: Floats, ratios: Floats) -> None:
    """Take the departures out of a table, in place, by a rising curve for each array."""
    for sample in np.flatnonzero(ratios.any(axis=1)):
        reported = np.maximum.accumulate(levels * np.exp(ratios[sample]))
        column = linear[:, sample]
        inside = np.clip(column, reported[0], reported[-1])
        column *= np.interp(inside, reported, levels) / inside
