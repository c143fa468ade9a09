"""Figures of the Dataset that `unmix_expression` returns."""

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from . import style

if TYPE_CHECKING:
    import xarray as xr

_MOST_LABELS, _MOST_GENES, _NAMED_MARKERS, _MOST_COUNTS = 80, 4000, 3, 15


def plot_proportions(result: "xr.Dataset") -> Figure:
    """Plot each sample's proportions as a stacked bar."""
    proportions, names = result["proportions"].to_numpy(), result["sample"].to_numpy()
    figure, axes = plt.subplots(figsize=(12, 4), layout="constrained")
    tops, edges = proportions.cumsum(axis=1), np.arange(len(names) + 1) - 0.5
    bars = [
        axes.stairs(top, edges, baseline=top - own, fill=True)
        for top, own in zip(tops.T, proportions.T, strict=True)
    ]
    labelled = np.arange(0, len(names), -(-len(names) // _MOST_LABELS))
    if len(labelled) == len(names):
        axes.vlines(edges, 0, 1, color="white")
    axes.set_xticks(labelled, names[labelled].astype(str), rotation=90, size=8, parse_math=False)
    axes.set(xlim=edges[[0, -1]], ylim=(0, 1), ylabel="Proportion")
    legend = figure.legend(
        bars[::-1], list(result["component"].to_numpy()[::-1]), loc="outside right upper"
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def plot_simplex(result: "xr.Dataset") -> Figure:
    """Plot the bright genes by their share in each component, and name the best markers."""
    profiles, names = np.nan_to_num(result["profiles"].to_numpy()), result["component"].to_numpy()
    totals = profiles.sum(axis=1) + 1e-300
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(names)) - (len(names) == 2) / 2) / len(names)
    corners = np.column_stack([np.cos(angles), np.sin(angles)])
    points = profiles / totals[:, None] @ corners
    bright = np.argsort(-totals)[: min(_MOST_GENES, len(totals) // 2 + 500)]
    if len(names) == 2:  # the simplex is a line, so spread the genes by brightness
        points[:, 1] = np.argsort(np.argsort(totals)) / len(totals) - 1.05

    figure, axes = plt.subplots(figsize=(7, 6), layout="constrained")
    axes.fill(*corners.T, fill=False, color=style.DATA)
    axes.plot(*points[bright].T, ".", color=style.DATA, markersize=2)
    ids = result["feature"].to_numpy().astype(str)[bright]
    for i, (corner, markers) in enumerate(zip(corners, result["markers"].to_numpy(), strict=True)):
        axes.plot(
            *points[bright][np.isin(ids, markers.astype(str))].T, ".", color=f"C{i}", markersize=5
        )
        label = "\n".join([names[i].upper(), *markers[:_NAMED_MARKERS]])
        axes.text(
            1.28 * corner[0],
            1.28 * corner[1],
            label,
            color=f"C{i}",
            ha="center",
            va="center",
            size=8,
            parse_math=False,
        )
    axes.set(
        xlim=(-1.55, 1.55),
        ylim=(min(corners[:, 1].min(), points[bright, 1].min()) - 0.5, corners[:, 1].max() + 0.5),
        aspect="equal",
    )
    axes.set_axis_off()
    return figure


def plot_scales(result: "xr.Dataset") -> Figure:
    """Plot the shared curve, and each array's departure from it."""
    figure, (shared, own) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    curve = result["curve"][len(result["curve"]) // 8 :]
    shared.plot(curve["observed"], curve, color=style.MODEL)
    shared.set(
        yscale="log",
        xlabel="Value in the table",
        ylabel="Linear value",
        title=result.attrs["scale"],
    )
    if "logarithmic" not in result.attrs["scale"] and curve["observed"][0] > 0:
        shared.set_xscale("log")
    own.plot(
        result["level"],
        100 * np.expm1(result["departures"].to_numpy().T),
        ".-",
        color=style.MODEL,
        alpha=0.5,
    )
    own.set(xscale="log", xlabel="Linear value", ylabel="Per cent", title="Each array's departure")
    own.set_ylim(min(own.get_ylim()[0], -20), max(own.get_ylim()[1], 20))
    style.label_plainly(shared.xaxis, shared.yaxis, own.xaxis)
    return figure


def plot_count_evidence(result: "xr.Dataset") -> Figure:
    """Plot the variance that each further component adds. A drop marks the count."""
    evidence = result["count_evidence"][: max(_MOST_COUNTS, result.sizes["component"] + 2)]
    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    used = evidence["count"] <= result.sizes["component"]
    axes.bar(evidence["count"], 100 * evidence, color=np.where(used, style.MODEL, style.DATA))
    axes.set(
        yscale="log",
        xticks=evidence["count"],
        xlabel="Components",
        ylabel="Variance added, per cent",
    )
    axes.set_ylim(max(50 * float(evidence.min()), 1e-3), 120)
    style.label_plainly(axes.yaxis)
    return figure
