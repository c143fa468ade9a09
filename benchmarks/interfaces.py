"""Every public function and command on tiny and large inputs, beside a peer or plain reading.

Run ``python -m benchmarks.interfaces``, or name ``functions`` or ``commands``.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import xarray as xr
from oasis.functions import deconvolve as oasis
from sklearn.decomposition import NMF, FastICA

import mne_nlbsp as nl
import mne_nlbsp.xarray
from mne_nlbsp import datasets
from mne_nlbsp.core import MinMIDeconvolution, MinMISeparation, SpikeDeconvolution, SplineInfomax

from .common import run_parts, show, time_command, timed

#: Seconds of EEG and its montage; ROIs and seconds; features and samples; sources and samples.
SIZES = {
    "tiny": ((20, "biosemi16"), (2, 60), (500, 8), (3, 2000)),
    "large": ((2000, "biosemi64"), (1000, 600), (30_000, 200), (16, 300_000)),
}


def _write_inputs(folder, size):
    eeg, calcium, genes, _ = SIZES[size]
    raw = datasets.simulate_eeg(*eeg, seed=11)[0].apply_function(datasets.saturate, "C3")
    raw.save(folder / "eeg_raw.fif")
    traces = datasets.simulate_events("calcium", *calcium, noise=0.2, seed=11)[0]
    np.save(folder / "F.npy", traces.get_data().astype(np.float32))
    pd.DataFrame(traces.get_data()[:200].T).add_prefix("roi").round(4).to_csv(
        folder / "F.csv", index=False
    )
    table = np.log2(datasets.simulate_expression(*genes, 4, seed=11).expression)
    table.to_pandas().round(4).to_csv(folder / "genes.tsv", sep="\t")
    return raw, traces, table


def _calls(folder, size):
    """Return each function's call, the name of what it is set against, and that one's call."""
    raw, traces, table = _write_inputs(folder, size)
    filtered = raw.copy().filter(1, None)
    ica, linearizer = nl.SplineICA().fit(filtered), nl.Linearizer().fit(raw)
    spikes, ica.exclude = nl.deconvolve_spikes(traces), [0]
    mixture = datasets.simulate_mixture(*SIZES[size][3], seed=11)[0]
    bent = datasets.simulate_post_nonlinear(*SIZES[size][3], seed=11)[0]
    column = datasets.simulate_wiener(len(mixture), seed=11)[0]
    single = mne.io.RawArray(column.T, mne.create_info(1, 1000.0))
    rois = xr.DataArray(traces.get_data(), dims=("roi", "time"))
    plain = mne.preprocessing.ICA(method="fastica", max_iter=200, rng=0)
    spikes.save(saved := folder / "spikes.npz")
    ica.save(folder / "a_ica.fif")
    linearizer.save(folder / "a.json")

    reading = "reading the file", lambda: mne.io.read_raw(folder / "eeg_raw.fif", preload=True)
    mne_apply = "MNE's apply", lambda: mne.preprocessing.ICA.apply(ica, raw.copy())
    fastica = "FastICA", lambda: FastICA(random_state=0).fit_transform(mixture)
    pooling = "OASIS", lambda: [oasis(trace, penalty=1) for trace in rois.values]
    published = (
        "published solver",
        lambda: MinMIDeconvolution(solver="published").fit_transform(column),
    )
    return {
        "SplineICA.fit": (
            lambda: nl.SplineICA().fit(filtered),
            "FastICA",
            lambda: plain.fit(filtered),
        ),
        "SplineICA.apply": (lambda: ica.apply(raw.copy()), *mne_apply),
        "SplineICA.get_sources": (
            lambda: ica.get_sources(raw),
            "MNE's",
            lambda: mne.preprocessing.ICA.get_sources(ica, raw),
        ),
        "apply_lazily, loaded": (lambda: nl.apply_lazily(ica, raw).load_data(), *mne_apply),
        "read_ica": (
            lambda: nl.read_ica(folder / "a_ica.fif"),
            "MNE's",
            lambda: mne.preprocessing.read_ica(folder / "a_ica.fif"),
        ),
        "Linearizer.fit": (
            lambda: nl.Linearizer().fit(raw),
            "SplineICA.fit",
            lambda: nl.SplineICA().fit(filtered),
        ),
        "Linearizer.apply": (lambda: linearizer.apply(raw), *reading),
        "read_linearizer": (lambda: nl.read_linearizer(folder / "a.json"), *reading),
        "annotate_clipping": (lambda: nl.annotate_clipping(raw), *reading),
        "read_provenance": (lambda: nl.read_provenance(folder / "a_ica.fif"), *reading),
        "deconvolve": (lambda: nl.deconvolve(single), *published),
        "deconvolve_spikes": (lambda: nl.deconvolve_spikes(traces), *pooling),
        "Spikes.annotations": (
            lambda: type(spikes).annotations.func(spikes),
            "bare Annotations",
            lambda: mne.Annotations(spikes.events.time, 0, "spike"),
        ),
        "Spikes.save": (
            lambda: spikes.save(saved, overwrite=True),
            "np.save",
            lambda: np.save(folder / "b.npy", [rois.values] * 2),
        ),
        "read_spikes": (
            lambda: nl.read_spikes(saved),
            "np.load",
            lambda: np.load(folder / "b.npy"),
        ),
        "read_expression": (
            lambda: nl.read_expression(folder / "genes.tsv"),
            "pandas",
            lambda: pd.read_table(folder / "genes.tsv", index_col=0),
        ),
        "unmix_expression": (
            lambda: nl.unmix_expression(table, 4),
            "NMF",
            lambda: NMF(4, max_iter=300).fit(2**table.values),
        ),
        "SplineInfomax": (lambda: SplineInfomax().fit_transform(mixture), *fastica),
        "MinMISeparation": (
            lambda: MinMISeparation().fit_transform(bent),
            "published solver",
            lambda: MinMISeparation(solver="published").fit_transform(bent),
        ),
        "MinMIDeconvolution": (lambda: MinMIDeconvolution().fit_transform(column), *published),
        "SpikeDeconvolution": (
            lambda: SpikeDeconvolution("calcium", 30).fit_transform(rois.T.values),
            *pooling,
        ),
        "nlbsp.ica": (lambda: xr.DataArray(mixture).nlbsp.ica("dim_0"), *fastica),
        "nlbsp.deconvolve_spikes": (lambda: rois.nlbsp.deconvolve_spikes(sfreq=30), *pooling),
        "the same, on Dask": (
            lambda: rois.chunk().nlbsp.deconvolve_spikes(sfreq=30).activity.compute(),
            *pooling,
        ),
    }


def _warm_seconds(call):
    first = timed(call)[0]
    return first if first > 3 else timed(call, 3)[0]


def functions():
    """Time each function."""
    rows = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for name, (call, peer, its_call) in _calls(Path(folder), size).items():
                ours, theirs = _warm_seconds(call), _warm_seconds(its_call)
                figures = {f"{size}, ms": 1000 * ours, f"{size}, ratio": ours / theirs}
                rows.setdefault(name, {"against": peer}).update(figures)
    show("interfaces-functions", "Functions", pd.DataFrame.from_dict(rows, orient="index"))


def commands():
    """Time each command whole, beside a process that only reads its input."""
    read_fif = "import mne; mne.io.read_raw('{}', preload=True)"
    read_text = "import pandas; pandas.read_csv('{}', sep='{}')"
    cases = {
        "ica --remove eog": ("eeg_raw.fif", read_fif),
        "linearize": ("eeg_raw.fif", read_fif),
        "spikes --kind calcium --sfreq 30": ("F.npy", "import numpy; numpy.load('{}')"),
        "spikes --sfreq 30 --kind calcium": ("F.csv", read_text),
        "unmix": ("genes.tsv", read_text),
    }
    rows = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            _write_inputs(Path(folder), size)
            for words, (name, code) in cases.items():
                (command, *options), path = words.split(), Path(folder) / name
                reader = [
                    sys.executable,
                    "-c",
                    code.format(path, "," if name == "F.csv" else r"\t"),
                ]
                rows.setdefault(f"{command} {name}", {}).update(
                    {
                        f"{size}, s": min(time_command(command, path, *options) for _ in range(2)),
                        f"{size}, reading": timed(
                            partial(subprocess.run, reader, capture_output=True, check=True), 2
                        )[0],
                    }
                )
    show("interfaces-commands", "Whole processes", pd.DataFrame(rows).T)


if __name__ == "__main__":
    run_parts(__doc__, [functions, commands])
