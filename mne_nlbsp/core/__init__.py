"""Estimators on plain arrays of shape (n_samples, n_channels).

Nothing here imports MNE, xarray or matplotlib.
"""

from .curve import Curve
from .deconvolution.estimator import MinMIDeconvolution
from .deconvolution.filters import Filter
from .exceptions import UnidentifiableWarning
from .ica.estimator import SplineInfomax
from .separation.estimator import MinMISeparation
from .separation.evidence import Evidence
from .spikes.estimator import SpikeDeconvolution
from .spikes.model import Inference, Kernel

__all__ = [
    "Curve",
    "Evidence",
    "Filter",
    "Inference",
    "Kernel",
    "MinMIDeconvolution",
    "MinMISeparation",
    "SpikeDeconvolution",
    "SplineInfomax",
    "UnidentifiableWarning",
]
