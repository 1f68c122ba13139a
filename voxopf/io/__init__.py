"""Files to volumes and back. The only place that knows headers."""
