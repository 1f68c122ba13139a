"""The survey measures what is global about a scan: its mask, bias field, tissue means and noise."""
