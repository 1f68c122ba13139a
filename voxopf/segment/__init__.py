"""This package segments one scan: it prepares the scan, labels its chunks and builds its maps."""
