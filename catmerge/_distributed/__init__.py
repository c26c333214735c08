"""Searching rows that lie in the partitions of a Dask frame."""
