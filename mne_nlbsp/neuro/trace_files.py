"""Traces in files that MNE does not read: NumPy arrays, delimited text and Axon's ABF."""

import re
from pathlib import Path

import mne
import numpy as np

from .. import tables
from ..core.arrays import Floats
from .recordings import read_recording

_TEXT = (".csv", ".tsv", ".txt", ".dat")
_AXIS_NAME = re.compile(
    r"(t|time|times|timestamps?|frames?|samples?|index)([ _]*[(\[].*|[ _](m?s|sec))?", re.IGNORECASE
)
_SHORTEST = 100  # samples: with fewer along an axis, it cannot be time


def read_traces(
    path: Path, sfreq: float | None, time_along: str | None
) -> tuple[mne.io.BaseRaw, dict[str, str]]:
    """Return a file's traces, and the units that it states for channels that MNE has none for.

    ``time_along`` is "rows" if each row is a moment, and "columns" if each row is a trace.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (".npy", *_TEXT) or (suffix == ".dat" and sfreq is None):
        if sfreq is not None:
            raise ValueError(f"{path.name} has its own sampling rate, so leave out --sfreq.")
        if suffix == ".abf":
            return _read_abf(path)
        if not isinstance(raw := read_recording(path), mne.io.BaseRaw):
            raise ValueError(f"{path} holds epochs, and events are found in continuous data.")
        return raw, {}
    if sfreq is None or not 0 < sfreq < np.inf:
        raise ValueError(
            f"{path.name} does not state its sampling rate. Give it with --sfreq, in Hz."
        )
    try:
        data, names = (
            _read_array(path, time_along) if suffix == ".npy" else _read_text(path, time_along)
        )
    except (ValueError, EOFError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    return mne.io.RawArray(data, mne.create_info(names, sfreq, "misc")), {}


def _read_array(path: Path, time_along: str | None) -> tuple[Floats, list[str]]:
    data = np.atleast_2d(np.load(path, allow_pickle=False))
    if data.ndim != 2 or data.dtype.kind not in "iuf" or not data.size:
        raise ValueError(f"it holds {data.dtype} of shape {data.shape}, not traces of numbers.")
    from_suite2p = path.stem in ("F", "Fneu", "F_chan2")
    if not from_suite2p and _time_along(data.shape, time_along, "columns") == "rows":
        data = data.T
    return data.astype(float), [str(i) for i in range(len(data))]


def _read_text(path: Path, time_along: str | None) -> tuple[Floats, list[str]]:
    table = tables.parse_table(tables.read_lines(path), labelled=False)
    if _time_along(table.shape, time_along, "rows") == "columns":
        if table.dtypes.iloc[0].kind not in "iuf" or table.columns[0] == "":
            table = table.iloc[:, 1:].set_axis(table.iloc[:, 0])
        table = table.T
    data, names = [], []
    for i, (name, column) in enumerate(table.items()):
        if _AXIS_NAME.fullmatch(str(name)) or (i == 0 and name == ""):
            continue
        if (
            column.dtype.kind not in "iuf"
            and not column.astype(str).map(tables.is_number, "ignore").any()
        ):
            continue  # notes
        tables.require_numbers(column)
        steps = np.diff(column)
        if i == 0 and table.shape[1] > 1 and len(steps) and np.all(steps > 0.5 * steps.mean()):
            continue  # a clock under another name
        data.append(column.to_numpy(float))
        names.append(str(name) or str(i))
    if not data:
        raise ValueError("it has a time column but no trace.")
    return np.array(data), names


def _time_along(shape: tuple[int, ...], given: str | None, usual: str) -> str:
    """Follow a format's usual layout, unless that gives more traces than samples."""
    other = "columns" if usual == "rows" else "rows"
    n_times, n_traces = shape if usual == "rows" else shape[::-1]
    if given or n_times >= n_traces:
        return given or usual
    if n_times >= _SHORTEST:
        raise ValueError(
            f"either side of its {shape[0]} x {shape[1]} values could be time. Give "
            "--time-along rows or --time-along columns."
        )
    return other


def _read_abf(path: Path) -> tuple[mne.io.BaseRaw, dict[str, str]]:
    """Put the sweeps end to end, with a BAD sample at each joint."""
    try:
        import pyabf
    except ImportError as error:
        raise ImportError(
            "Reading .abf files needs pyabf, which the extra [abf] installs."
        ) from error
    try:
        abf = pyabf.ABF(path)
    except Exception as error:  # it raises all kinds on a damaged file
        raise ValueError(f"Cannot read {path} as an ABF file: {error}") from error
    names = [name.strip("\0 ") or str(i) for i, name in enumerate(abf.adcNames)]
    raw = mne.io.RawArray(abf.data.astype(float), mne.create_info(names, abf.dataRate, "misc"))
    joints = np.arange(1, abf.sweepCount) * abf.sweepPointCount / abf.dataRate
    raw.set_annotations(mne.Annotations(joints, 1 / abf.dataRate, "BAD boundary"))
    return raw, dict(zip(raw.ch_names, abf.adcUnits, strict=True))
