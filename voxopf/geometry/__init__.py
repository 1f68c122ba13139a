"""Grids, transforms, resampling, blurring and morphology. This package reads no file."""
