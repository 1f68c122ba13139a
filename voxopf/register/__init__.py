"""This package does rigid, affine and deformable registration, on plain arrays."""
