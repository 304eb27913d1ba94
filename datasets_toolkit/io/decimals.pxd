# Parses decimal numbers with the C++ library: correctly rounded, and independent of the locale.

cdef extern from * nogil:
    """
    #include <charconv>
    #include <clocale>
    #include <cmath>
    #include <cstdlib>
    #include <cstring>
    #ifdef __APPLE__
    #include <xlocale.h>
    #endif

    // Returns the value of the token from `start` to `stop`, or NaN. Whitespace follows the token.
    static double parse_decimal(const char* start, const char* stop) {
        if (start[0] == '+' && start[1] != '-' && start[1] != '+') start++;
    #ifdef __cpp_lib_to_chars
        double value = NAN;
        const char* end = std::from_chars(start, stop, value).ptr;
    #else  // Apple's library has no `from_chars` for doubles. `strtod` also accepts hexadecimal.
        static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
        if (start == stop || start + std::strspn(start, "0123456789+-.eE") != stop) return NAN;
        char* end;
        double value = strtod_l(start, &end, c_locale);
    #endif
        return end == stop ? value : NAN;
    }
    """
    double parse_decimal(const char* start, const char* stop)
