"""Recordings as the commands read, prepare and write them."""

from collections.abc import Sequence
from pathlib import Path

import mne
import numpy as np
from mne.utils import warn

from .. import provenance
from . import mne_private
from .samples import Recording, read_good_samples

_FIF = (".fif", ".fif.gz")


def read_recording(path: Path) -> Recording:
    """Load continuous or epoched data in any format that MNE reads."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    try:
        if path.name.lower().endswith(_FIF) and mne.what(path) == "epochs":
            return mne.read_epochs(path, proj=False)
        try:
            return mne.io.read_raw(path, preload=True)
        except TypeError:  # how MNE says that an EEGLAB file holds trials
            if path.suffix.lower() != ".set":
                raise
            return mne.read_epochs_eeglab(path)
    except Exception as error:  # the readers raise all kinds on a damaged file
        raise ValueError(f"Cannot read {path} as a recording: {error}") from error


def fif_suffix(word: str, inst: Recording) -> str:
    """Return the end of a file name as MNE expects it for data of this kind."""
    return f"{word}_{'raw' if isinstance(inst, mne.io.BaseRaw) else 'epo'}.fif"


def save_recording(inst: Recording, path: Path, fmt: str | None = None) -> None:
    """Write a FIF file, by default as precise as the file that the data came from."""
    if foreign := {
        name: name.encode("ascii", "backslashreplace").decode()
        for name in inst.ch_names
        if not name.isascii()
    }:
        warn(f"FIF takes only ASCII names, so {path.name} has {', '.join(foreign.values())}.")
        inst = inst.copy().rename_channels(foreign)
    precise = getattr(inst, "orig_format", None) == "double"
    inst.save(path, fmt=fmt or ("double" if precise else "single"))


def require_channels(inst: Recording, names: Sequence[str]) -> None:
    """Refuse names that the recording does not have, listing those that it has."""
    if unknown := [name for name in names if name not in inst.ch_names]:
        raise ValueError(
            f"There is no channel {', '.join(unknown)}. The channels are "
            f"{', '.join(inst.ch_names)}."
        )


def describe_channels(inst: Recording, bads: list[str], montage: str | None) -> None:
    """Mark more channels as bad, and set positions from a standard montage or a file."""
    require_channels(inst, bads)
    inst.info["bads"] = list(dict.fromkeys(inst.info["bads"] + bads))
    if montage is not None:
        is_file = Path(montage).is_file()
        positions = mne.channels.read_custom_montage(montage) if is_file else montage
        inst.set_montage(positions, match_case=False, on_missing="warn")


def highpassed_copy(inst: Recording, frequency: float, messages: list[str]) -> Recording:
    """Return a copy to fit on, filtered unless it already is, with nothing in its BAD spans."""
    if not 0 <= frequency < inst.info["sfreq"] / 2:
        raise ValueError(
            f"The high-pass must be from 0 to under {inst.info['sfreq'] / 2:g} Hz, half the "
            f"sampling rate, and it is {frequency:g}."
        )
    picks = mne_private.data_picks(inst.info, None)
    digest = provenance.digest(read_good_samples(inst, picks))  # finds NaN before it spreads
    copy = inst.copy()
    filtering = frequency > inst.info["highpass"]
    if isinstance(copy, mne.io.BaseRaw):
        if filtering:
            # Each good span is filtered alone. MNE warns about every short one.
            copy.filter(frequency, None, skip_by_annotation=("edge", "bad"), verbose="error")
        mne_private.loaded_data(copy)[:, mne_private.bad_samples(copy)] = 0
    elif filtering:
        copy.filter(frequency, None, method="iir")  # epochs are shorter than such a FIR filter
    record = provenance.new_record(
        "copy_for_fit",
        {"highpass": frequency if filtering else None},
        np.array(inst.ch_names)[picks].tolist(),
        digest,
        warnings=messages,
    )
    provenance.append(copy, [record])
    return copy
