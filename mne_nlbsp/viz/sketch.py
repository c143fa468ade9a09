"""Small plots with no vertical scale, as the coordinates that the report's template draws."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..core.arrays import Floats
from . import style

_HEIGHT = 80


@dataclass
class Sketch:
    """Lines and bars that fill ``width`` pixels. With a ``unit``, even "", there are ticks."""

    width: int
    unit: str | None = None
    points: list[tuple[float, float, Any, bool]] = field(default_factory=list)
    _parts: list[tuple[Floats, Floats, str, str]] = field(default_factory=list)

    def line(self, x: Floats, y: Floats, colour: str = style.TRACE) -> Self:
        """Add a line. Of more points than pixels, it keeps the extremes of each pixel."""
        if len(x) > 3 * self.width:
            firsts = np.arange(self.width) * len(x) // self.width
            extremes = np.minimum.reduceat(y, firsts), np.maximum.reduceat(y, firsts)
            x, y = x[firsts].repeat(2), np.column_stack(extremes).ravel()
        if len(x):
            self._parts.append((x, y, colour, "none"))
        return self

    def bars(self, edges: Floats, heights: Floats, colour: str) -> Self:
        """Add touching bars that stand on zero."""
        self._parts.append((edges.repeat(2), np.pad(heights.repeat(2), 1), "none", colour))
        return self

    def dots(self, x: Floats, links: Sequence[Any], marked: Sequence[bool]) -> Self:
        """Add a strip of points, each with a `Link`. Some are ``marked``."""
        margin = 0.03 * np.ptp(x) or 1.0
        self._parts.append(
            (np.array([x.min() - margin, x.max() + margin]), np.zeros(2), "none", "none")
        )
        heights = 8 + (_HEIGHT - 16) * (np.arange(len(x)) * (np.sqrt(5) - 1) / 2 % 1)
        places = (self.width * self._share(x, 0)).round(1)
        self.points = list(zip(places, heights.round(1), links, marked, strict=True))
        return self

    @property
    def shapes(self) -> list[tuple[str, str, str]]:
        """The points, in tenths of a pixel, the stroke and the fill of each part."""
        shapes = []
        for x, y, stroke, fill in self._parts:
            points = 10 * self.width * self._share(x, 0), 10 * _HEIGHT * (1 - self._share(y, 1))
            text = " ".join(map(str, np.column_stack(points).astype(int).ravel().tolist()))
            shapes.append((text, stroke, fill))
        return shapes

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The pixel and the label of round values along the horizontal axis."""
        if self.unit is None or not self._parts:
            return []
        low, span = self._range(0)
        least = span * max(32 / self.width, 1 / 15)
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least))
        step = steps[np.searchsorted(steps, least)]
        values = np.arange(np.ceil(low / step), (low + span) / step) * step + 0.0
        labels = [f"{value:g}" for value in values]
        labels[-1:] = [f"{label} {self.unit}".strip() for label in labels[-1:]]
        return list(zip((self.width * self._share(values, 0)).round(1), labels, strict=True))

    def _range(self, axis: int) -> tuple[float, float]:
        values = np.concatenate([part[axis] for part in self._parts], dtype=float)
        return values.min(), np.ptp(values) or 1.0

    def _share(self, values: Floats, axis: int) -> Floats:
        low, span = self._range(axis)
        return (values - low) / span


@dataclass(frozen=True)
class ScalpMap:
    """A PNG of a disc, and the head's radius and the sensors' places in radii of that disc."""

    png: str
    head: float
    sensors: Floats


@dataclass(frozen=True)
class Row:
    """A label of some lines, and pictures side by side."""

    label: Sequence[str]
    marked: bool
    cells: Sequence[Sketch | ScalpMap]


def histogram(values: Floats, n_bins: int) -> tuple[Floats, Floats, float]:
    """Return edges and densities without the rarest values, and the height of one sample."""
    low, high = np.quantile(values, [2e-4, 1 - 2e-4])
    margin = 0.08 * (high - low) or 1.0
    counts, edges = np.histogram(values, n_bins, (low - margin, high + margin))
    unit = 1 / (len(values) * (edges[1] - edges[0]))
    return edges, counts * unit, unit
