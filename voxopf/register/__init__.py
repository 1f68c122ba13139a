"""This package registers label maps and images, rigidly, affinely or deformably, on plain
arrays."""
