"""Many recordings: their names in a BIDS derivative, what is left to do, and where it runs."""
