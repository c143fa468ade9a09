"""Events in successive blocks, found by the whole-trace models in a window that moves on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Floats, Integers, require_finite
from ..stream import Stream
from .detector import Detector
from .model import EVENT, event_records

# A window costs about this many seconds per channel, and per sample of it.
_CHANNEL_COST, _SAMPLE_COST = 6e-5, 2e-8
_LOAD = 0.008  # the share of one core that a stream may take, unless it has to be prompt


class EventStream(Stream):
    """Looks at the newest samples once in a while, as far as enough has followed them.

    ``present`` turns the records of `event_records` into what the caller gets. With a
    ``layout``, blocks are channels first: it holds their number, and the row of each model.
    """

    def __init__(
        self,
        detector: Detector,
        max_delay: float | None,
        present: Callable[[Any], Any] = np.asarray,
        layout: tuple[int, Integers] | None = None,
    ) -> None:
        models, sfreq, extent = detector.models, detector.sfreq, detector.extent
        n_channels = layout[0] if layout else len(models)
        self._rows = layout[1] if layout else np.arange(len(models))
        super().__init__(n_channels, self._take, channels_first=layout is not None)
        self._models, self._sfreq, self._extent, self._present = models, sfreq, extent, present
        cost = len(models) * (_CHANNEL_COST + _SAMPLE_COST * 2 * extent.reach)
        self._ahead = extent.reach
        self.delay = extent.reach + int(min(cost / _LOAD * sfreq, max(extent.reach, sfreq)))
        if max_delay is not None:
            if not max_delay * sfreq >= 2:
                raise ValueError(f"max_delay must be at least two samples, {2 / sfreq:.3g} s.")
            self.delay = int(min(self.delay, max_delay * sfreq))
            self._ahead = min(extent.reach, self.delay * 3 // 4)
        self._blocks: list[Floats] = []
        self._first = self._done = self._total = 0  # where blocks start, events end, blocks end

    def _take(self, signals: Floats) -> Any:
        signals = signals[self._rows]  # a copy, since drivers fill the same buffer again
        require_finite(signals, allow_nan=True)
        self._blocks.append(signals)
        self._total += signals.shape[1]
        due = self._total - self._done > self.delay
        return self._events(self._total - self._ahead if due else self._done)

    def _rest(self, nothing: Any) -> Any:
        return self._events(self._total)

    def _events(self, stop: int) -> Any:
        if stop == self._done:
            return self._present(np.empty(0, EVENT))
        window = np.ascontiguousarray(np.concatenate(self._blocks, axis=1))
        found = [model.infer(trace) for model, trace in zip(self._models, window, strict=True)]
        events = event_records(found, self._sfreq, self._first, (self._done, stop))
        first = self._extent.start_before(stop)
        self._blocks = [window[:, first - self._first :].copy()]
        self._first, self._done = first, stop
        return self._present(events)
