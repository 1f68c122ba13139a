"""Training a model on a user's labelled scans, for tissues, lesions or regions."""
