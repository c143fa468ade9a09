"""Every private MNE name that this package uses. tests/neuro/test_mne_private.py pins them."""

from typing import Any

import mne
import numpy as np
from mne._fiff.pick import _picks_to_idx
from mne.annotations import _annotations_starts_stops
from mne.preprocessing.ica import _check_for_unsupported_ica_channels, _check_start_stop
from mne.utils import _reject_data_segments

from ..core.arrays import Floats, Integers, Mask


def ica_picks(info: mne.Info, picks: Any, allow_ref_meg: bool) -> Integers:
    """Resolve picks as `mne.preprocessing.ICA.fit` does."""
    index = _picks_to_idx(info, picks, allow_empty=False, with_ref_meg=allow_ref_meg)
    _check_for_unsupported_ica_channels(index, info, allow_ref_meg=allow_ref_meg)
    return index


def data_picks(info: mne.Info, picks: Any) -> Integers:
    """Resolve picks, None being the good data channels."""
    return _picks_to_idx(info, picks, allow_empty=False)


def signal_picks(info: mne.Info, picks: Any) -> Integers:
    """Resolve picks, None being the good data channels or else all good ones but stimuli."""
    if picks is None and not len(_picks_to_idx(info, None, "data", allow_empty=True)):
        kinds = zip(info["ch_names"], info.get_channel_types(), strict=True)
        picks = [name for name, kind in kinds if kind != "stim" and name not in info["bads"]]
    return data_picks(info, picks)


def sample_range(raw: mne.io.BaseRaw, start: float | None, stop: float | None) -> slice:
    """Read integers as samples and floats as seconds."""
    return slice(*_check_start_stop(raw, start, stop))


def bad_samples(raw: mne.io.BaseRaw) -> Mask:
    """Flag the samples under annotations that start with BAD, in any letter case."""
    bad = np.zeros(raw.n_times, bool)
    for start, stop in zip(*_annotations_starts_stops(raw, "bad"), strict=True):
        bad[max(start, 0) : max(stop, 0)] = True
    return bad


def reject_segments(
    data: Floats, info: mne.Info, reject: Any, flat: Any, decim: int | None, tstep: float
) -> tuple[Floats, list[tuple[int, int]]]:
    """Drop segments by peak-to-peak amplitude; return the rest, and the spans dropped."""
    try:
        return _reject_data_segments(data, reject, flat, decim, info, tstep)
    except RuntimeError as error:
        raise ValueError(f"reject and flat left 0 of {data.shape[1]} samples. {error}") from error


def loaded_data(inst: Any) -> Floats:
    """Return the array of a loaded Raw, Epochs or Evoked itself, channels first."""
    return np.moveaxis(inst._data, -2, 0)


def drop_operators(info: mne.Info) -> None:
    """Remove the compensation matrices, as MNE's ICA does, and the active projectors.

    The data already hold those projectors. An ICA would apply them again, and on a subset
    of the channels that changes the data.
    """
    with info._unlock():
        info["comps"] = []
        info["projs"] = [proj for proj in info["projs"] if not proj["active"]]


def unmix(ica: mne.preprocessing.ICA, data: Floats) -> Floats:
    """Return the sources of an array of the ICA's channels, which is overwritten."""
    return ica._transform(data)


def reset_ica(ica: mne.preprocessing.ICA) -> None:
    """Forget an earlier fit."""
    ica._reset()


def finish_ica(ica: mne.preprocessing.ICA) -> None:
    """Derive the names of the components from their number."""
    ica._update_ica_names()
