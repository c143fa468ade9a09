import subprocess
import sys

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mne_nlbsp as nl
from benchmarks.spike_scores import f1
from mne_nlbsp.cli import main
from mne_nlbsp.core.spikes.estimator import KINDS
from mne_nlbsp.datasets import saturate
from mne_nlbsp.options import KINDS as OFFERED

pytestmark = pytest.mark.filterwarnings("default")  # the command prints its warnings


@pytest.fixture
def recording(tmp_path):
    nl.datasets.simulate_eeg(40, "biosemi16")[0].save(tmp_path / "a_raw.fif")
    return tmp_path / "a_raw.fif"


def run(*arguments):
    return main([str(argument) for argument in arguments])


def names(folder):
    return sorted(path.name for path in folder.glob("*"))


def modules_after(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_imports_nothing_heavy():
    loaded = modules_after("from mne_nlbsp.cli import main; main(['--help'])")
    assert not loaded & {"numpy", "mne", "numba", "scipy", "sklearn", "matplotlib"}


def test_the_core_imports_no_adapter_library():
    assert not modules_after("import mne_nlbsp.core") & {"mne", "xarray", "matplotlib"}


def test_demo(tmp_path, capsys):
    assert run("demo", "--out", tmp_path) == 0
    assert "demo_report.html" in names(tmp_path)
    assert len(nl.read_ica(tmp_path / "demo_ica.fif").exclude) == 1
    assert capsys.readouterr().err.count("mne-nlbsp:") == 0


def test_ica_cleans_the_unfiltered_recording(recording, tmp_path):
    out, before = tmp_path / "out", recording.read_bytes()
    assert run("ica", recording, "--out", out, "--remove", "EOG,ICA003", "--bads", "Oz") == 0
    assert names(out) == ["a_clean_raw.fif", "a_ica.fif", "a_provenance.json", "a_report.html"]
    assert recording.read_bytes() == before
    ica, cleaned = nl.read_ica(out / "a_ica.fif"), mne.io.read_raw(out / "a_clean_raw.fif")
    assert ica.exclude == [0, 3]
    assert "Oz" not in ica.ch_names
    assert (ica.info["highpass"], cleaned.info["highpass"]) == (1, 0)
    expected = ica.apply(mne.io.read_raw(recording, preload=True))
    assert_allclose(cleaned.get_data(), expected.get_data(), atol=1e-10)
    assert nl.read_provenance(out / "a_provenance.json") == nl.read_provenance(cleaned)


def test_outputs_are_replaced_only_when_asked(recording, tmp_path, capsys):
    (tmp_path / "a_report.html").write_text("mine")
    command = "ica", recording, "--out", tmp_path, "--n-components", 3
    assert run(*command) == 1
    assert "a_report.html exists" in capsys.readouterr().err
    assert names(tmp_path) == ["a_raw.fif", "a_report.html"]
    assert (tmp_path / "a_report.html").read_text() == "mine"
    assert run(*command, "--overwrite") == 0
    assert "Spline ICA" in (tmp_path / "a_report.html").read_text()


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError("disk full"), 1), (KeyboardInterrupt, 130)]
)
def test_a_failed_run_leaves_nothing(recording, tmp_path, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    monkeypatch.setattr("mne_nlbsp.viz.report.Report.save", fail)
    assert run("ica", recording, "--out", tmp_path / "out", "--n-components", 2) == status
    assert names(tmp_path / "out") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--n-components", 40], "rank of the data, which is 16"),
        (["--remove", 16], "no component 16"),
        (["--remove", "ecg"], "needs an ECG channel"),
        (["--bads", "Q9"], "no channel Q9"),
        (["--highpass", 90], "half the sampling rate"),
        (["--montage", "nowhere"], "nowhere"),
    ],
)
def test_bad_options_give_one_line(recording, tmp_path, capsys, options, message):
    assert run("ica", recording, "--out", tmp_path / "out", *options) == 1
    errors = capsys.readouterr().err
    assert errors.count("mne-nlbsp: ") == 1
    assert message in errors.splitlines()[-1]


@pytest.mark.parametrize("name", ["gone.edf", "junk.edf", "junk_raw.fif", "junk.txt", "junk.set"])
def test_unreadable_files(tmp_path, capsys, name):
    if name.startswith("junk"):
        (tmp_path / name).write_text("junk")
    assert run("ica", tmp_path / name, "--out", tmp_path / "out") == 1
    assert name in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_nan_under_bad_does_not_spread(raw, tmp_path):
    raw[0, 1280:1408] = np.nan
    raw.set_annotations(mne.Annotations(10, 1, "BAD")).save(tmp_path / "a_raw.fif")
    assert (
        run(
            "ica",
            tmp_path / "a_raw.fif",
            "--out",
            tmp_path,
            "--remove",
            "eog",
            "muscle",
            "--highpass",
            2,
        )
        == 0
    )
    assert np.isnan(mne.io.read_raw(tmp_path / "a_clean_raw.fif").get_data()).sum() == 128


