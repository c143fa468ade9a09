"""Nonlinear blind deconvolution: the inverse of a filter followed by a monotone curve."""
