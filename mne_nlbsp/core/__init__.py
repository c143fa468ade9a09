"""Estimators on plain arrays of shape (n_samples, n_channels).

Nothing here imports MNE, xarray or matplotlib.
"""

from .exceptions import UnidentifiableWarning
from .ica.estimator import SplineInfomax

__all__ = ["SplineInfomax", "UnidentifiableWarning"]
