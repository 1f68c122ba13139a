"""Errors, limits, compiling kernels and running chunks. This package knows no images."""
