"""Estimators on plain arrays of shape (n_samples, n_channels).

Nothing here imports MNE, xarray or matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
