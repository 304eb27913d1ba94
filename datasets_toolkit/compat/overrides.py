"""Detects overridden methods, which the compiled path would bypass."""

_ORIGINAL_MODULE_PREFIXES = ("pycocotools.", "datasets_toolkit.compat.")


def has_override(instance: object, *method_names: str) -> bool:
    """Return whether a subclass, an instance attribute or a patch replaces any of the methods."""
    functions = (getattr(getattr(instance, name), "__func__", None) for name in method_names)
    # `functools.wraps` copies a function's `__module__`, but not its globals.
    module_names = (
        getattr(function, "__globals__", {}).get("__name__", "") for function in functions
    )
    return not all(name.startswith(_ORIGINAL_MODULE_PREFIXES) for name in module_names)
