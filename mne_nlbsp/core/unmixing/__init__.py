"""Unmixing tables in which each array reports a monotone function of a non-negative mixture."""
