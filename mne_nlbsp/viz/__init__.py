"""Figures and reports, drawn from arrays."""

from .components import plot_component_rows, plot_overlay, span_around_peak
from .curves import plot_distortions
from .densities import plot_densities, plot_infomax_curves
from .spikes import plot_raster, plot_spike_fit
from .style import shown
from .unmixing import plot_count_evidence, plot_proportions, plot_scales, plot_simplex

__all__ = [
    "plot_component_rows",
    "plot_count_evidence",
    "plot_densities",
    "plot_distortions",
    "plot_infomax_curves",
    "plot_overlay",
    "plot_proportions",
    "plot_raster",
    "plot_scales",
    "plot_simplex",
    "plot_spike_fit",
    "shown",
    "span_around_peak",
]
