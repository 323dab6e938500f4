"""Jobs over files: chunks, resuming, and Dask."""
