"""Synthetic heads with known truth."""
