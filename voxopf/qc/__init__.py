"""This package checks one scan's quality: it measures artefacts, and raises flags for them."""
