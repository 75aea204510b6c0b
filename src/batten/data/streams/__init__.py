"""Rows that do not fit in memory: large files, lazy frames and Dask."""
