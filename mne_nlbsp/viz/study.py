"""The figures of a study's recordings, side by side."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..core.arrays import Mask
from . import style

_MOST_NAMES = 6


def plot_figures(figures: pd.DataFrame, outlying: Mask) -> Figure:
    """Plot each column as a strip of points, one per row, and name the outlying ones."""
    figure = Figure(figsize=(12, 1.15 * figures.shape[1]), layout="constrained")
    strips = figure.subplots(figures.shape[1], squeeze=False)[:, 0]
    heights = np.arange(len(figures)) * (np.sqrt(5) - 1) / 2 % 1
    for axes, (label, values), flags in zip(strips, figures.items(), outlying.T, strict=True):
        axes.scatter(values, heights, 18, np.where(flags, style.REMOVED, style.MODEL), alpha=0.8)
        for row in np.flatnonzero(flags)[:_MOST_NAMES]:
            side = 1 if values.iloc[row] > (values.min() + values.max()) / 2 else -1
            axes.annotate(
                figures.index[row],
                (values.iloc[row], heights[row]),
                (-6 * side, 0),
                textcoords="offset points",
                ha="right" if side > 0 else "left",
                va="center",
                color=style.REMOVED,
                size=9,
            )
        axes.set_title(label, loc="left", size=10, pad=2)
        axes.set(ylim=(-0.25, 1.25), yticks=[])
        axes.locator_params(
            "x", integer=True, min_n_ticks=1 if np.all(values.dropna() % 1 == 0) else 5
        )
        axes.spines[["left", "right", "top"]].set_visible(False)
    return figure
