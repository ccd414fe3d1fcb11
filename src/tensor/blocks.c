#include "tensor/blocks.h"

#include "base/error.h"
#include "base/half.h"

#include <float.h>
#include <math.h>

enum {
    SMALL_BLOCK = 32
};

static float read_half(const uint8_t *bytes) {
    return keel_from_f16((uint16_t)(bytes[0] | bytes[1] << 8));
}

static bool write_scale(uint8_t *bytes, float scale) {
    uint16_t half = keel_to_f16(scale);
    bytes[0] = (uint8_t)half;
    bytes[1] = (uint8_t)(half >> 8);
    return (half & 0x7C00) != 0x7C00;
}

/* As integers, magnitudes are in order, with NaN above them all. */
static float largest_magnitude(const float *values) {
    uint32_t largest = 0;
    for (int i = 0; i < SMALL_BLOCK; i++) {
        uint32_t bits = keel_float_bits(values[i]) & 0x7FFFFFFF;
        largest = bits > largest ? bits : largest;
    }
    return keel_float_from_bits(largest);
}

/* The reciprocal of a denormal may be infinite, and in f16 such a scale is 0 anyway. */
static float reciprocal(float scale) {
    return fabsf(scale) >= FLT_MIN ? 1 / scale : 0;
}

static bool pack_q8_0(uint8_t *block, const float *values) {
    float scale = largest_magnitude(values) / 127, factor = reciprocal(scale);
    if (!write_scale(block, scale))
        return false;
    for (int i = 0; i < SMALL_BLOCK; i++) {
        /* Halves round away from zero. Unlike roundf, this is vector code on every processor. */
        float scaled = values[i] * factor;
        int whole = (int)scaled;
        block[2 + i] = (uint8_t)(whole + (int)(2 * (scaled - (float)whole)));
    }
    return true;
}

static void unpack_q8_0(float *values, const uint8_t *block) {
    float scale = read_half(block);
    for (int i = 0; i < SMALL_BLOCK; i++)
        values[i] = scale * (float)(int8_t)block[2 + i];
}

/* The first value of the largest magnitude becomes -8, so the scale has the other sign. */
static bool pack_q4_0(uint8_t *block, const float *values) {
    float largest = largest_magnitude(values);
    int first = 0;
    while (fabsf(values[first]) < largest && first < SMALL_BLOCK - 1)
        first++;
    float scale = (largest > 0 ? values[first] : largest) / -8, factor = reciprocal(scale);
    if (!write_scale(block, scale))
        return false;
    for (int i = 0; i < SMALL_BLOCK / 2; i++) {
        int low = (int)(values[i] * factor + 8.5f),
            high = (int)(values[i + SMALL_BLOCK / 2] * factor + 8.5f);
        block[2 + i] = (uint8_t)((low < 15 ? low : 15) | (high < 15 ? high : 15) << 4);
    }
    return true;
}

/* Of 32 values in 16 bytes, the first half have the low nibbles. */
static int nibble(const uint8_t *bytes, int i) {
    return bytes[i % 16] >> i / 16 * 4 & 15;
}

static void unpack_q4_0(float *values, const uint8_t *block) {
    float scale = read_half(block);
    for (int i = 0; i < SMALL_BLOCK; i++)
        values[i] = scale * (float)(nibble(block + 2, i) - 8);
}

static void unpack_q5_0(float *values, const uint8_t *block) {
    float scale = read_half(block);
    for (int i = 0; i < SMALL_BLOCK; i++) {
        int fifth_bit = block[2 + i / 8] >> i % 8 & 1;
        values[i] = scale * (float)((nibble(block + 6, i) | fifth_bit << 4) - 16);
    }
}

/* Each of eight runs has a 6-bit factor of the scale, and one of the minimum. Those of the last
 * four keep their top bits above those of the first four. */
static void unpack_q4_k(float *values, const uint8_t *block) {
    const uint8_t *factors = block + 4, *nibbles = block + 16;
    for (int run = 0; run < 8; run++) {
        int of_scale =
                run < 4 ? factors[run] & 63 : (factors[run + 4] & 15) | factors[run - 4] >> 6 << 4,
            of_minimum =
                run < 4 ? factors[run + 4] & 63 : factors[run + 4] >> 4 | factors[run] >> 6 << 4;
        float scale = read_half(block) * (float)of_scale,
              minimum = read_half(block + 2) * (float)of_minimum;
        for (int i = 0; i < 32; i++)
            values[32 * run + i] =
                scale * (float)(nibbles[run / 2 * 32 + i] >> run % 2 * 4 & 15) - minimum;
    }
}

