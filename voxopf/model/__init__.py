"""Samples, training, the fitted model and its file formats."""
