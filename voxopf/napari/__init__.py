"""The napari plugin: clicks in, one library call, layers out."""
