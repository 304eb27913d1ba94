"""The package's version, which any layer may import."""

__version__ = "0.1.0"
