"""Work on many scans: finding them, running them as a batch, and writing their tables."""
