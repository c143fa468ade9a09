"""Post-nonlinear separation: the inverse of a mixing followed by a curve per channel."""
