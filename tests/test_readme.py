import re
import tomllib
from pathlib import Path

import pandas as pd

import mne_nlbsp as nl

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_code_runs_and_finds_the_truth(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", README, re.DOTALL):
        exec(block, names)
    assert nl.read_provenance(names["ica"])[0]["results"]["distorted"] == ["C3"]
    truth = pd.read_csv("datasets/tissues_truth.csv", index_col=0)
    assert nl.datasets.proportion_error(names["proportions"], truth) < 0.05


def test_the_links_lead_somewhere():
    assert [link for link in re.findall(r"\]\((.*?)\)", README) if not (ROOT / link).exists()] == []


def test_the_extras_that_errors_name_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("mne_nlbsp/**/*.py"))
    named = set(re.findall(r'import_extra\("\w+", "(\w+)"', source))
    assert {"abf", "bids"} <= named <= set(extras)


def test_the_citation_has_this_version():
    assert f"\nversion: {nl.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
