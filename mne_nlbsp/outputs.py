"""Writing files whole or not at all, and never over others unasked."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def check_free(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuse outputs that cannot or may not be written. Call this before long work."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, and the output needs a folder.")
    for path in (folder / name for name in names):
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder, and an output needs that name.")
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists. Choose another place, or ask to overwrite.")


@contextmanager
def staged_files(folder: Path, names: Iterable[str], overwrite: bool) -> Iterator[Path]:
    """Yield a scratch folder whose files move to ``folder`` once all have been written."""
    check_free(folder, names, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".mne-nlbsp-") as scratch:
        yield Path(scratch)
        written = sorted(Path(scratch).iterdir())  # a large FIF file comes in several parts
        check_free(folder, [path.name for path in written], overwrite)
        for path in written:
            path.replace(folder / path.name)


def write_tsv(table: "pd.DataFrame", path: Path) -> None:
    """Write a table without its index. Text that a spreadsheet would run gets an apostrophe."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.lstrip(" ").startswith(
            ("=", "+", "-", "@", "\t", "\r")
        )
        return f"'{cell}" if risky else cell

    table = table.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(inert))
    table.rename(columns=inert).to_csv(
        path, sep="\t", index=False, na_rep="n/a", float_format="%.10g"
    )
