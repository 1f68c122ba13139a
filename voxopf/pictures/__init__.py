"""Matplotlib pictures of a result, and the reduced view that they are drawn from."""
