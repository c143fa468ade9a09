import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mne_nlbsp as nl
from benchmarks import spike_scores
from mne_nlbsp.core import MinMIDeconvolution, MinMISeparation, SpikeDeconvolution, SplineInfomax
from mne_nlbsp.datasets import (
    saturate,
    separation_snr,
    simulate_events,
    simulate_mixture,
    simulate_post_nonlinear,
    simulate_wiener,
)


def streamed(stream, data, length, axis=0):
    blocks = np.split(data, np.arange(length, data.shape[axis], length), axis)
    return [*map(stream.process, blocks), stream.flush()]


@pytest.fixture(scope="module")
def deconvolved():
    filters = [1, 0.2, -0.2], [0.4, 1], [1, -0.5]
    X = np.hstack([simulate_wiener(2000, numerator=taps)[0] for taps in filters])
    return MinMIDeconvolution().fit(X), X[:300]


@given(st.lists(st.integers(0, 300), max_size=12))
def test_deconvolution_equals_the_whole_signal_for_any_blocks(deconvolved, cuts):
    model, X = deconvolved
    stream, parts, n_in = model.stream(), [], 0
    assert stream.delay == max(own.delay for own in model.filters_) > 0
    for block in np.split(X, sorted(cuts)):
        parts.append(stream.process(block))
        n_in += len(block)
        assert sum(map(len, parts)) == max(n_in - stream.delay, 0)
    assert_allclose(np.vstack([*parts, stream.flush()]), model.transform(X), atol=1e-10)


def test_a_refused_block_changes_nothing(deconvolved):
    model, X = deconvolved
    stream = model.stream()
    first = stream.process(X[:100])
    with pytest.raises(ValueError, match=r"shape \(n_samples, 3\)"):
        stream.process(X[:100].T)
    with pytest.raises(ValueError, match="NaN"):
        stream.process(np.full((5, 3), np.nan))
    whole = np.vstack([first, stream.process(X[100:]), stream.flush()])
    assert_allclose(whole, model.transform(X), atol=1e-10)
    with pytest.raises(ValueError, match="flushed"):
        stream.process(X)


@pytest.mark.parametrize("estimator", [SplineInfomax, MinMISeparation])
def test_separations_have_no_delay(estimator):
    X = simulate_post_nonlinear(4, 3000, distortions=["saturating"])[0]
    model = estimator().fit(X)
    assert_allclose(np.vstack(streamed(model.stream(), X, 77)), model.transform(X), atol=1e-9)


def test_linearizer_and_ica_match_channels_by_name():
    raw = nl.datasets.simulate_eeg(40)[0].apply_function(saturate, "C4")
    linearizer = nl.Linearizer().fit(raw)
    ica = nl.SplineICA(8).fit(raw.copy().filter(1, None))
    ica.exclude = [0]
    raw.reorder_channels(raw.ch_names[::-1])
    raw[3, 70:80] = np.nan
    raw.set_annotations(mne.Annotations(0.5, 0.2, "BAD"))
    for step in (linearizer, ica):
        parts = streamed(step.stream(raw.ch_names), raw.get_data(), 50, axis=1)
        assert_allclose(np.hstack(parts), step.apply(raw.copy()).get_data(), atol=1e-16)
    with pytest.raises(ValueError, match="C4"):
        linearizer.stream(["Fp1"])


@pytest.mark.parametrize("kind", ["calcium", "synaptic", "extracellular", "eeg"])
def test_events_come_within_the_delay_and_match_the_whole_signal(kind, tmp_path):
    raw = simulate_events(kind, 2)[0]
    spikes = nl.deconvolve_spikes(raw, kind=kind)
    spikes.save(tmp_path / "a.npz")
    stream = nl.read_spikes(tmp_path / "a.npz").stream(["trace 1", "other", "trace 0"])
    length = raw.n_times // 700
    parts = streamed(stream, raw.get_data()[[1, 1, 0]], length, axis=1)
    for n_before, part in enumerate(parts):
        assert np.all(min(n_before * length, raw.n_times) - part["sample"] <= stream.delay)
    events = pd.concat(parts, ignore_index=True)
    pd.testing.assert_frame_equal(events, spikes.events, rtol=1e-3)


