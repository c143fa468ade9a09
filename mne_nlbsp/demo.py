"""The work of ``mne-nlbsp demo``: each job on simulated data, scored against the truth."""

from pathlib import Path

import mne
import numpy as np

from .datasets import separation_snr, simulate_eeg
from .neuro.ica_job import run_ica
from .neuro.linearizer import read_linearizer
from .outputs import staged_files

_SATURATED = ["C3", "Pz"]


def run_demo(out: Path, overwrite: bool = False) -> tuple[list[str], list[Path]]:
    """Simulate EEG, clean it as ``mne-nlbsp ica`` does, and return findings and files."""
    raw, truth = simulate_eeg()
    true = raw.get_data(_SATURATED)
    raw.apply_function(
        lambda x: 1.5 * x.std() * np.tanh(x / (1.5 * x.std())), _SATURATED, verbose=False
    )
    recording = out / "demo_raw.fif"
    with mne.use_log_level("warning"):
        with staged_files(out, [recording.name], overwrite) as stage:
            raw.save(stage / recording.name, fmt="double")
        ica, files = run_ica(recording, out, remove=["eog"], linearize=True, overwrite=overwrite)
        linearizer = read_linearizer(out / "demo_linearizer.json")
        straight = linearizer.apply(raw)
        estimates = ica.get_sources(straight).get_data().T
    before, after = (separation_snr(r.get_data(_SATURATED).T, true.T) for r in (raw, straight))
    snr = separation_snr(estimates, np.column_stack(list(truth.values())))
    findings = [
        f"Simulated {len(raw.ch_names)} channels of EEG from {len(truth)} sources, and "
        f"saturated {', '.join(_SATURATED)}.",
        f"Linearizer straightened {', '.join(linearizer.distorted_)}, from {before.mean():.0f} to "
        f"{after.mean():.0f} dB.",
        f"Spline ICA recovered the sources at a median of {np.median(snr):.0f} dB, and the "
        f"blinks at {snr[0]:.0f} dB.",
        f"Removed as eye artefacts: component {', '.join(map(str, ica.exclude))}.",
    ]
    return findings, [recording, *files]
