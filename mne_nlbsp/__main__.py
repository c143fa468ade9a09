"""``python -m mne_nlbsp``."""

import sys

from .cli import main

sys.exit(main())
