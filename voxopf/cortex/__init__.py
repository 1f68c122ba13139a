"""This package finds the cortical ribbon, its surfaces and its thickness, on plain arrays."""
