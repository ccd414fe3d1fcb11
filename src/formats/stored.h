/* Arrays as files hold them, and turning them into tensors. */
#ifndef KEEL_FORMATS_STORED_H
#define KEEL_FORMATS_STORED_H

#include "os/contents.h"
#include "os/writer.h"
#include "tensor/blocks.h"
#include "tensor/tensor.h"

typedef struct keel_stored_type {
    const char *name;        /* keel's */
    const char *safetensors; /* that format's name; or "" */
    char kind;               /* npy's letter; or 0 */
    int bits;
    int dtype; /* that holds its values exactly; or -1 */
    /* The bits of a value in that dtype, from those in the file. NULL if they are the same. */
    uint64_t (*widen)(uint64_t bits);
} keel_stored_type;

/* NULL if there is none. */
const keel_stored_type *keel_type_in_safetensors(const char *name);
const keel_stored_type *keel_type_in_npy(char kind, int bits);
const keel_stored_type *keel_type_of(keel_dtype dtype);

typedef struct keel_stored {
    keel_contents *contents; /* that the values lie in */
    const char *source;      /* for errors; it lives as long as the context */
    uint64_t offset;
    const keel_stored_type *type;
    keel_shape shape;
    bool big_endian, column_major;
    /* Of an array whose rows in the file are in blocks; or NULL. Its type is then f32. */
    const keel_block_format *format;
    /* If not 0, the file interleaves the two halves of each group of so many rows, as GGUF does
     * with the heads of a Llama's queries and keys. */
    int64_t head_rows;
} keel_stored;

/* The bytes that the array takes, or -1 if that overflows or is not whole. */
int64_t keel_stored_bytes(const keel_stored_type *type, const keel_shape *shape);

/* Row-major tensors on the CPU: all of it, or those rows, which the caller has checked. `name` is
 * for errors, and may be NULL. */
keel_tensor *keel_stored_tensor(keel_context *context, const keel_stored *stored, const char *name);
keel_tensor *keel_stored_rows(keel_context *context, const keel_stored *stored, const char *name,
                              int64_t count, const int64_t *rows);

/* Of an array in blocks: u8 in the file's own order of axes, with the last counted in bytes. */
keel_tensor *keel_stored_blocks(keel_context *context, const keel_stored *stored);

/* Appends the values, row-major and little-endian, and updates a CRC-32 with them unless NULL. */
bool keel_write_values(keel_writer *writer, keel_tensor *tensor, keel_dtype dtype, uint32_t *crc);

static inline uint64_t keel_read_bytes(const uint8_t *bytes, int count, bool big_endian) {
    uint64_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | bytes[big_endian ? i : count - 1 - i];
    return value;
}

#endif
