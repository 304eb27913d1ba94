"""The `dtk` command: parses arguments, calls the library and prints the result."""
