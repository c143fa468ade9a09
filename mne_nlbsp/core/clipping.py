"""Hard clipping: samples piled up on a channel's largest or smallest value."""

import numpy as np

from .arrays import Floats, Mask

_MIN_PILE = 8
_PILE_RATIO = 3  # to the next level; the crest of a quantised sine reaches 2.4
_MIN_LEVELS = 16  # a signal with fewer is discrete, not clipped


def clipped_samples(signals: Floats) -> dict[int, Mask]:
    """Return, for each channel that clips, which of its samples sit on a rail."""
    found: dict[int, Mask] = {}
    for channel, row in enumerate(signals):
        for end, rail in ((0, row.min()), (-1, row.max())):
            on_rail = row == rail
            pile = np.count_nonzero(on_rail)
            if pile < _MIN_PILE:
                continue
            _, others = np.unique(row[~on_rail], return_counts=True)
            if len(others) >= _MIN_LEVELS and pile > _PILE_RATIO * others[end]:
                found[channel] = on_rail | found.get(channel, False)
    return found
