"""File access that all formats share: sources, text and image decoding, and the output gate."""
