"""Sparse events under an unknown kernel, an unknown distortion and noise."""
