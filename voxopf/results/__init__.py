"""This package defines a result: its maps, its measures and its record. It writes no file."""
