# The functions of `polygon_kernels.py` that other kernels may cimport.

cdef long long count_crossings(
    const double[::1] coordinates, long long start, long long end, long long width
) noexcept nogil

cdef long long rasterise_ring(
    const double[::1] coordinates,
    long long start,
    long long end,
    long long height,
    long long width,
    long long[::1] edges,
    long long front,
) noexcept nogil

cdef bint merge_sorted_ranges(
    long long[::1] edges, long long start, long long end, long long[::1] scratch_buffer
) noexcept nogil

cdef long long compute_union(long long[::1] edges, long long event_count) noexcept nogil
