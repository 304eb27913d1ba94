# The functions of `xml_scanner_kernels.py` that other kernels call.

ctypedef const unsigned char* BytePointer
ctypedef const char* CharPointer
ctypedef long long Long

cdef Long get_sequence_length(Long lead_byte) noexcept nogil
cdef Long decode_code_point(BytePointer text) noexcept nogil
cdef bint is_plain(BytePointer text, Long size) noexcept nogil
