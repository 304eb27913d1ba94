"""Creates many small files without the GIL."""

from typing import Any

import cython

if not cython.compiled:
    FILE: Any
    errno: Any
    fclose: Any
    fopen: Any
    fwrite: Any
    setbuf: Any
    strlen: Any

    CharPointer = Any
    FilePointer = Any
    Offsets = Any
else:
    from cython.cimports.libc.errno import errno
    from cython.cimports.libc.stdio import FILE, fclose, fopen, fwrite, setbuf
    from cython.cimports.libc.string import strlen

    CharPointer = cython.typedef(cython.p_const_char)
    FilePointer = cython.typedef(cython.pointer[FILE])
    Offsets = cython.typedef(cython.const[cython.longlong][::1])


def create_files(paths: bytes, data: bytes, offsets: Offsets) -> tuple[int, int]:
    """Create N files that do not exist yet, of which file i is `data[offsets[i]:offsets[i + 1]]`.

    Args:
        paths: N paths from `os.fsencode`, separated by NUL. On Windows they must be ASCII.
        data: The contents.
        offsets: (N + 1,) int64 ascending offsets within `data`.

    Returns:
        The number of complete files, and the `errno` of the next one if that is less than N.
    """
    path: CharPointer = paths
    content: CharPointer = data
    index: cython.Py_ssize_t = 0
    error_number: cython.int = 0
    with cython.nogil:
        while index < offsets.shape[0] - 1:
            file: FilePointer = fopen(path, b"wbx")
            if file == cython.NULL:
                error_number = errno
                break
            setbuf(file, cython.NULL)
            size: cython.size_t = offsets[index + 1] - offsets[index]
            is_complete: cython.bint = fwrite(content + offsets[index], 1, size, file) == size
            if fclose(file) != 0 or not is_complete:
                error_number = errno
                break
            path += strlen(path) + 1
            index += 1
    return index, error_number
