import os
from pathlib import Path

import matplotlib.pyplot as plt
import mne
import pytest
from hypothesis import settings

import mne_nlbsp as nl

plt.switch_backend("agg")
mne.set_log_level("warning")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def real_data():
    if "MNE_NLBSP_DATA" not in os.environ:
        pytest.skip("needs the real data: set MNE_NLBSP_DATA (see docs/benchmarks.md)")
    return Path(os.environ["MNE_NLBSP_DATA"])


@pytest.fixture(scope="session")
def simulated():
    raw, truth = nl.datasets.simulate_eeg(60, "biosemi16")
    return raw.filter(1, None), truth


@pytest.fixture
def raw(simulated):
    return simulated[0].copy()


@pytest.fixture(scope="session")
def _fitted(simulated):
    return nl.SplineICA().fit(simulated[0])


@pytest.fixture
def ica(_fitted):
    return _fitted.copy()


@pytest.fixture
def meg(real_data):
    path = real_data / "eeg" / "141027_cropped_90Hz_raw.fif"
    return mne.io.read_raw(path, preload=True, verbose="error").filter(1, None, verbose="error")
