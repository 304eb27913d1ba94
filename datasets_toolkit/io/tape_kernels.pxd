# Lets other kernels subclass `TapeReader` and read its tape.

from datasets_toolkit.io.json_tape cimport Tape

cdef class TapeReader:
    cdef Tape tape
