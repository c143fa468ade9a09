"""Hard clipping as annotations."""

from typing import Any

import mne
import numpy as np

from ..core.arrays import Floats, Mask, runs
from ..core.clipping import clipped_samples
from . import mne_private
from .samples import Recording, annotations_at, read_raw_samples, usable_index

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
    return annotations_at(raw, onsets, durations, "BAD_clipping", channels)


def mark_clipping(inst: Recording, picks: Any = None) -> list[str]:
    """Annotate a Raw's clipped spans, before a step blurs them. Return what to tell users."""
    if not isinstance(inst, mne.io.BaseRaw) or not (spans := annotate_clipping(inst, picks)):
        return []
    before = mne_private.bad_samples(inst).mean()
    shift = inst.first_time if spans.orig_time is None else 0.0  # as a Raw keeps its own
    inst.annotations.append(spans.onset + shift, spans.duration, spans.description, spans.ch_names)
    channels = sorted({name for names in spans.ch_names for name in names})
    return [clipping_message(channels, float(mne_private.bad_samples(inst).mean() - before))]


def find_clipping(data: Floats) -> tuple[Floats, Mask]:
    """Return the share of each channel that is clipped, and the samples at which any is."""
    shares, lost = np.zeros(len(data)), np.zeros(data.shape[1], bool)
    for channel, on_rail in (clipped_samples(data) if data.size else {}).items():
        shares[channel] = on_rail.mean()
        lost |= on_rail
    return shares, lost


def clipping_message(channels: list[str], share: float) -> str:
    """Say which channels clip, and what that costs."""
    return (
        f"Clipping in {', '.join(channels)}: {100 * share:.2g} % of the samples are left out of "
        "the fit. Mark these channels as bad to keep the samples instead."
    )
