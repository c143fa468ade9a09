"""What all figures share: the colours, and how they are shown."""

from matplotlib.figure import Figure
from mne.viz.utils import plt_show

DATA = "#b9c4cf"
MODEL = "#0b62a4"
TRACE = "#22303c"
REMOVED = "#c8401e"


def shown(figure: Figure, show: bool) -> Figure:
    """Return a figure, first showing it if asked, as MNE's plots do."""
    plt_show(show)
    return figure
