"""The record of a result, the names of its files, and writing them."""
