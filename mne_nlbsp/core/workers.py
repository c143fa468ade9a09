"""Threads whose results do not depend on how many there are."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """An ordered parallel map, for functions that release the GIL.

    joblib's threading backend polls for results, which costs more than a whole
    pass over a short recording.
    """

    pool: ThreadPoolExecutor
    n_threads: int

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply ``function`` to each item, the calling thread taking its share."""
        results: list[Any] = [None] * len(items)
        queue = list(range(len(items)))[::-1]

        def drain() -> None:
            try:
                while True:
                    try:
                        index = queue.pop()
                    except IndexError:
                        return
                    results[index] = function(items[index])
            finally:
                queue.clear()  # an error or Ctrl-C stops the other threads too

        helpers = [self.pool.submit(drain) for _ in range(min(self.n_threads, len(items)) - 1)]
        drain()
        for helper in helpers:
            helper.result()
        return results


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()  # scans the loaded libraries, which takes milliseconds


@contextmanager
def start_workers(n_jobs: int | None) -> Iterator[Workers]:
    """Open ``n_jobs`` threads (None: all cores), with BLAS held to one thread each."""
    n_threads = effective_n_jobs(-1 if n_jobs is None else n_jobs)
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(n_threads) as pool:
        yield Workers(pool, n_threads)
