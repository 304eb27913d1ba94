"""Statistics and checks of a dataset."""
