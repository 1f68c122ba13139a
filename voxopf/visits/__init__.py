"""Change between one person's visits: of volumes, and of lesions."""
