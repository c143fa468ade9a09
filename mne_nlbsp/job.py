"""What the commands share: a progress bar, and output files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import mne
from tqdm.auto import tqdm

from .outputs import check_free, staged_files


@dataclass
class Job:
    """One run on the file at ``path``, whose outputs start with its name."""

    path: Path
    out: Path
    overwrite: bool
    bar: tqdm
    _suffixes: list[str] = field(default_factory=list)

    def claim(self, *suffixes: str) -> None:
        """Name outputs, and refuse at once if they are taken."""
        self._suffixes += suffixes
        check_free(self.out, [path.name for path in self.files], self.overwrite)

    def advance(self, stage: str) -> None:
        """Show that the next stage has begun."""
        self.bar.set_description_str(stage, refresh=False)
        self.bar.update()

    @property
    def files(self) -> list[Path]:
        """The outputs that have been claimed."""
        stem = Path(self.path.resolve().name.removesuffix(".gz")).stem
        stem = re.sub(r"(?<=.)[-_](raw|epo)$", "", stem)  # MNE's suffix for the kind of data
        return [self.out / f"{stem}_{suffix}" for suffix in self._suffixes]

    @contextmanager
    def writing(self) -> Iterator[dict[str, Path]]:
        """Yield where to write each suffix. The files appear together, or not at all."""
        self.advance("Writing")
        names = [path.name for path in self.files]
        with staged_files(self.out, names, self.overwrite) as stage:
            yield {s: stage / name for s, name in zip(self._suffixes, names, strict=True)}


@contextmanager
def start_job(path: Path, out: Path, overwrite: bool, n_stages: int) -> Iterator[Job]:
    """Open a job, during which MNE says only what is wrong."""
    look = "{desc} |{bar}| {elapsed}"
    bar = tqdm(total=n_stages, desc="Reading", delay=1, leave=False, bar_format=look)
    with bar, mne.use_log_level("warning"):
        yield Job(path, out, overwrite, bar)
