"""What all benchmarks share: the real data, the clock, and the tables."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import mne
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


def time_command(*arguments: object) -> float:
    """Return the seconds that a whole run of ``mne-nlbsp`` takes, writing to a new folder."""
    with tempfile.TemporaryDirectory() as folder:
        call = [sys.executable, "-m", "mne_nlbsp", *map(str, arguments), "--out", folder]
        return timed(lambda: subprocess.run(call, check=True, capture_output=True))[0]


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


def show(name: str, title: str, table: pd.DataFrame) -> None:
    """Print a table, and save it under results/."""
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / f"{name}.tsv", sep="\t")
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)


def run_parts(
    description: str,
    usual: Sequence[Callable[[], None]],
    optional: Sequence[Callable[[], None]] = (),
) -> None:
    """Run the parts named on the command line, or all the usual ones."""
    parts = {part.__name__: part for part in (*usual, *optional)}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    names = parser.parse_args().names
    if unknown := set(names) - set(parts):
        parser.error(f"unknown part {unknown.pop()}")
    RESULTS.mkdir(exist_ok=True)
    mne.set_log_level("error")
    warnings.simplefilter("ignore")  # the peers often stop at their limit of iterations
    for part in [parts[name] for name in names] or usual:
        part()
