"""The work in blocks, on small recordings that lowered limits make count as large."""

import pickle
import warnings

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mne_nlbsp as nl
from mne_nlbsp.cli import main
from mne_nlbsp.datasets import saturate, separation_snr, simulate_eeg, simulate_events
from mne_nlbsp.neuro.fit_copy import highpassed_copy


@pytest.fixture(autouse=True)
def _low_limits(monkeypatch):
    for name, value in {
        "neuro.lazy.MOST_VALUES": 10_000,
        "neuro.recordings._EXCERPT_VALUES": 10_000,
        "neuro.lazy._BLOCK_VALUES": 9000,
        "neuro.samples._VALUES_PER_READ": 20_000,
        "neuro.ica_input._HELD_VALUES": 200_000,
        "neuro.spike_blocks._TILE_VALUES": 20_000,
        "neuro.linearizer._HELD_SAMPLES": 8192,
        "core.spikes.priors._LEARNING_BINS": 40_000,
        "core.spikes.calcium._LEARNING_BINS": 4000,
    }.items():
        monkeypatch.setattr(f"mne_nlbsp.{name}", value)


@pytest.fixture
def unloaded(tmp_path, monkeypatch):
    """Save a recording, and open it in such a way that a read of half of it is an error."""

    def reopen(raw):
        raw.save(tmp_path / "a_raw.fif", fmt="double")
        read, most = mne.io.Raw._read_segment_file, len(raw.ch_names) * raw.n_times // 2

        def guarded(self, data, *arguments):
            assert data.size < most or self.filenames[0].name != "a_raw.fif"
            read(self, data, *arguments)

        monkeypatch.setattr(mne.io.Raw, "_read_segment_file", guarded)
        return mne.io.read_raw(tmp_path / "a_raw.fif")

    return reopen


def saved(raw, folder):
    raw.save(folder / "b_raw.fif", fmt="double", overwrite=True)
    return mne.io.read_raw(folder / "b_raw.fif", preload=True)


def test_ica_is_fitted_on_samples_from_all_over(unloaded):
    raw, truth = simulate_eeg(400, "biosemi16")
    raw.filter(1, None).set_annotations(mne.Annotations(100, 50, "BAD"))
    estimates = raw.get_data()
    raw[:, 12_800:19_200] = np.nan
    lazy = unloaded(raw)
    ica = nl.SplineICA().fit(lazy)
    assert 12_000 < ica.n_samples_ < 20_000
    sources = ica.get_sources(mne.io.RawArray(estimates, raw.info)).get_data()
    assert separation_snr(sources.T, truth["mains"][:, None]) > 20
    assert nl.SplineICA().fit(lazy, decim=1).n_samples_ == 44_800


def test_steps_chain_and_equal_those_on_loaded_data(unloaded, tmp_path):
    raw = simulate_eeg(200)[0].apply_function(saturate, "C4").crop(3)
    raw.apply_function(lambda x: np.minimum(x, np.sort(x)[-30]), "O1")
    raw.set_annotations(mne.Annotations(20, 2, "BAD"))
    raw[2, 2570:2580] = np.nan
    lazy = unloaded(raw)
    with pytest.warns(RuntimeWarning, match="Clipping in O1"):
        linearizer, other = nl.Linearizer().fit(lazy), nl.Linearizer().fit(raw)
    assert linearizer.distorted_ == ["C4"]
    assert linearizer.provenance == other.provenance
    expected = linearizer.apply(raw)
    ica = nl.SplineICA(10).fit(
        expected.copy().filter(1, None, skip_by_annotation="bad", verbose="error")
    )
    ica.exclude = [0, 2]
    ica.apply(expected)

    result = nl.apply_lazily(ica, nl.apply_lazily(linearizer, lazy))
    assert not result.preload
    assert len(lazy.annotations) == 1
    for own in (saved(result, tmp_path), saved(pickle.loads(pickle.dumps(result)), tmp_path)):
        assert_allclose(own.get_data(), expected.get_data(), atol=1e-16)
        assert_allclose(own.annotations.onset, expected.annotations.onset, atol=1e-4)
        assert nl.read_provenance(own) == nl.read_provenance(expected)
    part, same = (r.copy().pick(["C4", "Fp1"]).crop(50, 60) for r in (result, expected))
    assert_allclose(part.get_data(), same.get_data(), atol=1e-16)
    with pytest.raises(ValueError, match="same file"):
        result.save(tmp_path / "a_raw.fif", overwrite=True)


