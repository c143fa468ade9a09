"""The work of ``mne-nlbsp ica``: from a recording's path to its output files."""

from collections.abc import Sequence
from pathlib import Path

import mne
from mne.utils import warn
from tqdm.auto import tqdm

from .. import provenance
from ..outputs import check_free, staged_files
from . import recordings
from .artefacts import find_artefacts
from .ica import SplineICA
from .ica_report import build_ica_report


def run_ica(
    path: Path,
    out: Path,
    *,
    n_components: float | None = None,
    highpass: float = 1.0,
    remove: Sequence[int | str] = (),
    bads: Sequence[str] = (),
    montage: str | None = None,
    n_jobs: int | None = None,
    overwrite: bool = False,
) -> tuple[SplineICA, list[Path]]:
    """Fit on a high-passed copy and write the ICA, its provenance and a report.

    ``remove`` lists component numbers and artefact types. If it is not empty, the
    recording is also written without them, unfiltered. Returns the ICA and the files.
    """
    stem = recordings.output_stem(path)
    names = [f"{stem}_ica.fif", f"{stem}_provenance.json", f"{stem}_report.html"]
    check_free(out, names, overwrite)
    ica = SplineICA(n_components, n_jobs=n_jobs)
    bar = tqdm(total=5, desc="Reading", delay=1, leave=False, bar_format="{desc} |{bar}| {elapsed}")

    def advance(stage: str) -> None:
        bar.set_description_str(stage, refresh=False)
        bar.update()

    with bar, mne.use_log_level("warning"):
        inst = recordings.read_recording(path)
        if remove:
            names.append(recordings.cleaned_name(stem, inst))
            check_free(out, names, overwrite)
        recordings.describe_channels(inst, list(bads), montage)

        advance("Filtering")
        messages = recordings.mark_clipping(inst)
        for message in messages:
            warn(message)
        copy = recordings.highpassed_copy(inst, highpass, messages)

        advance("Fitting")
        ica.fit(copy)
        found = [find_artefacts(ica, copy, x) if isinstance(x, str) else [x] for x in remove]
        ica.exclude = sorted({component for group in found for component in group})
        for wanted, group in zip(remove, found, strict=True):
            if not group:
                warn(f"No {wanted} component was found.")
        result = ica.apply(inst) if remove else ica

        advance("Drawing")
        report = build_ica_report(ica, copy, path.name)
        report.add_provenance(provenance.read_provenance(result))

        advance("Writing")
        with staged_files(out, names, overwrite) as stage:
            ica.save(stage / names[0])
            provenance.write_provenance(result, stage / names[1])
            report.save(stage / names[2])
            if remove:
                precise = getattr(inst, "orig_format", None) == "double"
                inst.save(stage / names[3], fmt="double" if precise else "single")
    return ica, [out / name for name in names]
