"""`unmix_expression`: labels and provenance around the unmixing core."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from .. import provenance
from ..core import Curve, UnidentifiableWarning
from ..core.arrays import Floats, Integers
from ..core.unmixing.solver import Unmixing, filled, unmix

FORMAT_VERSION = 1
_SAMPLE_DIMS = {
    "sample",
    "samples",
    "array",
    "arrays",
    "component",
    "components",
    "type",
    "cell_type",
}
_FEATURE_DIMS = {"feature", "features", "gene", "genes", "probe", "probes"}
_FEWEST_SHARED = 10


def unmix_expression(
    table: xr.DataArray | pd.DataFrame,
    n_components: int | None = None,
    reference: xr.DataArray | pd.DataFrame | None = None,
    *,
    markers: Mapping[str, Sequence[str]] | None = None,
    n_bootstrap: int = 0,
    sample_dim: str | None = None,
) -> xr.Dataset:
    """Estimate each sample's proportions of cell types, whatever scale the table is on.

    Parameters
    ----------
    table : DataArray or DataFrame
        Features x samples: linear, logged or on any other rising scale. NaN is missing.
    n_components : int or None
        How many types there are. None chooses, and ``count_evidence`` shows why.
    reference : DataArray, DataFrame or None
        Pure profiles (feature, component) on any rising scale, whose proportions are then
        estimated. Features are matched by id. An id's first row in the reference is used, for
        each of its rows in the table.
    markers : mapping or None
        Feature ids by type. A blind component takes the name of the list that it matches.
    n_bootstrap : int
        Resample the features this often, for 95 % intervals ``lower`` and ``upper``.
    sample_dim : str or None
        The table's dimension of samples, if its name does not tell.

    Returns
    -------
    xarray.Dataset
        ``proportions`` (sample, component), ``profiles`` (feature, component) and more; see
        docs/expression.md. The table's dimensions are named ``feature`` and ``sample``.
    """
    table = _oriented(table, "sample", sample_dim)
    for name, count in (("n_components", n_components or 0), ("n_bootstrap", n_bootstrap)):
        if not isinstance(count, Integral) or count < 0:
            raise ValueError(f"{name} must be a whole number, got {count!r}.")
    values, ids, names, known = table.to_numpy(), table.get_index("feature").astype(str), None, None
    if reference is not None:
        reference = _oriented(reference, "component", None)
        names, known = reference.get_index("component").astype(str), _shared(ids, reference)
        if n_components not in (None, len(names)):
            raise ValueError(f"n_components is {n_components}, but the reference has {len(names)}.")

    found = unmix(values, n_components, known, n_bootstrap)
    result = _dataset(found, table, ids).assign_coords(
        component=np.array(
            _names(found.profiles, ids, markers or {}) if names is None else names, object
        )
    )
    messages = []
    if doubtful := list(result["component"].to_numpy()[~found.supported]):
        messages.append(
            f"The data do not support {', '.join(doubtful)}, of {len(found.supported)} "
            "components. Ask for fewer, or add samples that differ more."
        )
        warnings.warn(messages[0], UnidentifiableWarning, stacklevel=2)
    counts = {
        "missing": np.isnan(values),
        "infinite": np.isinf(values),
        "zero": values == 0,
        "negative": values < 0,
    }
    summary = {"scale": _scale(found.curve)} | {f"n_{k}": int(v.sum()) for k, v in counts.items()}
    if known is not None:
        summary["n_shared_features"] = len(known[0])
    result.attrs = {"format": "mne_nlbsp unmixing", "version": FORMAT_VERSION} | summary
    record = provenance.new_record(
        "unmix_expression",
        {
            "n_components": n_components,
            "reference": known and provenance.digest(known[1].T),
            "markers": markers and list(map(str, markers)),
            "n_bootstrap": n_bootstrap,
        },
        [],  # sample names often name subjects
        provenance.digest(values.T),
        results=summary | {"n_components": len(found.supported), "shape": values.shape},
        warnings=messages,
    )
    provenance.append(result, [*provenance.read_provenance(table), record])
    return result


def _oriented(table: xr.DataArray | pd.DataFrame, across: str, given: str | None) -> xr.DataArray:
    """Return a table with the dimensions ``feature`` and ``across``, in that order."""
    if isinstance(table, pd.DataFrame):
        table = xr.DataArray(table, dims=("feature", across))
    if not isinstance(table, xr.DataArray) or table.ndim != 2:
        raise ValueError(f"Expected a DataArray or DataFrame of features x {across}s.")
    if table.dtype.kind not in "iuf":
        raise ValueError(f"The table must hold numbers only, and has the type {table.dtype}.")
    first, second = table.dims
    columns = [
        d
        for d, other in ((first, second), (second, first))
        if (
            d == given
            if given
            else str(d).lower() in _SAMPLE_DIMS or str(other).lower() in _FEATURE_DIMS
        )
    ]
    if len(columns) != 1:
        remedy = "Give sample_dim" if across == "sample" else 'Name it "component"'
        raise ValueError(f"Which of {table.dims} is the {across} dimension? {remedy}.")
    table = table.transpose(..., columns[0])
    return table.rename(
        {old: new for old, new in zip(table.dims, ("feature", across), strict=True) if old != new}
    )


def _shared(ids: pd.Index, reference: xr.DataArray) -> tuple[Integers, Floats]:
    """Return the table's rows that have a complete reference profile, and those profiles."""
    own, values = reference.get_index("feature").astype(str), reference.to_numpy()
    usable = np.flatnonzero(~own.duplicated() & ~np.isnan(values).any(axis=1))
    match = own[usable].get_indexer(ids)
    rows = np.flatnonzero(match >= 0)
    if len(rows) < max(_FEWEST_SHARED, 2 * values.shape[1]):
        raise ValueError(
            f"The table and the reference share only {len(rows)} feature ids. The table's are "
            f"like {list(ids[:3])}, and the reference's like {list(own[:3])}."
        )
    return rows, filled(values[usable[match[rows]]])[0]


