"""`deconvolve_spikes`: from the traces of a Raw to events."""

from typing import Any

import mne
import numpy as np
from mne.defaults import DEFAULTS
from numpy.typing import ArrayLike

from .. import provenance
from ..core import SpikeDeconvolution
from ..spike_tables import events_table, quality_table, spike_record
from . import mne_private, samples
from .spike_result import Spikes

_FEWEST_SAMPLES = 50


@mne.verbose
def deconvolve_spikes(
    raw: mne.io.BaseRaw,
    picks: Any = None,
    kind: str = "calcium",
    *,
    polarity: str | None = None,
    time_scale: float | None = None,
    kernel: ArrayLike | None = None,
    threshold: float | None = None,
    distortion: bool = True,
    n_jobs: int | None = None,
    verbose: Any = None,
) -> Spikes:
    """Find each channel's events, with no template, decay time, threshold or training.

    Parameters
    ----------
    raw : mne.io.Raw
        The recording. It is neither changed nor loaded. BAD spans and NaN are skipped.
    picks : str, list, slice or None
        The channels, of any type. By default, the good data channels, or else all good
        channels but the stimulus ones.
    kind : {"calcium", "synaptic", "extracellular", "eeg"}
        Sets the priors. "extracellular" is also for needle EMG, and "eeg" finds interictal
        spikes.
    polarity, time_scale, kernel, threshold, distortion, n_jobs
        What you know; see `mne_nlbsp.core.SpikeDeconvolution`.
    verbose : bool, str, int or None
        MNE's logging level.
    """
    samples.require_raw(raw)
    picks = mne_private.signal_picks(raw.info, picks)
    names, sfreq = [raw.ch_names[pick] for pick in picks], raw.info["sfreq"]
    data = samples.read_with_gaps(raw, picks)
    usable = max(len(row) - int(np.isnan(row).sum()) for row in data)
    samples.require_samples(usable, _FEWEST_SAMPLES, "finding events")
    core = SpikeDeconvolution(
        kind,
        sfreq,
        polarity=polarity,
        time_scale=time_scale,
        kernel=kernel,
        threshold=threshold,
        distortion=distortion,
        n_jobs=n_jobs,
        verbose=samples.shows_progress(),
    )
    found = core.fit(data.T).infer(data.T)
    quality = quality_table(found, names)
    quality["unit"] = [DEFAULTS["si_units"].get(t, "AU") for t in raw.get_channel_types(picks)]
    record = spike_record(core, quality, provenance.digest(data))
    for row, own in zip(data, found, strict=True):
        row[:] = own.activity
    spikes = Spikes(
        samples.derived_raw(raw, picks, data),
        events_table(found, names, sfreq),
        quality,
        dict(zip(names, core.kernels_, strict=True)),
        dict(zip(names, core.curves_, strict=True)),
        [(own.fitted, own.step) for own in found],
        [*provenance.read_provenance(raw), record],
    )
    mne.utils.logger.info(f"{len(spikes.events)} events in {len(names)} channels")
    return spikes
