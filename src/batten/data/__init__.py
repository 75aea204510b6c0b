"""Frames and files as blocks of columns, and the bundled data sets."""
