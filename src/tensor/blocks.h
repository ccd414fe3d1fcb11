/* The formats of quantized weights: their traits, packing and unpacking on the host, and the
 * interleaved layout that kernels read. */
#ifndef KEEL_TENSOR_BLOCKS_H
#define KEEL_TENSOR_BLOCKS_H

#include <keel/quantization.h>

typedef struct keel_block_format {
    const char *name;
    keel_quantization id;
    int gguf_type;
    int values, bytes;     /* of a block */
    int halves_at, halves; /* where its f16 scales lie, and how many there are */
    /* One block, in GGUF's layout. The first is NULL for a format that keel only reads. */
    bool (*pack)(uint8_t *block, const float *values);
    void (*unpack)(float *values, const uint8_t *block);
} keel_block_format;

enum {
    KEEL_BLOCK_FORMATS = 5,
    KEEL_MOST_BLOCK_VALUES = 256,
    KEEL_MOST_BLOCK_BYTES = 210
};

/* Each takes any number, and gives NULL if no format has it. */
const keel_block_format *keel_block_format_of(int64_t weights);
const keel_block_format *keel_block_format_in_gguf(int64_t type);

/* Of that many values, which are whole blocks. */
static inline int64_t keel_block_bytes(const keel_block_format *format, int64_t count) {
    return count / format->values * format->bytes;
}

/* `count` values, which are whole blocks. The first returns false if one of them is not finite, or
 * too large for its scale. */
bool keel_pack_blocks(const keel_block_format *format, uint8_t *blocks, const float *values,
                      int64_t count);
void keel_unpack_blocks(const keel_block_format *format, float *values, const uint8_t *blocks,
                        int64_t count);

/* Kernels read a weight as u8 [rows, blocks, bytes of a block] whose rows are interleaved, in
 * groups of KEEL_GROUP_ROWS and a last one of the rest. A block's fields are its f16 scales, and
 * words of four bytes. In a group of `height` rows, the field of `size` bytes at `offset` of row
 * `row` lies at offset * height + size * row. So one vector holds the same field of several rows.
 */
enum {
    KEEL_GROUP_ROWS = 16
};

/* One row of such a group. A plain row is the only one of a group of height 1. */
typedef struct keel_group_row {
    uint8_t *group;
    int64_t height, row;
} keel_group_row;

/* Copies the first `blocks` blocks of a row. */
void keel_copy_block_row(const keel_block_format *format, keel_group_row to, keel_group_row from,
                         int64_t blocks);

/* Where a row of an interleaved weight lies. */
static inline keel_group_row keel_find_block_row(uint8_t *weight, int64_t rows, int64_t row_bytes,
                                                 int64_t row) {
    int64_t first = row - row % KEEL_GROUP_ROWS;
    return (keel_group_row){.group = weight + first * row_bytes,
                            .height =
                                rows - first < KEEL_GROUP_ROWS ? rows - first : KEEL_GROUP_ROWS,
                            .row = row - first};
}

#endif
