"""This package makes phantoms, which are synthetic heads with a known truth."""
