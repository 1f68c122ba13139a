"""Label maps and masks, with the schemes and tables that say what their codes mean."""
