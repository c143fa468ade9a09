"""Draw overview.png from the public data: ``python docs/figures/overview.py``."""

from pathlib import Path

import matplotlib.pyplot as plt
import mne
import numpy as np

import mne_nlbsp as nl
from mne_nlbsp.viz.style import DATA, MODEL, REMOVED, TRACE

mne.set_log_level("error")
plt.rcParams |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
figure, panels = plt.subplots(
    1, 4, figsize=(13, 2.7), layout="constrained", width_ratios=[3, 3, 3, 2]
)


def draw(axes, raw, channel, start, stop, label, **style):
    """Plot some seconds of one channel."""
    part = raw.copy().crop(start, stop)
    axes.plot(part.times, part.get_data(channel)[0], label=label, **{"linewidth": 0.9} | style)
    axes.set(yticks=[], xlabel="Seconds", xmargin=0, ymargin=0.3)


eeg = nl.datasets.fetch_eeg()
filtered = eeg.copy().filter(1, None)
ica = nl.SplineICA().fit(filtered)
ica.exclude = [np.abs(ica.score_sources(filtered, "FPz")).argmax()]
draw(panels[0], eeg, "FPz", 161, 169, "recorded", color=REMOVED)
draw(panels[0], ica.apply(eeg.copy()), "FPz", 161, 169, "cleaned", color=TRACE)

bent = eeg.copy().apply_function(nl.datasets.saturate, "Cz")
draw(panels[1], eeg, "Cz", 20, 21.2, "true", color=DATA, linewidth=4)
draw(panels[1], bent, "Cz", 20, 21.2, "saturated", color=REMOVED)
draw(panels[1], nl.Linearizer().fit(bent).apply(bent), "Cz", 20, 21.2, "restored", color=TRACE)

neuron, times = nl.datasets.fetch_calcium()
found = nl.deconvolve_spikes(neuron).events.time
start = np.median(times) - 20
draw(panels[2], neuron, "neuron", start, start + 40, "dF/F", color=DATA)
for events, height, colour, label in (
    (found, 0.1, MODEL, "found"),
    (times, 0.03, TRACE, "electrode"),
):
    shown, place = events[(events > start) & (events < start + 40)], panels[2].get_xaxis_transform()
    panels[2].plot(
        shown - start, np.full(len(shown), height), "|", color=colour, transform=place, label=label
    )

data = nl.datasets.fetch_gse19830()
mixed = data.isel(sample=data.proportions.max("component") < 1)
markers = {"Liver": ["Alb"], "Brain": ["Mbp"], "Lung": ["Sftpc"]}
estimates = nl.unmix_expression(mixed.expression, markers=markers).proportions
panels[3].axline((0, 0), slope=1, color=DATA)
for tissue, colour in zip(markers, (REMOVED, MODEL, TRACE), strict=True):
    panels[3].plot(
        *(own.sel(component=tissue) for own in (mixed.proportions, estimates)),
        ".",
        color=colour,
        label=tissue,
    )
panels[3].set(xlabel="True proportion", ylabel="Blind estimate")

titles = "Blinks removed", "A channel straightened", "Spikes from calcium", "Tissues in mixtures"
for axes, title in zip(panels, titles, strict=True):
    axes.set_title(title, loc="left", weight="bold")
    axes.legend(
        loc="upper left",
        ncols=1 if axes is panels[3] else 3,
        fontsize=9,
        borderpad=0,
        handlelength=1,
    )
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
