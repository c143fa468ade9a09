"""Figures and reports, drawn from arrays."""

from .components import plot_component_rows, plot_overlay
from .densities import plot_densities, plot_infomax_curves

__all__ = ["plot_component_rows", "plot_densities", "plot_infomax_curves", "plot_overlay"]
