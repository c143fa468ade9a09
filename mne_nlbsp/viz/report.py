"""A self-contained HTML page of facts and figures, with no scripts."""

import base64
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .sketch import Row


class Link(NamedTuple):
    """A table's cell that leads to a file near the page. Without a ``target`` it is text."""

    text: str
    target: str


class Report:
    """Sections in the order they were added. All text is escaped.

    `mne.Report` would do, but importing it and its trimming of each figure take longer
    than a fit.
    """

    def __init__(self, title: str) -> None:
        self._title = title
        self._sections: list[dict[str, Any]] = []

    def add_facts(self, title: str, facts: Mapping[str, str], warnings: Sequence[str] = ()) -> None:
        """Add a table of named values, under any warnings."""
        self._sections.append({"title": title, "facts": facts, "warnings": warnings})

    def add_table(self, title: str, columns: Mapping[str, Iterable[object]]) -> None:
        """Add a table from its named columns."""
        rows = list(zip(*columns.values(), strict=True))
        self._sections.append({"title": title, "header": list(columns), "rows": rows})

    def add_rows(self, title: str, note: str, rows: Sequence["Row"]) -> None:
        """Add rows of small pictures, under a note that says what they show."""
        self._sections.append({"title": title, "note": note, "pictures": rows})

    def add_figure(self, title: str, figure: "Figure") -> None:
        """Add a figure as an embedded image, and close it."""
        import matplotlib.pyplot as plt

        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=100, pil_kwargs={"compress_level": 3})
        plt.close(figure)
        self._sections.append({"title": title, "png": base64.b64encode(buffer.getvalue()).decode()})

    def add_provenance(self, records: Sequence[Mapping[str, Any]]) -> None:
        """Add the steps, each folded up."""
        steps = [(record["step"], json.dumps(record, indent=2)) for record in records]
        self._sections.append({"title": "Provenance", "steps": steps})

    def save(self, path: Path) -> None:
        """Write the page."""
        source = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True)
        page = template.render(title=self._title, sections=self._sections)
        path.write_text(page, encoding="utf-8", errors="replace")
