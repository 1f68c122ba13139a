"""This package draws samples, trains a model on them, and reads and writes model files."""
