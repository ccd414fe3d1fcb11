/* Quantized weights, in the interleaved layout of src/tensor/blocks.h. Only a group's fields of two bytes
 * are sure to be aligned, so a word is read as two of those. */
#define HALF(offset) (*(GLOBAL const ushort *)(block + (offset) * height + 2 * row))
#define PAIR(offset, which) ((uint)((GLOBAL const ushort *)(block + (offset) * height))[2 * row + which])
#define WORD(offset) (PAIR(offset, 0) | PAIR(offset, 1) << 16)
#define NIBBLES(offset, which) (WORD(offset) >> 4 * (which) & 0x0F0F0F0Fu)

/* The four values of a row from `column` on, which is a multiple of four. */
FUNCTION void unpack_four(GLOBAL const uchar *blocks, place rows, place width, place number, place column, float *four) {
    int row = (int)(number % GROUP_ROWS), height = (int)min(rows - (number - row), (place)GROUP_ROWS);
    int i = (int)(column % BLOCK_VALUES);
    GLOBAL const uchar *block = blocks + ((number - row) * (width / BLOCK_VALUES) + column / BLOCK_VALUES * height) * BLOCK_BYTES;
    float minimum = 0;
#if defined FORMAT_q8_0
    uint bytes = WORD(2 + i) ^ 0x80808080u;
    float scale = from_f16(HALF(0)), zero = 128;
#elif defined FORMAT_q4_0
    uint bytes = NIBBLES(2 + i % 16, i / 16);
    float scale = from_f16(HALF(0)), zero = 8;
#elif defined FORMAT_q5_0
    uint bytes = NIBBLES(6 + i % 16, i / 16) | ((WORD(2) >> i & 15u) * 0x02040810u & 0x10101010u);
    float scale = from_f16(HALF(0)), zero = 16;
#elif defined FORMAT_q4_k
    int shift = i / 32 % 4 * 8;
    uint bytes = NIBBLES(16 + i / 64 * 32 + i % 32, i / 32 % 2);
    uint of_scale = WORD(4) >> shift & 255u, of_minimum = WORD(8) >> shift & 255u, later = WORD(12) >> shift & 255u;
    float scale = from_f16(HALF(0)) * (float)(i < 128 ? of_scale & 63u : (later & 15u) | of_scale >> 6 << 4), zero = 0;
    minimum = from_f16(HALF(2)) * (float)(i < 128 ? of_minimum & 63u : later >> 4 | of_minimum >> 6 << 4);
#else
    int quarter = i / 32 % 4;
    uint bytes = NIBBLES(i / 128 * 64 + i % 64, quarter / 2) | (WORD(128 + i / 128 * 32 + i % 32) >> 2 * quarter & 0x03030303u) << 4;
    float scale = from_f16(HALF(208)) * ((float)((WORD(192 + i / 64 * 4) >> i / 16 % 4 * 8 & 255u) ^ 128u) - 128), zero = 32;
#endif
    UNROLL for (int k = 0; k < 4; k++)
        four[k] = scale * ((float)(bytes >> 8 * k & 255u) - zero) - minimum;
}

KERNEL run(PARAMETERS) {
    float four[4];
#ifdef KERNEL_unpack_blocks
    BEGIN;
    EACH(i, fours) {
        place line = i / (width / 4);
        unpack_four(blocks, rows, width, indices_given ? (place)indices[line] : first + line, 4 * i - line * width, four);
        UNROLL for (int k = 0; k < 4; k++)
            STORE(values, 4 * i + k, four[k]);
    }
#else
    /* A group of threads has one row of x and one group of the weight. Neighbours take its rows, which lie
     * together, and each run of them a share of the width. */
    SHARED float shares[GROUP];
    SET_UP;
    place line = GROUP_NUMBER % count, number = GROUP_NUMBER / count * GROUP_ROWS + LANE % GROUP_ROWS;
    bool is_live = !HALTED && number < rows;
    float sum = 0;
    for (place start = LANE / GROUP_ROWS * 32; is_live && start < width; start += GROUP / GROUP_ROWS * 32) {
        UNROLL for (int step = 0; step < 32; step += 4) {
            unpack_four(blocks, rows, width, number, start + step, four);
            UNROLL for (int k = 0; k < 4; k++)
                sum += four[k] * LOAD(x, line * width + start + step + k);
        }
    }
    shares[LANE] = sum;
    BARRIER;
    if (is_live && LANE < GROUP_ROWS) {
        for (int other = LANE + GROUP_ROWS; other < GROUP; other += GROUP_ROWS)
            sum += shares[other];
        STORE(product, line * rows + number, sum);
    }
#endif
}
