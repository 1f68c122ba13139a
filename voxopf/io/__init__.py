"""This package reads and writes files. No other package knows their headers."""
