"""This package trains and searches the optimum-path forest on plain arrays. It knows no images."""
