/* The start of an npy file: a magic string, a version, a length, and a Python dictionary. */
#ifndef KEEL_FORMATS_NPY_HEADER_H
#define KEEL_FORMATS_NPY_HEADER_H

#include "os/contents.h"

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
bool keel_read_npy_start(const keel_contents *contents, const char *source,
                         keel_npy_header *header);

/* keel_dictionary_add_npy for contents, which it takes over, or NULL. */
struct keel_dictionary;
KEEL_PRIVATE_API bool keel_dictionary_add_npy_contents(struct keel_dictionary *dictionary,
                                                       const char *name, const char *source,
                                                       keel_contents *contents);

/* The start of a file of that dtype, which is not bf16, and that shape, in row-major order. */
typedef struct keel_npy_start {
    char bytes[512];
    size_t size;
} keel_npy_start;

keel_npy_start keel_make_npy_start(keel_dtype dtype, int rank, const int64_t *sizes);

/* UINT64_MAX if the size overflows. */
keel_measure keel_measure_npy;

#endif
