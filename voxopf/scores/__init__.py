"""This package scores a label map against the truth."""
