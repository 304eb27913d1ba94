# The part of simdjson's DOM API that `json_kernels.py` uses. No other module may cimport this
# file, because it also compiles the library.

from datasets_toolkit.io.json_tape cimport BytePointer, WordPointer

cdef extern from "simdjson.h" nogil:
    """
    #include "simdjson.cpp"

    static int parse_to_tape(simdjson::dom::parser& parser, const uint8_t* text, size_t size) {
        // simdjson would grow to the exact size, and fault in new pages for each longer text.
        if (size > parser.capacity() || size > parser.doc.capacity()) {
            size_t capacity = size + std::min<size_t>(size / 2, 1 << 20);
            if (auto error = parser.allocate(capacity)) return error;
            if (auto error = parser.doc.allocate(capacity)) return error;
        }
        return parser.parse(text, size, false).error();
    }
    static const unsigned long long* get_tape(simdjson::dom::parser& parser) {
        return reinterpret_cast<const unsigned long long*>(parser.doc.tape.get());
    }
    static const uint8_t* get_strings(simdjson::dom::parser& parser) {
        return parser.doc.string_buf.get();
    }
    """

    cppclass DomParser "simdjson::dom::parser":
        pass

    const size_t SIMDJSON_PADDING "simdjson::SIMDJSON_PADDING"

    int parse_to_tape(DomParser& parser, BytePointer text, size_t size)
    WordPointer get_tape(DomParser& parser)
    BytePointer get_strings(DomParser& parser)
