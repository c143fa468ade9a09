"""The three experiments of Pierani et al. (2000), with both solvers and AMICA.

Run ``python -m benchmarks.pierani``. The figures go to benchmarks/results/.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.io import wavfile

from mne_nlbsp.core import SplineInfomax
from mne_nlbsp.datasets import separation_snr
from mne_nlbsp.viz import plot_infomax_curves

from .common import RESULTS, real_data, show, timed

N_SAMPLES = 60_000
SOLVERS = ("tuned", "published")


def experiments(speech_folder, seed=0):
    """Yield the names of two sources, the sources, and their random mixture."""
    rng = np.random.default_rng(seed)

    def voice(speaker):
        files = sorted(speech_folder.glob(f"*_{speaker}_*.wav"))
        return np.concatenate([wavfile.read(path)[1] for path in files])[:N_SAMPLES]

    others = {
        "male speech": voice("aew"),
        "uniform noise": rng.uniform(-1, 1, N_SAMPLES),
        "bi-constant noise": rng.choice([-1.0, 1.0], N_SAMPLES),
    }
    for name, other in others.items():
        sources = np.column_stack([voice("axb"), other]).astype(float)
        sources /= sources.std(axis=0)
        yield ("female speech", name), sources, sources @ rng.normal(size=(2, 2))


def main():
    """Print the scores, and draw the paper's Figure 1 for each solver."""
    import jamica  # here, so that the tests can use `experiments` without the peer

    figures = {solver: Figure(figsize=(9, 10), layout="constrained") for solver in SOLVERS}
    panels = {solver: figure.subplots(6, 3) for solver, figure in figures.items()}
    rows = {}
    for number, (names, sources, mixture) in enumerate(experiments(real_data() / "speech")):
        row = rows[" + ".join(names)] = {}
        for solver in SOLVERS:
            model = SplineInfomax(solver=solver).fit(mixture)
            row[f"{solver}, s"] = timed(partial(model.fit, mixture))[0]
            found = model.transform(mixture)
            row[f"{solver}, dB"] = separation_snr(found, sources).min()
            match = np.abs(np.corrcoef(found.T, sources.T)[:2, 2:]).argmax(axis=1)
            labels = [f"({'abc'[number]}) {names[i]}" for i in match]
            plot_infomax_curves(found, model.densities_, labels, panels[solver][2 * number :][:2])
        with warnings.catch_warnings(action="ignore"):
            run = partial(jamica.amica, mixture.T, whiten=True, random_state=0, max_iter=1000)
            row["amica, s"], (_, _, found) = timed(run)
        row["amica, dB"] = separation_snr(found.T, sources).min()
    show("pierani", "The worse source of each experiment", pd.DataFrame(rows).T)

    for solver, figure in figures.items():
        titles = "Input density", "Learned curve", "Output density"
        for axes, title in zip(panels[solver][0], titles, strict=True):
            axes.set_title(title)
        figure.suptitle(f'solver="{solver}"')
        figure.savefig(RESULTS / f"pierani-{solver}.png", dpi=80)


if __name__ == "__main__":
    main()
