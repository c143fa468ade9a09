"""The samples of a Raw or Epochs that a fit may use, as one channels x samples array."""

import logging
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
    _require_type(inst, Recording, "a Raw or Epochs")


def require_raw(inst: Any) -> None:
    """Refuse anything but Raw."""
    _require_type(inst, mne.io.BaseRaw, "a Raw")


def _require_type(inst: Any, accepted: Any, name: str) -> None:
    if not isinstance(inst, accepted):
        raise ValueError(
            f"Expected {name}, got {type(inst).__name__}. For arrays, use the estimators in "
            "mne_nlbsp.core."
        )


def require_samples(n_samples: int, needed: int, task: str) -> None:
    """Refuse too few samples, with both numbers."""
    if n_samples < needed:
        raise ValueError(
            f"There are {n_samples} usable samples (outside BAD, rejected and clipped spans), "
            f"and {task} needs at least {needed}."
        )


def shows_progress() -> bool:
    """Whether MNE's logging level allows a progress bar."""
    return mne.utils.logger.getEffectiveLevel() <= logging.INFO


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
    _require_finite(raw, picks, index, data, allow_nan=False)
    return data


def read_with_gaps(raw: mne.io.BaseRaw, picks: Integers) -> Floats:
    """Copy all samples, with NaN in BAD spans."""
    data = raw.get_data(picks)
    data[:, mne_private.bad_samples(raw)] = np.nan
    _require_finite(raw, picks, range(raw.n_times), data, allow_nan=True)
    return data


def _require_finite(
    raw: mne.io.BaseRaw, picks: Integers, index: Integers | range, data: Floats, allow_nan: bool
) -> None:
    if (where := first_nonfinite(data, allow_nan)) is not None:
        raise ValueError(
            f"Channel {raw.ch_names[picks[where[0]]]} is {data[where]} at "
            f"{index[where[1]] / raw.info['sfreq']:.3f} s, and the fit takes no "
            f"{'' if allow_nan else 'NaN or '}infinity. Cover the span with a BAD annotation, or "
            "mark the channel as bad."
        )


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
    return read_segments(inst, picks)[0]


def read_segments(
    inst: Recording,
    picks: Integers,
    start: float | None = None,
    stop: float | None = None,
    skip_bad: bool = True,
) -> tuple[Floats, Integers]:
    """Copy the usable samples, with numbers that are consecutive only for neighbours in time."""
    if isinstance(inst, mne.BaseEpochs):
        data = read_epochs_samples(inst, picks)
        position = np.arange(data.shape[1])
        return data, position + position // len(inst.times)
    index = usable_index(inst, start, stop, skip_bad)
    return read_raw_samples(inst, picks, index), index


def segment_lengths(index: Integers) -> list[int]:
    """Return the lengths of the runs of consecutive numbers."""
    return np.diff(np.flatnonzero(np.diff(index, prepend=-2) > 1), append=len(index)).tolist()


def derived_raw(raw: mne.io.BaseRaw, picks: Integers, data: Floats) -> mne.io.RawArray:
    """Wrap one new ``misc`` signal per picked channel, on a recording's times and annotations."""
    names = [raw.ch_names[pick] for pick in picks]
    info = mne.create_info(names, raw.info["sfreq"], "misc")
    info.set_meas_date(raw.info["meas_date"])
    result = mne.io.RawArray(data, info, raw.first_samp, verbose=False)
    annotations = raw.annotations.copy()
    if annotations.orig_time is None:
        annotations.onset -= raw.first_time
    # A BAD span of another channel was skipped here too, so it stays.
    for i, own in enumerate(annotations.ch_names):
        annotations.ch_names[i] = tuple(name for name in own if name in names)
    return result.set_annotations(annotations)


def annotations_at(
    raw: mne.io.BaseRaw,
    times: Any,
    duration: Any,
    description: Any,
    ch_names: Any,
    extras: Any = None,
) -> mne.Annotations:
    """Return annotations at seconds of ``raw.times``, as ``raw.set_annotations`` takes them."""
    date = raw.info["meas_date"]
    onsets = np.add(times, 0.0 if date is None else raw.first_time)
    return mne.Annotations(onsets, duration, description, date, ch_names, extras=extras)


def match_channels(info: mne.Info, names: list[str]) -> Integers:
    """Return where the channels of a fit are in other data, whatever their order."""
    position = {name: index for index, name in enumerate(info["ch_names"])}
    if missing := [name for name in names if name not in position]:
        raise ValueError(f"The data lack channels that the fit used: {', '.join(missing)}.")
    return np.array([position[name] for name in names], int)
