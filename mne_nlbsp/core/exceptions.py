"""Warnings that callers may want to catch by kind."""


class UnidentifiableWarning(UserWarning):
    """The data do not determine part of the model, as with Gaussian sources."""
