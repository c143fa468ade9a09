"""The one decorator through which every loop is compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Reordering and fusing arithmetic is allowed; assuming finite values is not.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile ``function`` to serial code that releases the GIL, cached on disk.

    Threads come from `Workers`, because numba's own thread pools break under
    ``fork`` or Python threads. A kernel may call only kernels of its own file:
    the cache does not notice a change in another one.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return numba.njit(**options)(function)
