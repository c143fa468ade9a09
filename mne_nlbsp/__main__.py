"""``python -m mne_nlbsp``."""

from .cli import run

run()
