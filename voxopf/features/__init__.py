"""From an image to one vector a voxel: mask, bias, noise, filters. Knows no classifier."""
