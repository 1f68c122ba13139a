"""Errors, limits, boxes, compiling and running chunks. It knows no images."""
