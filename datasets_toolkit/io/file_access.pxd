# Portable file reading for kernels that run without the GIL. It requires C++17.

from libcpp.string cimport string
from libcpp.vector cimport vector

ctypedef const char* CharPointer
ctypedef const unsigned char* BytePointer
ctypedef string String
ctypedef vector[string] Strings

cdef extern from * nogil:
    """
    #include <fcntl.h>
    #ifdef _WIN32
    #include <filesystem>
    #include <io.h>
    #else
    #include <unistd.h>
    #endif

    // Returns the number of bytes that one read call gives, or -1. `path` is from `os.fsencode`.
    static long long read_file_head(const char* path, char* buffer, unsigned int capacity) {
    #ifdef _WIN32
        int descriptor = -1;
        try {
            descriptor = _wopen(
                std::filesystem::u8path(path).c_str(), _O_RDONLY | _O_BINARY | _O_NOINHERIT);
        } catch (const std::exception&) {
        }
        if (descriptor < 0) return -1;
        long long size = _read(descriptor, buffer, capacity);
        _close(descriptor);
    #else
        int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (descriptor < 0) return -1;
        long long size = read(descriptor, buffer, capacity);
        close(descriptor);
    #endif
        return size;
    }
    """
    long long read_file_head(CharPointer path, char* buffer, unsigned int capacity)
