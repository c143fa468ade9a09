"""The work of ``mne-nlbsp spikes``, and what its report says."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mne

from .. import provenance
from ..job import start_job
from ..outputs import write_tsv
from ..viz.report import Report
from . import recordings
from .spike_result import Spikes
from .spikes import deconvolve_spikes
from .trace_files import read_traces

_SHOWN_CHANNELS = 4


def run_spikes(
    path: Path,
    out: Path,
    *,
    sfreq: float | None = None,
    time_along: str | None = None,
    channels: Sequence[str] = (),
    bads: Sequence[str] = (),
    overwrite: bool = False,
    **options: Any,
) -> tuple[Spikes, list[Path]]:
    """Write the events, the activity, the provenance and a report.

    ``options`` go to `deconvolve_spikes`.
    """
    with start_job(path, out, overwrite, 4) as job:
        job.claim("events.tsv", "activity_raw.fif", "spikes_provenance.json", "spikes_report.html")
        raw, units = read_traces(path, sfreq, time_along)
        recordings.require_channels(raw, channels)
        recordings.describe_channels(raw, list(bads), None)

        job.advance("Finding events")
        spikes = deconvolve_spikes(raw, list(channels) or None, **options)
        spikes.quality["unit"] = [units.get(*pair) for pair in spikes.quality.unit.items()]

        job.advance("Drawing")
        report = _report(spikes, raw, path.name)
        with job.writing() as paths:
            events = spikes.events.rename(columns={"time": "onset"})
            events = events.assign(duration=0, unit=spikes.quality.unit[events.channel].to_numpy())
            order = [
                "onset",
                "duration",
                "sample",
                "channel",
                "amplitude",
                "unit",
                "score",
                "kernel",
            ]
            write_tsv(events[order], paths["events.tsv"])
            recordings.save_recording(spikes.activity, paths["activity_raw.fif"], "single")
            provenance.write_provenance(spikes, paths["spikes_provenance.json"])
            report.save(paths["spikes_report.html"])
    return spikes, job.files


def _report(spikes: Spikes, raw: mne.io.BaseRaw, name: str) -> Report:
    quality, record = spikes.quality, spikes.provenance[-1]
    report = Report(f"Events in {name}")
    facts = {
        "Kind": record["parameters"]["kind"],
        "Events": f"{len(spikes.events):,} in {raw.duration:.4g} s",
        "Channels": str(len(quality)),
        "Nothing to find in": ", ".join(record["results"]["nothing_to_find"]) or "none",
    }
    report.add_facts("Summary", facts, record["warnings"])
    if len(quality) > 1:
        report.add_figure("Raster", spikes.plot_raster(show=False))
    ranked = quality.sort_values("quality", ascending=False, kind="stable").index
    for channel in ranked[:: -(-len(ranked) // _SHOWN_CHANNELS)]:  # from best towards worst
        report.add_figure(f"Channel {channel}", spikes.plot(raw, channel, show=False))
    columns = {
        "Channel": quality.index,
        "Events": quality.n_events,
        "Per second": (quality.n_events / raw.duration).map("{:.3g}".format),
        "Quality": quality.quality.map("{:.1f}".format),
        "Kernels": [len(own) for own in spikes.kernels.values()],
        "Distortion": ["none" if c.is_identity else "yes" for c in spikes.curves.values()],
    }
    report.add_table("Channels", columns)
    report.add_provenance(spikes.provenance)
    return report
