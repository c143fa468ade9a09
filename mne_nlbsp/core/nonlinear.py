"""What the two estimators with a curve per channel share."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions

from .arrays import Floats, Mask
from .curve import Curve, linearized
from .parzen import Parzen
from .transformer import BlindTransformer


class NonlinearTransformer(BlindTransformer):
    """``linearize``, and the options of the published solvers."""

    curves_: list[Curve]
    n_points: int | None
    interpolation: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "solver": [StrOptions({"tuned", "published"})],
        "n_points": [Interval(Integral, 2, None, closed="left"), None],
        "interpolation": [StrOptions({"linear", "cubic"})],
        "n_iter": [Interval(Integral, 1, None, closed="left")],
        "curve_rate": [Interval(Real, 0, 1, closed="both")],
        "linear_rate": [Interval(Real, 0, 1, closed="both")],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }

    def linearize(self, X: ArrayLike) -> Floats:
        """Undo the distortions only, returning the shape and units of ``X``.

        A column in which none was found is returned exactly as it is.
        """
        return linearized(self.curves_, self._signals(X, reset=False)).T

    @property
    def distorted_(self) -> Mask:
        """Which columns have a curve that is not the identity."""
        return np.array([not curve.is_identity for curve in self.curves_])

    def _distort(self, linear: Sequence[Floats] | Floats) -> Floats:
        return np.column_stack(
            [c.inverse(row) for c, row in zip(self.curves_, linear, strict=True)]
        )

    def _parzen(self) -> Parzen:
        return Parzen(self.n_points, self.interpolation == "cubic")
