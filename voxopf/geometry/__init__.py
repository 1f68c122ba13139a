"""This package holds grids, transforms, resampling, blurring and morphology. It reads no file."""
