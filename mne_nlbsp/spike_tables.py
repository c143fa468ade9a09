"""The tables and the provenance of a spike deconvolution, whichever adapter ran it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from . import provenance
from .core import Inference, SpikeDeconvolution

_LEAST_QUALITY = 6.0  # noise alone gives a few events, just above a threshold of about five


def events_table(found: Sequence[Inference], channels: Sequence[Any], sfreq: float) -> pd.DataFrame:
    """Return a row per event, in order of time and then channel."""

    def joined(field: str) -> Any:
        return np.concatenate([getattr(own, field) for own in found])

    table = pd.DataFrame(
        {
            "channel": pd.Index(channels).repeat([len(own.samples) for own in found]),
            "sample": joined("samples"),
            "time": joined("samples") / sfreq,
            "amplitude": joined("amplitudes"),
            "score": joined("scores"),
            "kernel": joined("kernels"),
        }
    )
    return table.sort_values("sample", kind="stable", ignore_index=True)


def quality_table(found: Sequence[Inference], channels: Sequence[Any]) -> pd.DataFrame:
    """Return a row per channel. Its quality is the mean score of its three strongest events."""
    quality = np.array(
        [np.sort(own.scores)[-3:].mean() if len(own.scores) else 0 for own in found], float
    )
    columns = {
        "n_events": [len(own.samples) for own in found],
        "quality": quality,
        "nothing_to_find": quality < _LEAST_QUALITY,
    }
    return pd.DataFrame(columns, pd.Index(channels, name="channel"))


def spike_record(core: SpikeDeconvolution, quality: pd.DataFrame, digest: str) -> provenance.Record:
    """Describe the step. A kernel that the user gave is noted by its digest."""
    parameters = core.get_params()
    del parameters["n_jobs"], parameters["verbose"]
    if core.kernel is not None:
        parameters["kernel"] = provenance.digest([np.asarray(core.kernel)])
    channels = quality.index.astype(str)
    results = {
        "n_events": quality.n_events.sum(),
        "nothing_to_find": list(channels[quality.nothing_to_find]),
        "distorted": list(channels[[not curve.is_identity for curve in core.curves_]]),
    }
    return provenance.new_record("deconvolve_spikes", parameters, channels, digest, results=results)
