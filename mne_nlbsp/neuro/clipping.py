"""Hard clipping as annotations."""

from typing import Any

import mne
import numpy as np

from ..core.arrays import runs
from ..core.clipping import clipped_samples
from . import mne_private
from .samples import read_raw_samples, usable_index

_BRIDGE = 0.05  # seconds: rails hit again within this time make one span


def annotate_clipping(raw: mne.io.BaseRaw, picks: Any = None) -> mne.Annotations:
    """Find the spans in which a channel sits on its amplifier's rail.

    Call this before filtering or re-referencing, which blur the rail.

    Parameters
    ----------
    raw : mne.io.Raw
        The recording. It is not changed.
    picks : str, list, slice or None
        The channels to check; by default, the good data channels.

    Returns
    -------
    mne.Annotations
        ``BAD_clipping`` spans, each with its channel.
    """
    picks, index = mne_private.data_picks(raw.info, picks), usable_index(raw)
    clipped = clipped_samples(read_raw_samples(raw, picks, index)) if len(index) else {}
    sfreq = raw.info["sfreq"]
    onsets, durations, channels = [], [], []
    for channel, on_rail in clipped.items():
        starts, stops = runs(on_rail).T
        starts, stops = index[starts], index[stops - 1] + 1
        apart = starts[1:] - stops[:-1] > _BRIDGE * sfreq
        starts, stops = starts[np.r_[True, apart]], stops[np.r_[apart, True]]
        onsets.extend(starts / sfreq)
        durations.extend((stops - starts) / sfreq)
        channels += [[raw.ch_names[picks[channel]]]] * len(starts)
    date = raw.info["meas_date"]
    offset = 0.0 if date is None else raw.first_time
    return mne.Annotations(
        np.add(onsets, offset), durations, "BAD_clipping", orig_time=date, ch_names=channels
    )
