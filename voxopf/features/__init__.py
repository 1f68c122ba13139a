"""From a survey and a chunk to one vector a voxel."""
