"""Overviews of components for reports. They bypass pyplot, so no window ever opens."""

from collections.abc import Sequence

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.signal import welch

from ..core.arrays import Floats
from . import style
from .densities import draw_density

_ROW_INCHES, _MARGIN_INCHES, _WIDTH_INCHES = 1.15, 0.45, 12.0
_SPECTRUM_SAMPLES = 200_000
_TOP_FREQUENCY = 100.0


def plot_component_rows(
    labels: Sequence[str],
    removed: Sequence[bool],
    maps: Floats,
    layout: mne.Info | None,
    sources: Floats,
    sfreq: float,
    n_shown: int,
    grid: Floats,
    pdf: Floats,
) -> Figure:
    """Plot a row per component: map, first ``n_shown`` samples, spectrum and density.

    ``maps`` has a row per component and a column per channel of ``layout``. With no
    layout, the weights are drawn as bars.
    """
    n = len(labels)
    height = n * _ROW_INCHES + 2 * _MARGIN_INCHES
    figure = Figure(figsize=(_WIDTH_INCHES, height))
    bottom, row_height = _MARGIN_INCHES / height, _ROW_INCHES / height
    # Traces and spectra share one axes each, since making axes is what takes the time.
    traces = figure.add_axes((0.235, bottom, 0.43, n * row_height), title="Time course")
    spectra = figure.add_axes((0.685, bottom, 0.15, n * row_height), title="Spectrum (dB)")
    frequencies, power = welch(
        sources[:, :_SPECTRUM_SAMPLES], sfreq, nperseg=min(int(2 * sfreq), sources.shape[1])
    )
    band = (frequencies >= 1) & (frequencies <= min(_TOP_FREQUENCY, 0.45 * sfreq))
    decibels = 10 * np.log10(power[:, band] + 1e-30)

    for i in range(n):
        level = n - 1 - i
        low = bottom + level * row_height
        colour = style.REMOVED if removed[i] else style.TRACE
        figure.text(
            0.005, low + row_height / 2, labels[i], va="center", color=colour, parse_math=False
        )
        _draw_map(figure.add_axes((0.125, low, 0.1, 0.95 * row_height)), maps[i], layout)
        for axes, x, y in (
            (traces, np.arange(n_shown) / sfreq, sources[i, :n_shown]),
            (spectra, frequencies[band], decibels[i]),
        ):
            if len(x):
                axes.plot(x, level + 0.1 + 0.8 * _unit_range(y), color=colour, linewidth=0.7)
        density = figure.add_axes((0.85, low + 0.08 * row_height, 0.14, 0.84 * row_height))
        draw_density(density, sources[i], grid[i], pdf[i], log=True)
        density.set_axis_off()
        if i == 0:
            density.set_title("Log density", y=1.07)

    for axes, unit in ((traces, "Seconds"), (spectra, "Hz")):
        axes.set(ylim=(0, n), yticks=[], xmargin=0)
        axes.set_xlabel(unit, labelpad=1)
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.grid(axis="x", color="0.92")
    return figure


def plot_overlay(times: Floats, before: Floats, after: Floats, names: Sequence[str]) -> Figure:
    """Plot channels before and after a step, one above the other."""
    figure = Figure(figsize=(_WIDTH_INCHES, len(names) * _ROW_INCHES + 0.9), layout="constrained")
    rows = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for axes, old, new, name in zip(rows, before, after, names, strict=True):
        axes.plot(times, old, color=style.REMOVED, linewidth=0.8, label="before")
        axes.plot(times, new, color=style.TRACE, linewidth=0.8, label="after")
        axes.set(yticks=[], xmargin=0)
        axes.set_ylabel(name, parse_math=False)
    axes.set_xlabel("Seconds of the data in use")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def span_around_peak(rows: Floats, length: int) -> slice:
    """Return up to ``length`` samples around the largest absolute value of any row."""
    peak = int(np.abs(rows).max(axis=0).argmax())
    first = max(min(peak - length // 2, rows.shape[1] - length), 0)
    return slice(first, min(first + length, rows.shape[1]))


def _unit_range(values: Floats) -> Floats:
    return (values - values.min()) / (np.ptp(values) or 1.0)


def _draw_map(axes: Axes, weights: Floats, layout: mne.Info | None) -> None:
    if layout is None:
        axes.stairs(weights, fill=True, color=style.MODEL)
        axes.set_axis_off()
    else:
        mne.viz.plot_topomap(weights, layout, axes=axes, contours=0, res=48, show=False)
