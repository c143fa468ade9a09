"""Adapters for MNE objects: picks, bad spans, units and annotations."""
