"""Every private MNE name that this package uses. tests/neuro/test_mne_private.py pins them."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import mne
import numpy as np
from mne._fiff.pick import _picks_to_idx
from mne.utils import _reject_data_segments

from ..core.arrays import Floats, Integers

#: Takes channel numbers, a start and a stop, and returns those samples.
Reader: TypeAlias = Callable[[Integers, int, int], Floats]

_SAVING: ContextVar[object] = ContextVar("saving", default=None)


class LazyRaw(mne.io.BaseRaw):
    """An unloaded Raw whose samples a function computes when they are asked for.

    It takes its times and annotations from ``like``, and its channels too unless ``info`` is
    given. Copies share the function.
    """

    def __init__(
        self,
        like: mne.io.BaseRaw,
        read: Reader,
        info: mne.Info | None = None,
        n_times: int | None = None,
    ) -> None:
        info = like.info.copy() if info is None else info
        source = _Source(read, like.first_samp)
        super().__init__(
            info,
            first_samps=[like.first_samp],
            last_samps=[like.first_samp + (n_times or like.n_times) - 1],
            # With the source's name here, MNE refuses to save over what is being read.
            filenames=[name if name and name.exists() else None for name in like.filenames[:1]],
            raw_extras=[{"source": source}],
            orig_format="double" if like.orig_format == "double" else "single",
            verbose=False,
        )
        self._raw_extras[0]["cals"] = self._cals
        self._init_kwargs = None  # or each copy would copy the source
        self._annotations = like.annotations.copy()

    @property
    def times(self) -> Any:
        """As in MNE. Saving asks only for their number, and they are as large as a channel."""
        return range(self.n_times) if _SAVING.get() is self else super().times

    def save(self, *arguments: Any, **options: Any) -> list[Path]:
        """Write a FIF file, as `mne.io.Raw.save` does."""
        token = _SAVING.set(self)
        try:
            return super().save(*arguments, **options)
        finally:
            _SAVING.reset(token)

    def _read_segment_file(
        self, data: Floats, idx: Any, fi: int, start: int, stop: int, cals: Any, mult: Any
    ) -> None:
        source, own_cals = self._raw_extras[fi]["source"], self._raw_extras[fi]["cals"]
        rows = np.arange(len(own_cals))[idx]
        block = source.read(rows, start - source.first_samp, stop - source.first_samp)
        # A projector comes multiplied by the calibration, which these samples already have.
        data[:] = block if mult is None else mult / own_cals[rows] @ block


@dataclass(frozen=True)
class _Source:
    read: Reader
    first_samp: int

    def __deepcopy__(self, memo: Any) -> "_Source":
        return self


def ica_picks(info: mne.Info, picks: Any, allow_ref_meg: bool) -> Integers:
    """Resolve picks as `mne.preprocessing.ICA.fit` does."""
    from mne.preprocessing.ica import _check_for_unsupported_ica_channels  # slow to import

    index = _picks_to_idx(info, picks, allow_empty=False, with_ref_meg=allow_ref_meg)
    _check_for_unsupported_ica_channels(index, info, allow_ref_meg=allow_ref_meg)
    return index


def data_picks(info: mne.Info, picks: Any, with_bads: bool = False) -> Integers:
    """Resolve picks, None being the good data channels."""
    return _picks_to_idx(info, picks, exclude=() if with_bads else "bads", allow_empty=False)


def signal_picks(info: mne.Info, picks: Any) -> Integers:
    """Resolve picks, None being the good data channels or else all good ones but stimuli."""
    if picks is None and not len(_picks_to_idx(info, None, "data", allow_empty=True)):
        kinds = zip(info["ch_names"], info.get_channel_types(), strict=True)
        picks = [name for name, kind in kinds if kind != "stim" and name not in info["bads"]]
    return data_picks(info, picks)


def flat_positions(info: mne.Info, picks: Integers) -> Floats:
    """Return where MNE's scalp maps put some sensors, in metres to the right and to the front."""
    from mne.channels.layout import _find_topomap_coords

    return _find_topomap_coords(info, picks, ignore_overlap=True, sphere=np.array([0, 0, 0, 0.095]))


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


def set_highpass(info: mne.Info, frequency: float) -> None:
    """Note that the data are filtered."""
    with info._unlock():
        info["highpass"] = float(frequency)


def unmix(ica: "mne.preprocessing.ICA", data: Floats) -> Floats:
    """Return the sources of an array of the ICA's channels, which is overwritten."""
    return ica._transform(data)


def reset_ica(ica: "mne.preprocessing.ICA") -> None:
    """Forget an earlier fit."""
    ica._reset()


def finish_ica(ica: "mne.preprocessing.ICA") -> None:
    """Derive the names of the components from their number."""
    ica._update_ica_names()
