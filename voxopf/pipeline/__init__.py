"""The one way to segment a scan, to add to a saved result, and to write either.

The command line, Python, ``bids``, ``fast`` and napari all come through here.
"""
