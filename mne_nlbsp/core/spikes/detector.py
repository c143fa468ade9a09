"""The learned models of several traces, as they are streamed and saved."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .calcium import CalciumModel
from .electrical import ElectricalModel
from .model import Extent, Silent, TraceModel
from .priors import PRIORS, Scale
from .pursuit import Dictionary


@dataclass(frozen=True)
class Detector:
    """A model for each trace, all of one kind and sampling rate."""

    kind: str
    sfreq: float
    extent: Extent
    models: list[TraceModel]

    def described(self) -> dict[str, Any]:
        """Return numbers, arrays and text from which `restored` makes the same detector."""
        models = [_described(model) for model in self.models]
        return {"kind": self.kind, "sfreq": self.sfreq, "extent": self.extent, "models": models}

    @classmethod
    def restored(cls, content: dict[str, Any]) -> "Detector":
        """Undo `described`."""
        kind, sfreq = content["kind"], content["sfreq"]
        models = [_restored(own, kind, sfreq) for own in content["models"]]
        return cls(kind, sfreq, Extent(*content["extent"]), models)


def _described(model: TraceModel) -> dict[str, Any] | None:
    if isinstance(model, ElectricalModel):
        return asdict(model.dictionary) | {
            "time_scale": model.scale.time_scale,
            "whitening": model.whitening,
            "shapes": model.shapes,
            "least_score": model.least_score,
        }
    return asdict(model) if isinstance(model, CalciumModel) else None


def _restored(own: dict[str, Any] | None, kind: str, sfreq: float) -> TraceModel:
    if own is None:
        return Silent()
    if kind == "calcium":
        return CalciumModel(**own)
    atoms, threshold, whitening, shapes = (
        np.array(own[name], float) for name in ("atoms", "threshold", "whitening", "shapes")
    )
    if atoms.shape != shapes.shape or atoms.shape[:-1] != threshold.shape or own["dead_time"] < 1:
        raise ValueError("its kernels are damaged")  # compiled loops would read past their ends
    dictionary = Dictionary(atoms, threshold, int(own["dead_time"]), float(own["shadow"]))
    scale = Scale(PRIORS[kind], sfreq, own["time_scale"])
    return ElectricalModel(scale, whitening, dictionary, shapes, own["least_score"])
