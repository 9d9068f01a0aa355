from nltfast._sources.dask_tables import is_dask

__all__ = ["is_dask"]
