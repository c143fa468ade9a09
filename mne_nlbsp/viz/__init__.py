"""Figures and reports, drawn from arrays."""

import lazy_loader

# matplotlib loads with the first figure, since fits and the ICA's report do without it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
