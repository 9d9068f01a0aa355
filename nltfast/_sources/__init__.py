"""Arrays, frames, files and Dask collections, as checked float64 blocks."""
