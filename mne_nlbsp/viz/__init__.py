"""Figures and reports, drawn from arrays."""

from .components import plot_component_rows, plot_overlay, span_around_peak
from .curves import plot_distortions
from .densities import plot_densities, plot_infomax_curves
from .spikes import plot_raster, plot_spike_fit
from .style import shown

__all__ = [
    "plot_component_rows",
    "plot_densities",
    "plot_distortions",
    "plot_infomax_curves",
    "plot_overlay",
    "plot_raster",
    "plot_spike_fit",
    "shown",
    "span_around_peak",
]