def test_users_text_stays_text(raw, tmp_path):
    raw.set_montage(None).rename_channels({name: f"<b>$_{name}_$" for name in raw.ch_names})
    raw.save(tmp_path / "<i>_raw.fif")
    assert (
        run("ica", tmp_path / "<i>_raw.fif", "--out", tmp_path, "--remove", 0, "--n-components", 3)
        == 0
    )
    page = (tmp_path / "<i>_report.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert "<i>" not in page


@pytest.mark.parametrize("name", ["a-epo.fif", "a.set"])
def test_epoched_files(raw, tmp_path, name):
    epochs = mne.make_fixed_length_epochs(raw, 2.0, preload=True)
    (epochs.save if name.endswith("fif") else epochs.export)(tmp_path / name)
    assert run("ica", tmp_path / name, "--out", tmp_path, "--remove", 0, "--n-components", 4) == 0
    assert len(mne.read_epochs(tmp_path / "a_clean_epo.fif")) == len(epochs)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("eeglab_data.set", "converged"),
        ("test_eximia.nxe", "Clipping in C4, FC4, Oz"),
        ("multiple_annotation_chans.bdf", "Flat"),
        ("test_CA_208_start_stop.vhdr", "converged"),
        ("141027_cropped_90Hz_raw.fif", "support 45 components"),
    ],
)
def test_real_files(real_data, tmp_path, name, said):
    assert run("ica", real_data / "eeg" / name, "--out", tmp_path) == 0
    (report,) = tmp_path.glob("*.html")
    assert said in report.read_text()


def test_linearize_alone_and_before_ica(tmp_path, capsys):
    raw = nl.datasets.simulate_eeg(40)[0].apply_function(saturate, "C4")
    raw.rename_channels({"C4": "<b>"}).save(tmp_path / "a_raw.fif")
    raw = mne.io.read_raw(tmp_path / "a_raw.fif")
    assert run("linearize", tmp_path / "a_raw.fif", "--out", tmp_path) == 0
    assert "Straightened channels: <b>." in capsys.readouterr().out
    expected = nl.read_linearizer(tmp_path / "a_linearizer.json").apply(raw)
    assert_allclose(mne.io.read_raw(tmp_path / "a_linear_raw.fif").get_data(), expected.get_data())
    page = (tmp_path / "a_linear_report.html").read_text()
    assert "<td>&lt;b&gt;</td><td>saturated</td>" in page

    out = tmp_path / "out"
    assert run("ica", tmp_path / "a_raw.fif", "--out", out, "--linearize", "--remove", 0) == 0
    cleaned = mne.io.read_raw(out / "a_clean_raw.fif")
    assert nl.read_provenance(cleaned)[1]["step"] == "Linearizer.apply"
    expected = nl.read_ica(out / "a_ica.fif").apply(expected)
    assert_allclose(cleaned.get_data(), expected.get_data(), atol=1e-10)


def test_spikes_from_text(tmp_path):
    raw = nl.datasets.simulate_events("calcium", 2, 100)[0]
    pd.DataFrame(raw.get_data().T, columns=["=1+1", "<b>µ"]).to_csv(tmp_path / "a.csv", index=False)
    assert (
        run("spikes", tmp_path / "a.csv", "--kind", "Calcium", "--sfreq", 30, "--out", tmp_path)
        == 0
    )
    events, expected = pd.read_csv(tmp_path / "a_events.tsv", sep="\t"), nl.deconvolve_spikes(raw)
    assert events["sample"].tolist() == expected.events["sample"].tolist()
    assert set(events.channel) == {"'=1+1", "<b>µ"}
    activity = mne.io.read_raw(tmp_path / "a_activity_raw.fif")
    assert_allclose(activity.get_data(), expected.activity.get_data(), atol=1e-6)
    assert nl.read_provenance(activity) == nl.read_provenance(tmp_path / "a_spikes_provenance.json")
    assert "<b>" not in (tmp_path / "a_spikes_report.html").read_text()


def test_spikes_from_an_axon_file(real_data, tmp_path):
    assert (
        run(
            "spikes",
            real_data / "originals" / "GroupA.abf",
            "--kind",
            "synaptic",
            "--out",
            tmp_path,
        )
        == 0
    )
    events = pd.read_csv(tmp_path / "GroupA_events.tsv", sep="\t")
    with np.load(real_data / "spikes" / "synaptic_real_A.npz") as labels:
        assert f1(events.onset, labels["spike_times"], "synaptic") > 0.8
    assert set(events.unit) == {"mV"}


def test_blinks_are_found_where_the_eog_channels_miss_them(real_data, tmp_path):
    raw = mne.io.read_raw(real_data / "eeg" / "eeglab_data.set")
    raw.set_channel_types({"EOG1": "eog", "EOG2": "eog"}).save(tmp_path / "a_raw.fif")
    assert run("ica", tmp_path / "a_raw.fif", "--out", tmp_path, "--remove", "eog") == 0
    cleaned = mne.io.read_raw(tmp_path / "a_clean_raw.fif")
    assert cleaned.get_data("FPz").max() < raw.get_data("FPz").max() / 2


def test_the_command_offers_the_kinds_that_the_core_has():
    assert OFFERED == KINDS


def test_a_folder_of_files_gets_a_hint(tmp_path, capsys):
    assert run("ica", tmp_path, "--out", tmp_path / "out") == 1
    assert "Name the files" in capsys.readouterr().err


def test_a_file_with_its_samples_inside_is_read_quietly(raw, tmp_path, capsys):
    raw.set_montage(None).export(tmp_path / "a.set")
    assert run("ica", tmp_path / "a.set", "--out", tmp_path, "--n-components", 3, "--decim", 2) == 0
    assert nl.read_ica(tmp_path / "a_ica.fif").n_samples_ == raw.n_times // 2
    assert "mne-nlbsp:" not in capsys.readouterr().err
