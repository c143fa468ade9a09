"""The work of ``mne-nlbsp demo``: each job on simulated data, scored against the truth."""

from pathlib import Path

import mne
import numpy as np

from .datasets import separation_snr, simulate_eeg
from .neuro.ica_job import run_ica
from .outputs import staged_files


def run_demo(out: Path, overwrite: bool = False) -> tuple[list[str], list[Path]]:
    """Simulate EEG, clean it as ``mne-nlbsp ica`` does, and return findings and files."""
    raw, truth = simulate_eeg()
    recording = out / "demo_raw.fif"
    with mne.use_log_level("warning"):
        with staged_files(out, [recording.name], overwrite) as stage:
            raw.save(stage / recording.name)
        ica, files = run_ica(recording, out, remove=["eog"], overwrite=overwrite)
        estimates = ica.get_sources(raw).get_data().T
    snr = separation_snr(estimates, np.column_stack(list(truth.values())))
    findings = [
        f"Simulated {len(raw.ch_names)} channels of EEG from {len(truth)} sources.",
        f"Spline ICA recovered them at a median of {np.median(snr):.0f} dB, and the blinks at "
        f"{snr[0]:.0f} dB.",
        f"Removed as eye artefacts: component {', '.join(map(str, ica.exclude))}.",
    ]
    return findings, [recording, *files]
