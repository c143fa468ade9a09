from . import core as core
from . import datasets as datasets
from . import viz as viz
from .neuro.clipping import annotate_clipping as annotate_clipping
from .neuro.deconvolution import deconvolve as deconvolve
from .neuro.ica import SplineICA as SplineICA
from .neuro.ica import read_ica as read_ica
from .neuro.linearizer import Linearizer as Linearizer
from .neuro.linearizer import read_linearizer as read_linearizer
from .provenance import read_provenance as read_provenance
from .provenance import write_provenance as write_provenance

__version__: str
