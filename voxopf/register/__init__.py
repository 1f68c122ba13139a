"""Affine and deformable registration of label maps, on plain arrays."""
