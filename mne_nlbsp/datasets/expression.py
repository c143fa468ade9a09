"""An expression table with known proportions."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment


def simulate_expression(
    n_features: int = 5000,
    n_samples: int = 20,
    n_components: int = 3,
    noise: float = 0.1,
    seed: int = 0,
) -> xr.Dataset:
    """Mix log-normal profiles, of which a tenth of the features are markers of one type.

    Returns the linear ``expression`` with a background and multiplicative noise, and the true
    ``proportions`` and ``profiles``.
    """
    rng = np.random.default_rng(seed)
    profiles = rng.lognormal(5, 1.3, (n_features, 1)) * rng.lognormal(
        0, 0.5, (n_features, n_components)
    )
    owners = rng.integers(n_components, size=n_features // 10)
    profiles[: len(owners)] *= 0.01 + 3 * np.eye(n_components)[owners]
    profiles *= profiles.mean() / profiles.mean(axis=0)
    proportions = rng.dirichlet(np.full(n_components, 2.0), n_samples)
    expression = profiles @ proportions.T + 5
    expression *= rng.lognormal(0, noise, expression.shape)
    sizes = {
        "feature": ("gene", n_features),
        "sample": ("sample", n_samples),
        "component": ("type", n_components),
    }
    return xr.Dataset(
        {
            "expression": (("feature", "sample"), expression),
            "proportions": (("sample", "component"), proportions),
            "profiles": (("feature", "component"), profiles),
        },
        {dim: [f"{word} {i + 1}" for i in range(n)] for dim, (word, n) in sizes.items()},
    )


def proportion_error(estimates: ArrayLike, truth: ArrayLike) -> float:
    """Return the mean absolute error of (n_samples, n_components) at the best pairing."""
    errors = np.abs(np.asarray(estimates)[:, :, None] - np.asarray(truth)[:, None]).mean(axis=0)
    return float(errors[linear_sum_assignment(errors)].mean())
