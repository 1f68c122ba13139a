"""The optimum-path forest on plain arrays: training, search, learning. Knows no images."""
