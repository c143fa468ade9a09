"""Write the samples in this folder: ``python datasets/make_samples.py [FOLDER]``."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from mne_nlbsp import datasets

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent

raw, _ = datasets.simulate_eeg(30)
raw.apply_function(datasets.saturate, ["C3"], at=1.5)
raw.save(folder / "eeg_raw.fif", overwrite=True)

for kind, name, options in (
    ("calcium", "calcium.csv", {"n_channels": 3, "duration": 120}),
    ("synaptic", "synaptic.npy", {"duration": 3}),
):
    raw, spikes = datasets.simulate_events(kind, **options)
    if kind == "calcium":
        pd.DataFrame(raw.get_data().T, columns=raw.ch_names).round(3).to_csv(
            folder / name, index=False
        )
    else:
        np.save(folder / name, raw.get_data().astype(np.float32))
    truth = pd.Series(spikes, pd.Index(raw.ch_names, name="channel"), name="sample").explode()
    truth.to_csv(folder / f"{kind}_truth.csv")

mixtures = datasets.simulate_expression(1500, 12)
np.log2(mixtures.expression).to_pandas().round(2).to_csv(folder / "tissues.tsv", sep="\t")
mixtures.proportions.to_pandas().round(3).to_csv(folder / "tissues_truth.csv")
