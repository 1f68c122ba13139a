"""One scan: preparing it, predicting its chunks, and the maps that result."""
