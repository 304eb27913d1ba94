# The one system call that `column_kernels.py` needs, as a no-op where it does not exist.

cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #include <unistd.h>
    #endif

    static void populate_pages(unsigned char* start, size_t size) {
    #ifdef __linux__
        size_t page_offset = (size_t)start % sysconf(_SC_PAGESIZE);
        /* MADV_POPULATE_WRITE. Kernels before 5.14 reject it, which changes nothing. */
        madvise(start - page_offset, size + page_offset, 23);
    #endif
    }
    """

    void populate_pages(unsigned char* start, size_t size)
