"""Recordings as they really come."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mne_nlbsp as nl
from mne_nlbsp.datasets import separation_snr, simulate_mixture
from mne_nlbsp.neuro.clipping import mark_clipping


def sources(ica, raw):
    return ica.get_sources(raw).get_data().T


def as_raw(mixture, types="eeg"):
    info = mne.create_info(mixture.shape[1], 100.0, types)
    with info._unlock():
        info["highpass"] = 1.0
    return mne.io.RawArray(mixture.T.copy(), info)


def assert_apply_is_identity(ica, raw):
    data = raw.get_data()
    change = ica.apply(raw.copy()).get_data() - data
    assert np.all(np.abs(change).max(axis=1) <= 1e-6 * np.abs(data).max(axis=1) + 1e-25)


def interpolated(raw):
    raw.info["bads"] = ["C3", "Pz"]
    return raw.interpolate_bads(origin=(0, 0, 0.04))


def projected(raw):
    return raw.add_proj(mne.compute_proj_raw(raw, n_eeg=3)).apply_proj()


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("step", "rank"), [(mne.io.Raw.set_eeg_reference, 15), (interpolated, 14), (projected, 13)]
)
def test_rank_is_measured(raw, tmp_path, step, rank, saved):
    raw = step(raw)
    if saved:
        raw.save(tmp_path / "a_raw.fif")
        raw = mne.io.read_raw(tmp_path / "a_raw.fif", preload=True)
    ica = nl.SplineICA().fit(raw)
    assert ica.rank_ == ica.n_components_ == rank
    assert_apply_is_identity(ica, raw)
    with pytest.raises(ValueError, match=f"rank of the data, which is {rank}"):
        nl.SplineICA(rank + 1).fit(raw)


def test_rank_of_a_16_bit_file(real_data):
    raw = mne.io.read_raw(real_data / "eeg" / "rest30.edf", preload=True).filter(1, None)
    assert nl.SplineICA().fit(raw).rank_ == 29


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*samples support")
def test_rank_after_maxwell_filtering(meg, tmp_path):
    meg.del_proj().info["bads"] = []
    filtered = mne.preprocessing.maxwell_filter(
        meg, origin=(0, 0, 0), coord_frame="meg", verbose="error"
    )
    filtered.save(tmp_path / "a_raw.fif")
    filtered = mne.io.read_raw(tmp_path / "a_raw.fif", preload=True).pick("meg")
    ica = nl.SplineICA().fit(filtered)
    assert ica.rank_ == filtered.info["proc_history"][0]["max_info"]["sss_info"]["nfree"]
    assert_apply_is_identity(ica, filtered)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_short_meg_recording_is_reduced(meg):
    with pytest.warns(RuntimeWarning, match="900 samples support 45 components"):
        ica = nl.SplineICA().fit(meg)
    assert ica.n_components_ == 45
    assert_apply_is_identity(ica, meg)


@pytest.mark.parametrize(
    ("types", "gains"),
    [
        ("eeg", [1e-1] + [1e-5] * 5),
        ("eeg", [20.0] * 6),
        (["eeg", "eeg", "mag", "mag", "grad", "grad"], [1e-5, 1e-5, 1e-13, 1e-13, 1e-11, 1e-11]),
    ],
)
def test_units_do_not_matter(types, gains):
    mixture, truth = simulate_mixture(6, 6000)
    raw = as_raw(mixture * gains, types)
    ica = nl.SplineICA().fit(raw)
    assert separation_snr(sources(ica, raw), truth).min() > 27
    assert_apply_is_identity(ica, raw)


def test_flat_and_duplicated_channels_are_named(raw):
    raw[2, :], raw[5, :] = 3e-5, -2 * raw.get_data(0)
    with pytest.warns(RuntimeWarning) as caught:
        ica = nl.SplineICA().fit(raw)
    flat, copied = (str(warning.message) for warning in caught)
    assert raw.ch_names[2] in flat
    assert f"{raw.ch_names[5]} = {raw.ch_names[0]}" in copied
    assert ica.n_components_ == 14
    assert nl.read_provenance(ica)[0]["warnings"] == [flat, copied]
    assert_apply_is_identity(ica, raw)


def test_an_electrode_pop_leaves_the_components(ica, raw):
    popped = raw.copy()
    popped[4, 2000:2100] = 1000 * raw.get_data(4).std() * np.exp(-np.arange(100) / 15)
    fitted = nl.SplineICA().fit(popped)
    assert 50 < fitted.n_outliers_ < 200
    assert np.median(separation_snr(sources(fitted, raw), sources(ica, raw))) > 25


@pytest.mark.parametrize(("sample", "value"), [(0, np.nan), (320, -np.inf)])
def test_nonfinite_values_are_located(raw, sample, value):
    raw[3, sample] = value
    with pytest.raises(ValueError, match=f"{raw.ch_names[3]} is {value} at {sample / 128:.3f} s"):
        nl.SplineICA().fit(raw)
    with pytest.raises(ValueError, match=f"{raw.ch_names[3]} is .* of epoch {sample // 128}"):
        nl.SplineICA().fit(mne.make_fixed_length_epochs(raw))


@pytest.mark.parametrize("value", [np.nan, 1e6])
def test_what_is_under_bad_has_no_effect(raw, value):
    raw.set_annotations(mne.Annotations(10, 2, "BAD_gap"))
    expected = nl.SplineICA().fit(raw)
    raw[1, 1280:1536] = value
    ica = nl.SplineICA().fit(raw)
    assert_array_equal(ica.get_components(), expected.get_components())
    assert np.isfinite(ica.apply(raw, exclude=[0]).get_data([0, 2])).all()


def test_too_few_samples(raw):
    with pytest.raises(ValueError, match=r"60 usable samples.*at least 100"):
        nl.SplineICA().fit(raw, stop=60)
    raw.set_annotations(mne.Annotations(0, 60, "bad"))
    with pytest.raises(ValueError, match=r"0 usable samples.*at least 100"):
        nl.SplineICA().fit(raw)


def test_channels_are_matched_by_name(raw):
    raw.info["bads"] = ["Cz"]
    ica = nl.SplineICA().fit(raw, picks=raw.ch_names[::-1])
    assert "Cz" in ica.ch_names
    expected = ica.apply(raw.copy(), exclude=[0])
    assert not np.allclose(expected.get_data("Cz"), raw.get_data("Cz"), atol=0)
    shuffled = raw.copy().reorder_channels(list(np.roll(raw.ch_names, 5)))
    assert_allclose(sources(ica, shuffled), sources(ica, raw), atol=1e-9)
    cleaned = ica.apply(shuffled, exclude=[0])
    assert_allclose(cleaned.get_data(raw.ch_names), expected.get_data(), atol=1e-15)
    with pytest.raises(ValueError, match="lack channels that the fit used: Oz"):
        ica.apply(raw.drop_channels("Oz"))


def test_unloaded_data_stay_unloaded(ica, raw, tmp_path):
    raw.save(tmp_path / "a_raw.fif", fmt="double")
    lazy = mne.io.read_raw(tmp_path / "a_raw.fif")
    fitted = nl.SplineICA().fit(lazy)
    assert not lazy.preload
    assert_allclose(fitted.get_components(), ica.get_components())
    with pytest.raises(RuntimeError, match="load"):
        fitted.apply(lazy)


def test_threads_do_not_matter(raw):
    one, two = (nl.SplineICA(n_jobs=n).fit(raw).get_components() for n in (1, 2))
    assert_array_equal(one, two)


def test_real_clipping_is_found_and_left_out(real_data):
    raw = mne.io.read_raw(real_data / "eeg" / "test_eximia.nxe", preload=True)
    spans = nl.annotate_clipping(raw)
    assert {name for (name,) in spans.ch_names} == {"FC4", "Oz", "C4"}
    with pytest.warns(RuntimeWarning) as caught:
        ica = nl.SplineICA(20).fit(raw)
    assert any("Clipping in" in str(warning.message) for warning in caught)
    assert ica.n_samples_ < raw.n_times


@pytest.mark.parametrize("date", [None, 1e9])
@pytest.mark.parametrize(
    "annotate", [mark_clipping, lambda r: r.set_annotations(nl.annotate_clipping(r))]
)
def test_clipped_spans_stay_on_their_samples(raw, tmp_path, date, annotate):
    raw[0, 1000:1020] = 1e-3
    raw.set_meas_date(date).crop(3)
    annotate(raw)
    raw.save(tmp_path / "a_raw.fif")
    for inst in (raw, mne.io.read_raw(tmp_path / "a_raw.fif")):
        hidden = np.isnan(inst.get_data(0, reject_by_annotation="NaN")[0])
        assert_array_equal(np.flatnonzero(hidden), np.arange(1000, 1020) - 3 * 128)


def test_arrays_are_pointed_to_the_core():
    with pytest.raises(ValueError, match=r"mne_nlbsp\.core"):
        nl.SplineICA().fit(np.zeros((3, 1000)))
