# Inline accessors of simdjson's tape, which do not need the library itself.
#
# A tape is an array of 64-bit words, each with a type tag in its top byte. A number's value is the
# next word. A string's word has its offset in a buffer of length-prefixed strings. A container's
# word has the index of the word after its closing one.
#
# A value is addressed by its position, the index of its first word; position 0 is an absent value.

from libc.math cimport NAN
from libc.string cimport memcmp, memcpy

ctypedef const unsigned char* BytePointer
ctypedef const char* CharPointer
ctypedef const unsigned long long* WordPointer

cdef struct Tape:
    WordPointer words
    BytePointer strings

cdef enum:
    ARRAY_TAG = 91  # [
    OBJECT_TAG = 123  # {
    STRING_TAG = 34  # "
    INT64_TAG = 108  # l
    UINT64_TAG = 117  # u
    DOUBLE_TAG = 100  # d
    TRUE_TAG = 116  # t
    FALSE_TAG = 102  # f
    NULL_TAG = 110  # n

cdef inline int get_type(Tape tape, long long position) noexcept nogil:
    return <int>(tape.words[position] >> 56) if position else <int>NULL_TAG

cdef inline long long get_end(Tape tape, long long position) noexcept nogil:
    """Return the position of the word that closes the container at `position`."""
    return <long long><unsigned int>tape.words[position] - 1

cdef inline long long skip_value(Tape tape, long long position) noexcept nogil:
    cdef int tag = get_type(tape, position)
    if tag in (DOUBLE_TAG, INT64_TAG, UINT64_TAG):
        return position + 2
    return get_end(tape, position) + 1 if tag in (ARRAY_TAG, OBJECT_TAG) else position + 1

cdef inline long long count_array_words(Tape tape, long long position) noexcept nogil:
    """Return the number of words inside an array, 0 for null, or -1 for another type."""
    cdef int tag = get_type(tape, position)
    if tag == ARRAY_TAG:
        return get_end(tape, position) - position - 1
    return 0 if tag == NULL_TAG else -1

cdef inline double get_number(Tape tape, long long position) noexcept nogil:
    """Return a number as the nearest float64, or NaN for another type. JSON has no NaN."""
    cdef int tag = get_type(tape, position)
    cdef double number = NAN
    if tag == DOUBLE_TAG:
        memcpy(&number, tape.words + position + 1, 8)
    elif tag == INT64_TAG:
        number = <long long>tape.words[position + 1]
    elif tag == UINT64_TAG:
        number = tape.words[position + 1]
    return number

cdef inline BytePointer get_string(Tape tape, long long position) noexcept nogil:
    return tape.strings + (tape.words[position] << 8 >> 8) + 4

cdef inline long long get_string_length(Tape tape, long long position) noexcept nogil:
    cdef unsigned int length = 0
    memcpy(&length, get_string(tape, position) - 4, 4)
    return length

cdef inline bint is_string_equal(
    Tape tape, long long position, BytePointer text, long long length
) noexcept nogil:
    if get_string_length(tape, position) != length:
        return False
    cdef BytePointer string = get_string(tape, position)
    # A `memcmp` of constant size compiles to one comparison, and any other to a call.
    if 8 <= length <= 16:
        return not (memcmp(string, text, 8) or memcmp(string + length - 8, text + length - 8, 8))
    if 4 <= length < 8:
        return not (memcmp(string, text, 4) or memcmp(string + length - 4, text + length - 4, 4))
    return not memcmp(string, text, length)
