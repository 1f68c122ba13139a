"""Many scans: finding them, batches and tables."""
