"""The napari plugin, which turns each click into one library call and its result into layers."""
