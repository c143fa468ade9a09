"""The tables and the provenance of a spike deconvolution, whichever adapter ran it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from . import provenance
from .core import SpikeDeconvolution
from .core.spikes.model import TraceModel

_LEAST_QUALITY = 6.0  # noise alone gives a few events, just above a threshold of about five


def events_table(events: NDArray[np.void], channels: pd.Index) -> pd.DataFrame:
    """Return event records as a table, with the channels by name."""
    columns = {name: events[name] for name in events.dtype.names or ()}
    return pd.DataFrame(columns | {"channel": channels[events["channel"]]}, copy=False)


def quality_table(events: NDArray[np.void], channels: Sequence[Any]) -> pd.DataFrame:
    """Return a row per channel. Its quality is the mean score of its three strongest events."""
    counts = np.bincount(events["channel"], minlength=len(channels))
    scores = np.split(events["score"][np.argsort(events["channel"])], counts.cumsum()[:-1])
    quality = np.array([np.sort(own)[-3:].mean() if len(own) else 0.0 for own in scores])
    columns = {"n_events": counts, "quality": quality, "nothing_to_find": quality < _LEAST_QUALITY}
    return pd.DataFrame(columns, pd.Index(channels, name="channel"))


def spike_parameters(core: SpikeDeconvolution) -> dict[str, Any]:
    """Return what the step was given. A kernel is noted by its digest."""
    kernel = None if core.kernel is None else provenance.digest([np.asarray(core.kernel)])
    return provenance.parameters_of(core) | {"kernel": kernel}


def spike_record(
    core: SpikeDeconvolution, models: Sequence[TraceModel], quality: pd.DataFrame, digest: str
) -> provenance.Record:
    """Describe the step."""
    channels = quality.index.astype(str)
    results = {
        "n_events": quality.n_events.sum(),
        "nothing_to_find": list(channels[quality.nothing_to_find]),
        "distorted": list(channels[[not model.curve.is_identity for model in models]]),
    }
    parameters = spike_parameters(core)
    return provenance.new_record("deconvolve_spikes", parameters, channels, digest, results=results)
