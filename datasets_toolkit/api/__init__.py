"""The public functions: each takes paths or loaded data, and returns a result object."""
