import json

import mne
import numpy as np
import pytest

import mne_nlbsp as nl
from mne_nlbsp import provenance


def steps(source):
    return [record["step"] for record in nl.read_provenance(source)]


def test_the_record_of_a_fit(ica, raw):
    (record,) = nl.read_provenance(ica)
    assert record["format"] == 1
    assert record["versions"]["mne"] == mne.__version__
    assert record["parameters"]["solver"] == "tuned"
    assert record["channels"] == raw.ch_names
    assert record["input_digest"] == provenance.digest(raw.get_data())
    assert record["convergence"]["converged"]
    assert steps(raw) == []


def test_steps_append_and_survive_anonymising_and_saving(ica, raw, tmp_path):
    raw.info["description"] = "visit 3"
    ica.apply(raw, exclude=[0])
    assert raw.info["description"] == "visit 3"
    second = nl.SplineICA().fit(raw)
    second.apply(raw)
    expected = ["SplineICA.fit", "SplineICA.apply"] * 2
    raw.set_meas_date(1e9).anonymize()
    epochs = mne.make_fixed_length_epochs(raw)
    for name, inst in {
        "a_raw.fif": raw,
        "a-epo.fif": epochs,
        "a-ave.fif": epochs.average(),
    }.items():
        inst.save(tmp_path / name)
        assert steps(inst) == steps(tmp_path / name) == expected
    second.save(tmp_path / "a_ica.fif")
    assert steps(str(tmp_path / "a_ica.fif")) == expected[:3]
    assert nl.read_provenance(raw)[1]["parameters"]["removed"] == [0]


def test_sources_carry_it(ica, raw):
    assert steps(ica.get_sources(raw)) == ["SplineICA.fit", "SplineICA.get_sources"]
    assert steps(raw) == []


def test_data_with_different_histories_still_join(ica, raw):
    other = raw.copy().pick([0]).rename_channels({"Fp1": "extra"})
    cleaned = ica.apply(raw.copy())
    assert len(steps(cleaned.copy().add_channels([other]))) == 2
    assert len(steps(mne.concatenate_raws([cleaned, raw]))) == 2


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*samples support")
def test_meg_is_not_taken_for_maxwell_filtered(meg, tmp_path):
    with meg.info._unlock():
        meg.info["proc_history"] = []
    nl.SplineICA(5).fit(meg).apply(meg).save(tmp_path / "a_raw.fif")
    assert meg.info["proc_history"] == []
    assert len(steps(tmp_path / "a_raw.fif")) == 2


def test_awkward_text_and_numpy_values_can_be_saved(raw, tmp_path):
    raw.rename_channels({"Cz": "C;z"})
    ica = nl.SplineICA(np.int64(4), tol=np.float32(0.1)).fit(raw, decim=np.int64(2))
    ica.apply(raw, exclude=np.array([1])).save(tmp_path / "a_raw.fif")
    ica.save(tmp_path / "a_ica.fif")
    for name in ("a_raw.fif", "a_ica.fif"):
        assert "C;z" in nl.read_provenance(tmp_path / name)[0]["channels"]


def test_it_names_no_file_or_person(raw, tmp_path):
    raw.info["subject_info"] = {"last_name": "Secret"}
    raw.save(tmp_path / "secret_raw.fif")
    text = json.dumps(
        nl.read_provenance(nl.SplineICA().fit(mne.io.read_raw(tmp_path / "secret_raw.fif")))
    )
    assert "secret" not in text.lower()
    assert tmp_path.name not in text


def test_exports_get_a_sidecar(ica, raw, tmp_path):
    ica.apply(raw).export(tmp_path / "a.edf")
    assert steps(tmp_path / "a.edf") == []
    nl.write_provenance(raw, tmp_path / "a.edf")
    assert nl.read_provenance(tmp_path / "a.edf") == nl.read_provenance(raw)
    with pytest.raises(FileExistsError):
        nl.write_provenance(raw, tmp_path / "a.edf")


@pytest.mark.parametrize(("text", "message"), [('[{"format": 2}]', "Upgrade"), ("[{", "damaged")])
def test_unreadable_records(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        nl.read_provenance(tmp_path / "a.json")
