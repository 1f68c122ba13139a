"""The HTML pages: one for each scan, and a cohort's index."""
