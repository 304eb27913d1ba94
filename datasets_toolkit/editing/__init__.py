"""Filter, merge and split datasets."""
