"""Everything before the solver: outliers out, whitened blocks, and a starting point."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Integers, Mask
from ..blocks import Blocks
from ..density import SHARP, SMOOTH, SplineDensity
from ..outliers import gross_spans, unlikely
from ..whitening import PrincipalAxes, principal_axes
from ..workers import Workers
from .start import starting_rotation

_MAX_WHITENINGS = 3
_RECORDING = 0.25  # the autocorrelation above which samples are a time series
_HARMLESS_SHARE = 0.5  # of the variance in any one direction


@dataclass(frozen=True)
class Start:
    """Whitened data and a first model of them.

    ``white_maps`` is the inverse of ``sphering``, and ``channels`` are those that span it.
    ``local`` says that each source lies mostly in one sphered channel.
    """

    pca: PrincipalAxes
    sphering: Floats
    white_maps: Floats
    channels: Integers
    blocks: Blocks
    outliers: Mask
    rotation: Floats
    density: SplineDensity
    local: bool


def coarse_size(n_components: int) -> int:
    """Return how many samples are enough to get close."""
    return max(16_000, 3 * n_components**2)


def prepare(
    signals: Floats,
    count_components: Callable[[PrincipalAxes], int],
    outlier_sd: float | None,
    workers: Workers,
) -> Start:
    """Whiten and reject samples, again if those rejected had bent the whitening."""
    keep = np.ones(signals.shape[1], bool) if outlier_sd is None else ~gross_spans(signals)
    n_whitenings = 0
    while True:
        n_whitenings += 1
        pca = principal_axes(signals, keep, workers)
        n = count_components(pca)
        sphering, white_maps, channels = pca.sphering(n)
        blocks = Blocks.whiten(signals, pca.mean, sphering, keep, workers)
        coarse = blocks.subset(coarse_size(n))
        rotation, local = starting_rotation(coarse)
        resolution = SMOOTH if local or blocks.autocorrelation() > _RECORDING else SHARP
        density = coarse.fit_density(rotation, SplineDensity.start(n, resolution))
        start = Start(pca, sphering, white_maps, channels, blocks, ~keep, rotation, density, local)
        if outlier_sd is None:
            return start
        loss = blocks.shared_loss(rotation, density)
        rejected = unlikely(loss, blocks.weights[blocks.chosen] > 0, n, outlier_sd)
        keep[blocks.samples[rejected]] = False
        lost = blocks.values[: len(rejected)].transpose(0, 2, 1)[rejected]
        share = np.linalg.eigvalsh(lost.T @ lost)[-1] / blocks.n_samples
        if share < _HARMLESS_SHARE or n_whitenings == _MAX_WHITENINGS:
            return replace(start, blocks=blocks.without(rejected), outliers=~keep)
        del start, blocks, coarse  # so that two copies of the data never exist
