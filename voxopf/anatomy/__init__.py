"""This package runs the network that finds each structure, at 2 mm and in any contrast."""
