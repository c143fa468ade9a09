"""Sphinx: ``sphinx-build -W docs build/docs`` runs the tutorials and writes the manual."""

import os

import mne_nlbsp

os.environ["DASK_LOGGING__DISTRIBUTED"] = "warning"  # or a tutorial's cluster fills the log

project = "mne_nlbsp"
copyright = "the mne_nlbsp authors"
release = mne_nlbsp.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
strip_signature_backslash = True  # keeps the underscore that ends a fitted attribute
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"mne_nlbsp {release}"
sphinx_gallery_conf = {
    "examples_dirs": "../tutorials",
    "gallery_dirs": "tutorials",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "run_stale_examples": True,  # the package may have changed where a script has not
    "capture_repr": (),
    "write_computation_times": False,
}
