"""The accessor's steps on Dask-backed arrays, whose last dimension is time.

Each chunk of whole traces is fitted on its own, on one thread, since Dask runs several at once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import clone

from .core import MinMIDeconvolution, SpikeDeconvolution
from .core.arrays import Floats
from .core.spikes.model import event_records
from .spike_tables import quality_table

_CHUNK_VALUES = 2**21  # a chunk's results are several times its size


def deconvolve(core: MinMIDeconvolution, array: xr.DataArray) -> xr.Dataset:
    """Return ``sources``, ``linear`` and ``distorted``."""
    return _by_trace(_deconvolved, core, array, ["sources", "linear"], {"distorted": bool})


def deconvolve_spikes(core: SpikeDeconvolution, array: xr.DataArray) -> xr.Dataset:
    """Return activity, fit and events in the array's shape, and each trace's quality."""
    core.extent()  # refuses bad options now, and not when the result is computed
    signals = ["activity", "fitted", "event_amplitude", "event_score", "event_kernel"]
    figures = {"n_events": int, "quality": float, "nothing_to_find": bool}
    return _by_trace(_spikes, core, array, signals, figures)


def _deconvolved(core: MinMIDeconvolution, traces: Floats) -> list[Any]:
    return [core.fit_transform(traces.T).T, core.linearize(traces.T).T, core.distorted_]


def _spikes(core: SpikeDeconvolution, traces: Floats) -> list[Any]:
    found = core.fit(traces.T).infer(traces.T)
    events = event_records(found, core.detector_.sfreq)
    grids = np.full((3, *traces.shape), np.nan)
    weakest_first = events[np.argsort(events["score"])]  # of two at one sample, the stronger stays
    for grid, name in zip(grids, ("amplitude", "score", "kernel"), strict=True):
        grid[weakest_first["channel"], weakest_first["sample"]] = weakest_first[name]
    figures = [column.to_numpy() for _, column in quality_table(events, range(len(traces))).items()]
    return [
        [own.activity for own in found],
        [own.fitted_trace() for own in found],
        *grids,
        *figures,
    ]


def _by_trace(
    work: Callable[[Any, Floats], list[Any]],
    core: Any,
    array: xr.DataArray,
    signals: list[str],
    figures: dict[str, type],
) -> xr.Dataset:
    """Apply ``work``, which returns some signals for each trace and then some figures."""
    *others, dim = array.dims
    array = array.chunk({dim: -1})
    if others and np.prod(array.data.chunksize) > _CHUNK_VALUES:
        split = dict.fromkeys(range(len(others)), "auto")
        limit = array.dtype.itemsize * max(_CHUNK_VALUES, array.sizes[dim])
        array = array.copy(data=array.data.rechunk(split, block_size_limit=limit))

    def on_chunk(chunk: Floats) -> tuple[Any, ...]:
        results = work(clone(core).set_params(n_jobs=1), chunk.reshape(-1, chunk.shape[-1]))
        shapes = [chunk.shape] * len(signals) + [chunk.shape[:-1]] * len(figures)
        return tuple(map(np.reshape, results, shapes))

    results = xr.apply_ufunc(
        on_chunk,
        array,
        input_core_dims=[[dim]],
        output_core_dims=[[dim]] * len(signals) + [[]] * len(figures),
        dask="parallelized",
        output_dtypes=[float] * len(signals) + list(figures.values()),
        keep_attrs=False,
    )
    named = dict(zip([*signals, *figures], (own.variable for own in results), strict=True))
    return xr.Dataset(named, array.coords)
