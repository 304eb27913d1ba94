"""String operations on image names and paths from annotation files."""

IMAGE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in (
        "avif", "bmp", "dng", "gif", "heic", "heif", "jfif", "jp2", "jpe", "jpeg", "jpg", "mpo",
        "pbm", "pfm", "pgm", "png", "ppm", "tif", "tiff", "webp",
    )
)  # fmt: skip


def strip_image_extension(name: str) -> str:
    """Remove a suffix of `IMAGE_SUFFIXES`, in any letter case, from `name`.

    Examples:
        >>> strip_image_extension("a.JPG"), strip_image_extension("a.rf.05ac")
        ('a', 'a.rf.05ac')
    """
    dot_index = name.rfind(".")
    has_extension = dot_index > 0 and name[dot_index:].lower() in IMAGE_SUFFIXES
    return name[:dot_index] if has_extension else name


def get_base_name(name: str) -> str:
    """Return the last component of a POSIX or Windows path."""
    return name.replace("\\", "/").rpartition("/")[2]
