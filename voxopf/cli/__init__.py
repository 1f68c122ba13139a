"""Arguments in, one library call, results out."""
