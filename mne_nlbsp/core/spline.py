"""Cubic B-splines on evenly spaced knots, as used by densities and curves."""

import numpy as np
from scipy.interpolate import BSpline

from .arrays import Floats
from .density_fit import N_BANDS


def basis(position: Floats, n_spans: int, derivative: int = 0) -> Floats:
    """Evaluate the ``n_spans + 3`` basis functions at positions from 0 to ``n_spans``."""
    knots = np.arange(-3.0, n_spans + 4)
    return BSpline(knots, np.eye(n_spans + 3), 3)(position, derivative)


def roughness(n_basis: int, order: int) -> Floats:
    """Return the quadratic form that sums the squared differences of coefficients."""
    difference = np.diff(np.eye(n_basis), order, axis=0)
    return difference.T @ difference


def to_bands(matrices: Floats) -> Floats:
    """Keep the lower diagonals of symmetric matrices, as (..., n_basis, N_BANDS)."""
    bands = np.zeros((*matrices.shape[:-1], N_BANDS))
    for offset in range(N_BANDS):
        diagonal = np.diagonal(matrices, -offset, axis1=-2, axis2=-1)
        bands[..., : diagonal.shape[-1], offset] = diagonal
    return bands