def test_projectors_and_calibration_act_as_on_loaded_data(meg, tmp_path):
    meg.del_proj()
    with warnings.catch_warnings(action="ignore"):  # it is too short
        ica, projectors = nl.SplineICA().fit(meg), mne.compute_proj_raw(meg, n_eeg=0)
    ica.exclude = [1]
    lazy, loaded = nl.apply_lazily(ica, meg), ica.apply(meg.copy())
    for raw in (lazy, loaded):
        raw.pick("meg").add_proj(projectors).apply_proj()
    assert_allclose(lazy.get_data(), loaded.get_data(), atol=1e-22)


def test_a_noise_covariance_is_applied_lazily_too(raw):
    ica = nl.SplineICA(noise_cov=mne.make_ad_hoc_cov(raw.info)).fit(
        raw.set_eeg_reference(projection=True)
    )
    ica.exclude = [0]
    assert_allclose(nl.apply_lazily(ica, raw).get_data(), ica.apply(raw).get_data(), atol=1e-16)


def test_other_steps_are_refused(raw):
    with pytest.raises(ValueError, match="got str"):
        nl.apply_lazily("ica", raw)
    with pytest.raises(ValueError, match="not fitted"):
        nl.apply_lazily(nl.SplineICA(), raw)


def test_the_high_pass_in_blocks_is_that_of_mne():
    raw = simulate_eeg(100, "biosemi16")[0].set_channel_types({"Fp1": "eog"})
    raw.info["bads"] = ["Cz"]
    raw.set_annotations(mne.Annotations([20, 22.5, 60], [2, 1, 0], ["BAD", "BAD", "EDGE"]))
    expected = raw.copy().filter(1, None, skip_by_annotation=("edge", "bad"), verbose="error")
    expected = np.nan_to_num(expected.get_data(reject_by_annotation="NaN"))
    assert_allclose(highpassed_copy(raw, 1.0).get_data(), expected, atol=1e-16)


@pytest.mark.parametrize(
    ("kind", "n_channels", "duration"),
    [("calcium", 7, 300), ("calcium", 2, 2000), ("synaptic", 2, 30), ("extracellular", 1, 20)],
)
def test_spikes_in_tiles(unloaded, tmp_path, kind, n_channels, duration):
    raw = simulate_events(kind, n_channels, duration)[0].crop(0.5)
    raw.set_annotations(mne.Annotations(duration / 3, duration / 20, "BAD"))
    lazy = unloaded(raw)
    spikes, expected = (nl.deconvolve_spikes(own, kind=kind) for own in (lazy, raw))
    assert not spikes.activity.preload
    pd.testing.assert_frame_equal(spikes.events, expected.events, rtol=0.03)
    assert spikes.provenance == expected.provenance
    spikes.save(tmp_path / "a.npz")
    again = nl.read_spikes(tmp_path / "a.npz")
    for activity in (spikes.activity.copy(), again.activity, nl.apply_lazily(again, lazy)):
        assert_allclose(
            saved(activity, tmp_path).get_data(), expected.activity.get_data(), atol=0.03
        )
    for fitted in (saved(spikes.fitted, tmp_path), again.fitted):
        good = (own.get_data(reject_by_annotation="omit") for own in (fitted, expected.fitted))
        assert_allclose(*good, atol=0.1)
    assert spikes.plot(lazy).axes


@pytest.mark.filterwarnings("default")
def test_the_commands_never_load(unloaded, tmp_path):
    raw, truth = simulate_eeg(400, "biosemi16")
    path = unloaded(raw.apply_function(saturate, "C4")).filenames[0]
    for command in ("ica --linearize --remove eog", "linearize --overwrite", "spikes --kind eeg"):
        assert main([*command.split(), "--out", str(tmp_path / "out"), str(path)]) == 0
    before, after = (
        abs(np.corrcoef(r.get_data("Fp1")[0], truth["blinks"])[0, 1])
        for r in (raw, mne.io.read_raw(tmp_path / "out" / "a_clean_raw.fif"))
    )
    assert before > 0.9
    assert after < 0.2


@pytest.mark.parametrize("turned", [False, True])
def test_an_array_file_is_read_in_place(tmp_path, monkeypatch, turned):
    monkeypatch.setattr("mne_nlbsp.neuro.trace_files._MAPPED_VALUES", 1000)
    raw = simulate_events("calcium", 5)[0]
    np.save(
        tmp_path / "a.npy", np.ascontiguousarray(raw.get_data().T) if turned else raw.get_data()
    )
    assert main(f"spikes {tmp_path}/a.npy --kind calcium --sfreq 30 --out {tmp_path}".split()) == 0
    events = pd.read_csv(tmp_path / "a_events.tsv", sep="\t")
    assert_array_equal(events["sample"], nl.deconvolve_spikes(raw).events["sample"])
