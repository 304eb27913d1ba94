"""File layouts: one module or folder per format, listed in `registry`."""
