"""This package holds errors and limits, compiles kernels and runs chunks. It knows no images."""
