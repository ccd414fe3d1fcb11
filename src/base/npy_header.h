/* The start of an npy file: a magic string, a version, a length, and a Python dictionary. */
#ifndef KEEL_BASE_NPY_HEADER_H
#define KEEL_BASE_NPY_HEADER_H

#include "base/contents.h"

#define KEEL_NPY_MAGIC "\x93NUMPY"

typedef struct keel_npy_header {
    char descr[8]; /* as it is written, such as '<f4' */
    char kind;     /* NumPy's letter for a kind of number */
    int bytes;     /* of an element */
    bool big_endian, column_major;
    int rank;
    int64_t sizes[KEEL_MAX_RANK];
    size_t data_start;
} keel_npy_header;

/* `source` names the file in errors. A dtype that is no number is a KEEL_ERROR_DTYPE. */
bool keel_read_npy_header(keel_error *error, const char *source, keel_span start,
                          keel_npy_header *header);

/* UINT64_MAX if the size overflows. */
keel_measure keel_measure_npy;

#endif
