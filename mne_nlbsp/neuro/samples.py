"""The samples of a Raw or Epochs that a fit may use, as one channels x samples array."""

from itertools import pairwise
from typing import Any, TypeAlias

import mne
import numpy as np

from ..core.arrays import Floats, Integers, first_nonfinite
from . import mne_private

Recording: TypeAlias = mne.io.BaseRaw | mne.BaseEpochs

_VALUES_PER_READ = 2**19


def require_recording(inst: Any) -> None:
    """Refuse anything but Raw and Epochs."""
    if not isinstance(inst, Recording):
        raise ValueError(
            f"Expected a Raw or Epochs, got {type(inst).__name__}. For arrays, use the "
            "estimators in mne_nlbsp.core."
        )


def usable_index(
    raw: mne.io.BaseRaw,
    start: float | None = None,
    stop: float | None = None,
    skip_bad: bool = True,
) -> Integers:
    """Return the numbers of the samples from ``start`` to ``stop`` outside BAD spans."""
    span = mne_private.sample_range(raw, start, stop)
    index = np.arange(raw.n_times)[span]
    return index[~mne_private.bad_samples(raw)[span]] if skip_bad else index


def read_raw_samples(raw: mne.io.BaseRaw, picks: Integers, index: Integers) -> Floats:
    """Copy the samples at rising ``index``, a piece at a time, and refuse non-finite ones."""
    data = np.empty((len(picks), len(index)))
    length = max(_VALUES_PER_READ // len(picks), 1)
    borders = np.unique(np.searchsorted(index, np.arange(0, raw.n_times + length, length)))
    for first, last in pairwise(borders):
        wanted = index[first:last]
        piece = raw.get_data(picks, int(wanted[0]), int(wanted[-1]) + 1)
        whole = piece.shape[1] == len(wanted)
        data[:, first:last] = piece if whole else piece[:, wanted - wanted[0]]
    if (where := first_nonfinite(data)) is not None:
        raise ValueError(
            f"Channel {raw.ch_names[picks[where[0]]]} is {data[where]} at "
            f"{index[where[1]] / raw.info['sfreq']:.3f} s, and the fit takes no NaN or infinity. "
            "Cover the span with a BAD annotation, or mark the channel as bad."
        )
    return data


def read_epochs_samples(epochs: mne.BaseEpochs, picks: Integers, decim: int = 1) -> Floats:
    """Copy the epochs end to end, and refuse non-finite values."""
    times = epochs.times[::decim]
    data = np.empty((len(picks), len(epochs.events) * len(times)))
    filled = 0
    for epoch in epochs:  # unloaded epochs skip their bad ones here
        data[:, filled : filled + len(times)] = epoch[picks, ::decim]
        filled += len(times)
    data = data[:, :filled]
    if (where := first_nonfinite(data)) is not None:
        number, sample = divmod(where[1], len(times))
        raise ValueError(
            f"Channel {epochs.ch_names[picks[where[0]]]} is {data[where]} at "
            f"{times[sample]:.3f} s of epoch {number}, and the fit takes no NaN or infinity. "
            "Drop the epoch, or mark the channel as bad."
        )
    return data


def read_good_samples(inst: Recording, picks: Integers) -> Floats:
    """Copy all samples outside BAD spans."""
    if isinstance(inst, mne.BaseEpochs):
        return read_epochs_samples(inst, picks)
    return read_raw_samples(inst, picks, usable_index(inst))


def match_channels(info: mne.Info, names: list[str]) -> Integers:
    """Return where the channels of a fit are in other data, whatever their order."""
    position = {name: index for index, name in enumerate(info["ch_names"])}
    if missing := [name for name in names if name not in position]:
        raise ValueError(f"The data lack channels that the fit used: {', '.join(missing)}.")
    return np.array([position[name] for name in names])
