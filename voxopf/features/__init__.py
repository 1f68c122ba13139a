"""This package turns a survey and a chunk of a scan into a feature vector for each voxel."""