def _names(profiles: Floats, ids: pd.Index, markers: Mapping[str, Sequence[str]]) -> list[str]:
    """Name each component after the list whose features it holds most of, or by number."""
    names = [f"component {i + 1}" for i in range(profiles.shape[1])]
    shares = []
    for name, features in markers.items():
        listed = [features] if isinstance(features, str) else features
        own = np.nan_to_num(profiles[ids.str.casefold().isin([str(f).casefold() for f in listed])])
        if not len(own):
            raise ValueError(
                f"No marker of {name!r} is in the table, whose ids are like {list(ids[:3])}."
            )
        shares.append(np.mean(own / (own.sum(axis=1, keepdims=True) + 1e-300), axis=0))
    for i, component in zip(
        *linear_sum_assignment(np.reshape(shares, (-1, len(names))), True), strict=True
    ):
        if shares[i].argmax() == component:
            names[component] = str(list(markers)[i])
    return names


def _scale(curve: Curve) -> str:
    """Name the usual scale that is closest to a curve, from the median to the 99th percentile."""
    n = len(curve.observed)
    observed, linear = (
        v[n // 2 : max(n * 3 // 4, n // 2 + 2)] for v in (curve.observed, curve.linear)
    )
    if len(observed) < 3:
        return "unknown"
    logged = np.log(linear)
    fits = {"log": observed} | ({"power": np.log(observed)} if observed[0] > 0 else {})
    kind = max(fits, key=lambda name: np.corrcoef(fits[name], logged)[0, 1])
    slope = np.polyfit(fits[kind], logged, 1)[0]
    if kind == "log":
        return f"about logarithmic, base {np.exp(min(slope, 99)):.2g}"
    return "about linear" if 0.7 < slope < 1.4 else f"about a power of {1 / slope:.2g}"


def _dataset(found: Unmixing, table: xr.DataArray, ids: pd.Index) -> xr.Dataset:
    variables = {
        "proportions": (("sample", "component"), found.proportions),
        "profiles": (("feature", "component"), found.profiles),
        "linear": (("feature", "sample"), found.linear),
        "misfit": ("sample", found.misfit),
        "supported": ("component", found.supported),
        "markers": (("component", "rank"), ids.to_numpy(object)[found.markers]),
        "marker_scores": (("component", "rank"), found.marker_scores),
        "curve": ("observed", found.curve.linear),
        "departures": (("sample", "level"), found.departures),
        "count_evidence": ("count", found.variances),
    }
    if found.intervals is not None:
        ends = zip(("lower", "upper"), found.intervals, strict=True)
        variables |= {name: (("sample", "component"), end) for name, end in ends}
    coordinates = {
        "rank": np.arange(found.markers.shape[1]) + 1,
        "observed": found.curve.observed,
        "level": found.departure_levels,
        "count": np.arange(len(found.variances)) + 2,
    }
    taken = {*variables, *coordinates, "component", "lower", "upper"}
    own = {
        f"input_{name}" if name in taken else name: c.variable for name, c in table.coords.items()
    }
    return xr.Dataset(variables, own | coordinates)
