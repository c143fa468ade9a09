"""Expression tables as xarray objects: readers, and unmixing."""
