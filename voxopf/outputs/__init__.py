"""A result folder: the names of its files, and writing and reading them."""
