"""Where a pass runs: in compiled kernels, on a GPU, or in blocks on a Dask cluster."""