/* Each half of the block has 64 bytes of nibbles and 32 of bit pairs, for four quarters. */
static void unpack_q6_k(float *values, const uint8_t *block) {
    const uint8_t *pairs = block + 128, *factors = block + 192;
    float scale = read_half(block + 208);
    for (int i = 0; i < 256; i++) {
        int half = i / 128, quarter = i / 32 % 4, place = i % 32;
        int low = block[64 * half + quarter % 2 * 32 + place] >> quarter / 2 * 4 & 15,
            high = pairs[32 * half + place] >> 2 * quarter & 3;
        values[i] = scale * (float)(int8_t)factors[i / 16] * (float)((low | high << 4) - 32);
    }
}

/* In the order of keel_quantization. */
/* clang-format off */
static const keel_block_format formats[KEEL_BLOCK_FORMATS] = {
    {.name = "q8_0", .id = KEEL_Q8_0, .gguf_type = 8, .values = 32, .bytes = 34, .halves = 1,
     .pack = pack_q8_0, .unpack = unpack_q8_0},
    {.name = "q4_0", .id = KEEL_Q4_0, .gguf_type = 2, .values = 32, .bytes = 18, .halves = 1,
     .pack = pack_q4_0, .unpack = unpack_q4_0},
    {.name = "q5_0", .id = KEEL_Q5_0, .gguf_type = 6, .values = 32, .bytes = 22, .halves = 1,
     .unpack = unpack_q5_0},
    {.name = "q4_k", .id = KEEL_Q4_K, .gguf_type = 12, .values = 256, .bytes = 144, .halves = 2,
     .unpack = unpack_q4_k},
    {.name = "q6_k", .id = KEEL_Q6_K, .gguf_type = 14, .values = 256, .bytes = 210,
     .halves_at = 208, .halves = 1, .unpack = unpack_q6_k},
};
/* clang-format on */

const keel_block_format *keel_block_format_of(int64_t weights) {
    return weights >= KEEL_Q8_0 && weights < KEEL_Q8_0 + KEEL_BLOCK_FORMATS
               ? &formats[weights - KEEL_Q8_0]
               : NULL;
}

const keel_block_format *keel_block_format_in_gguf(int64_t type) {
    for (int i = 0; i < KEEL_BLOCK_FORMATS; i++)
        if (formats[i].gguf_type == type)
            return &formats[i];
    return NULL;
}

const char *keel_weights_name(int64_t weights) {
    const keel_block_format *format = keel_block_format_of(weights);
    return format                                ? format->name
           : weights >= 0 && weights < KEEL_Q8_0 ? keel_dtype_name((keel_dtype)weights)
                                                 : NULL;
}

int64_t keel_chosen_weights(int64_t place) {
    static const int choices[] = {KEEL_F32, KEEL_BF16, KEEL_F16, KEEL_Q8_0, KEEL_Q4_0};
    return place >= 0 && place < KEEL_COUNT(choices) ? choices[place] : -1;
}

bool keel_pack_blocks(const keel_block_format *format, uint8_t *blocks, const float *values,
                      int64_t count) {
    for (int64_t i = 0; i < count; i += format->values, blocks += format->bytes)
        if (!format->pack(blocks, values + i))
            return false;
    return true;
}

void keel_unpack_blocks(const keel_block_format *format, float *values, const uint8_t *blocks,
                        int64_t count) {
    for (int64_t i = 0; i < count; i += format->values, blocks += format->bytes)
        format->unpack(values + i, blocks);
}

static inline void copy_fields(keel_group_row to, keel_group_row from, int64_t begin, int64_t end,
                               int64_t size) {
    for (int64_t offset = begin; offset < end; offset += size)
        memcpy(to.group + offset * to.height + size * to.row,
               from.group + offset * from.height + size * from.row, (size_t)size);
}

void keel_copy_block_row(const keel_block_format *format, keel_group_row to, keel_group_row from,
                         int64_t blocks) {
    const int64_t bytes = format->bytes, halves_at = format->halves_at,
                  after_halves = halves_at + (int64_t)2 * format->halves;
    for (int64_t at = 0; at < blocks * bytes; at += bytes) {
        copy_fields(to, from, at, at + halves_at, 4);
        copy_fields(to, from, at + halves_at, at + after_halves, 2);
        copy_fields(to, from, at + after_halves, at + bytes, 4);
    }
}
