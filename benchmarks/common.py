"""What all benchmarks share: the real data, the clock, and the tables."""

import os
import signal
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results"


def real_data() -> Path:
    """Return the folder of real data, or stop with the reason."""
    if "MNE_NLBSP_DATA" not in os.environ:
        raise SystemExit("Set MNE_NLBSP_DATA to the folder of real data (see docs/benchmarks.md).")
    return Path(os.environ["MNE_NLBSP_DATA"])


def timed(function: Callable[[], object], repeats: int = 1) -> tuple[float, object]:
    """Return the median seconds of a call, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


@contextmanager
def time_limit(seconds: int) -> Iterator[None]:
    """Raise TimeoutError in a block that takes longer."""

    def expire(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def peak_bytes(function: Callable[[], object]) -> int:
    """Return the most memory that a call holds at once, beyond what was there before."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def show(name: str, title: str, table: pd.DataFrame) -> None:
    """Print a table, and save it under results/."""
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / f"{name}.tsv", sep="\t")
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)
