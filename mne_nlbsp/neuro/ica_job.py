"""The work of ``mne-nlbsp ica``: from a recording's path to its output files."""

from collections.abc import Sequence
from pathlib import Path

from mne.utils import warn

from .. import provenance
from ..job import start_job
from . import recordings
from .artefacts import find_artefacts
from .clipping import mark_clipping
from .ica import SplineICA
from .ica_report import build_ica_report


def run_ica(
    path: Path,
    out: Path,
    *,
    n_components: float | None = None,
    highpass: float = 1.0,
    remove: Sequence[int | str] = (),
    linearize: bool = False,
    bads: Sequence[str] = (),
    montage: str | None = None,
    n_jobs: int | None = None,
    overwrite: bool = False,
) -> tuple[SplineICA, list[Path]]:
    """Fit on a high-passed copy and write the ICA, its provenance and a report.

    ``remove`` lists component numbers and artefact types. If it is not empty, the
    recording is also written without them, unfiltered. ``linearize`` straightens the
    channels before all that. Returns the ICA and the files.
    """
    ica = SplineICA(n_components, n_jobs=n_jobs)
    with start_job(path, out, overwrite, 5 + linearize) as job:
        job.claim("ica.fif", "provenance.json", "report.html", *["linearizer.json"] * linearize)
        inst = recordings.read_recording(path)
        recordings.describe_channels(inst, list(bads), montage)
        cleaned = recordings.fif_suffix("clean", inst)
        if remove:
            job.claim(cleaned)
        if linearize:
            from .linearize_job import Linearizer, add_distortions  # pandas is slow to import

            job.advance("Linearising")
            linearizer = Linearizer(n_jobs=n_jobs).fit(inst)
            inst = linearizer.apply(inst)

        job.advance("Filtering")
        messages = mark_clipping(inst)
        for message in messages:
            warn(message)
        copy = recordings.highpassed_copy(inst, highpass, messages)

        job.advance("Fitting")
        ica.fit(copy)
        found = [find_artefacts(ica, copy, x) if isinstance(x, str) else [x] for x in remove]
        ica.exclude = sorted({component for group in found for component in group})
        for wanted, group in zip(remove, found, strict=True):
            if not group:
                warn(f"No {wanted} component was found.")
        result = ica.apply(inst) if remove else ica

        job.advance("Drawing")
        report = build_ica_report(ica, copy, path.name)
        if linearize:
            add_distortions(report, linearizer)
        report.add_provenance(provenance.read_provenance(result))

        with job.writing() as paths:
            ica.save(paths["ica.fif"])
            provenance.write_provenance(result, paths["provenance.json"])
            report.save(paths["report.html"])
            if linearize:
                linearizer.save(paths["linearizer.json"])
            if remove:
                recordings.save_recording(inst, paths[cleaned])
    return ica, job.files
