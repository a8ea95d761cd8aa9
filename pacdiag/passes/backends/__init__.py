"""Class scores that are not in this process's arrays: on a GPU, on a Dask cluster, or in shards."""