def test_a_buffer_may_be_filled_again_and_nan_is_a_gap():
    X = simulate_events("synaptic", duration=3)[0].get_data().T
    X[20_000:22_000] = np.nan
    model = SpikeDeconvolution("synaptic", 2e4).fit(X)
    stream, buffer, parts = model.stream(), np.empty(100), []
    for block in X.reshape(-1, 100):
        buffer[:] = block
        parts.append(stream.process(buffer))
    assert_array_equal(
        np.concatenate([*parts, stream.flush()])["sample"], model.infer(X)[0].samples
    )


def test_a_shorter_delay_still_finds_the_calcium_events():
    raw, (truth,) = simulate_events("calcium")
    spikes = nl.deconvolve_spikes(raw)
    stream = spikes.stream(max_delay=2)
    assert stream.delay == 60
    found = pd.concat(streamed(stream, raw.get_data(), 3, axis=1))["sample"].to_numpy()
    assert np.isin(truth[:, None] + [-1, 0, 1], found).any(axis=1).mean() > 0.95
    assert len(found) < 1.2 * len(truth)
    with pytest.raises(ValueError, match="two samples"):
        spikes.stream(max_delay=0)


def test_streamed_events_of_real_traces(real_data):
    traces = [(k, t, fs) for _, k, t, fs, *_ in spike_scores.labelled_traces(real_data)][::2]
    traces += [("calcium", t, fs) for _, t, fs, _ in spike_scores.neurons(real_data)][::8]
    for kind, trace, sfreq in traces:
        model = SpikeDeconvolution(kind, sfreq).fit(trace[:, None])
        whole = model.infer(trace[:, None])[0].samples
        live = np.concatenate(streamed(model.stream(), trace, len(trace) // 500))["sample"]
        assert spike_scores.agreement(live, whole) >= 0.98


@pytest.mark.parametrize("kinds", [("peaked", "flat", "skewed", "bimodal"), ("bimodal",)])
@pytest.mark.parametrize("turned", [False, True])
def test_partial_fit_recovers_from_a_new_mixture(kinds, turned):
    X, sources = simulate_mixture(8, 70_000, kinds, seed=5)
    change = np.random.default_rng(1).normal(size=(8, 8))
    if turned:  # the covariance does not show this one
        change = np.linalg.qr(change)[0] @ np.linalg.lstsq(sources, X)[0]
    X[30_000:] = sources[30_000:] @ change
    model = SplineInfomax()
    for stop in range(250, len(X) + 1, 250):
        assert model.partial_fit(X[stop - 250 : stop]).transform(X[:1]).shape == (1, 8)
        if stop in (30_000, 70_000):
            last = slice(stop - 5000, stop)
            assert separation_snr(model.transform(X[last]), sources[last]).min() > 25


def test_sources_keep_place_and_sign_while_the_mixture_drifts():
    X, sources = simulate_mixture(4, 100_000)
    X += np.linspace(0, 1, len(X))[:, None] * sources * [2, -1, 0.5, 1]
    model = SplineInfomax().fit(X[:10_000])
    before = model.transform(X[:10_000]).T @ sources[:10_000] / 10_000
    unchanged = model.components_.copy()
    assert_array_equal(model.partial_fit(X[10_000:10_100]).components_, unchanged)
    for block in np.array_split(X[10_100:], 90):
        model.partial_fit(block)
    after = np.corrcoef(model.transform(X[-5000:]), sources[-5000:], rowvar=False)[:4, 4:]
    assert np.all(np.sum(np.round(before) * after, axis=1) > 0.9)


def test_partial_fit_survives_silence_and_a_lost_channel():
    X, sources = simulate_mixture(3, 9000)
    X = np.c_[X, X[:, 0] + np.random.default_rng(9).laplace(size=len(X))]
    model = SplineInfomax(memory=2000)
    for block in np.array_split(np.zeros((1000, 4)), 10) + np.array_split(X, 50):
        model.partial_fit(block)
    assert model.n_components_ == 4
    X[:, 3] = 0
    for block in np.array_split(X, 50):
        model.partial_fit(block)
    assert model.n_components_ == 3
    assert separation_snr(model.transform(X), sources).min() > 20
