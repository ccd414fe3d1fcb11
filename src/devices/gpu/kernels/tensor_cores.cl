/* Products in half precision on NVIDIA's tensor cores, from sm_80 on. CUDA alone.
 *
 * A warp has 16 rows of its own, and a group streams tiles of TILE other rows through shared memory. Rows
 * are WIDTH wide, filled up with zeros. In a block of 16 x 8 sums, a thread's element e is at OWN_ROW(e)
 * and column PAIR + e % 2. */
#define OWN_ROW(e) (LANE / 32 * 16 + LANE % 32 / 4 + (e) / 2 * 8)
#define PAIR (LANE % 4 * 2)
#define TEXT_OF(x) #x
#define TEXT(x) TEXT_OF(x)

typedef uint own_rows[WIDTH / 16][4];
typedef float tile_sums[TILE / 8][4], row_sums[WIDTH / 8][4];

/* With 16 bytes more in each row, the eight rows of a read lie in different banks. */
typedef ushort tile[TILE][WIDTH + 8];

FUNCTION uint shared_address(const void *pointer) {
    return (uint)__cvta_generic_to_shared(pointer);
}

FUNCTION void load_own(own_rows own, const ushort *rows, place stride, place count, int width) {
    UNROLL for (int i = 0; i < WIDTH / 4; i++) {
        int row = OWN_ROW(i % 2 * 2), column = i / 2 * 8 + PAIR;
        own[i / 4][i % 4] = row < count && column < width ? *(const uint *)(rows + row * stride + column) : 0;
    }
}

/* Only starts the copy; await_tiles ends it. */
FUNCTION void fetch_tile(tile to, const ushort *rows, place stride, place count, int width) {
    UNROLL for (int done = 0; done < TILE * WIDTH / 8; done += GROUP) {
        int row = (done + LANE) / (WIDTH / 8), column = (done + LANE) % (WIDTH / 8) * 8;
        bool is_there = row < count && column < width;
        if (row < TILE)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(&to[row][column])),
                         "l"(is_there ? rows + row * stride + column : rows), "r"(is_there ? 16 : 0) : "memory");
    }
}

FUNCTION void await_tiles(void) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    BARRIER;
}

FUNCTION void multiply_blocks(float sums[4], const uint left[4], const uint right[2]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32." TEXT(PRECISION) "." TEXT(PRECISION) ".f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
}

#define READ_BLOCKS(way, blocks, pointer) \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" way ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3]) : "r"(shared_address(pointer)))

/* sums = own rows^T */
FUNCTION void multiply_across(tile_sums sums, const own_rows own, const tile rows) {
    UNROLL for (int i = 0; i < TILE / 2; i++)
        sums[i / 4][i % 4] = 0;
    UNROLL for (int deep = 0; deep < WIDTH / 16; deep++) {
        UNROLL for (int n = 0; n < TILE / 8; n += 2) {
            uint blocks[4];
            READ_BLOCKS("", blocks, &rows[n * 8 + LANE % 8 + LANE / 16 % 2 * 8][deep * 16 + LANE / 8 % 2 * 8]);
            multiply_blocks(sums[n], own[deep], blocks);
            multiply_blocks(sums[n + 1], own[deep], blocks + 2);
        }
    }
}

FUNCTION uint round_pair(const float pair[2]) {
    uint bits;
    asm("cvt.rn." TEXT(PRECISION) "x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(pair[1]), "f"(pair[0]));
    return bits;
}

/* sums += weights rows. Two blocks of sums, once rounded, lie in the threads as a left operand must. */
FUNCTION void multiply_along(row_sums sums, const tile_sums weights, const tile rows) {
    UNROLL for (int deep = 0; deep < TILE / 16; deep++) {
        uint left[4];
        UNROLL for (int i = 0; i < 4; i++)
            left[i] = round_pair(&weights[2 * deep + i / 2][i % 2 * 2]);
        UNROLL for (int n = 0; n < WIDTH / 8; n += 2) {
            uint blocks[4];
            READ_BLOCKS(".trans", blocks, &rows[deep * 16 + LANE % 16][n * 8 + LANE / 16 % 2 * 8]);
            multiply_blocks(sums[n], left, blocks);
            multiply_blocks(sums[n + 1], left, blocks + 2);
        }
    }
}

FUNCTION void store_pair(float *to, const float pair[2]) {
    *(float2 *)to = make_float2(pair[0], pair[1]);
}

FUNCTION void store_pair(ushort *to, const float pair[2]) {
    *(uint *)to = round_pair(pair);
}

#define STORE_OWN(rows, stride, count, sums) \
    UNROLL for (int i = 0; i < WIDTH / 4; i++) \
        if (OWN_ROW(i % 2 * 2) < (count) && i / 2 * 8 < width) \
            store_pair((rows) + OWN_ROW(i % 2 * 2) * (stride) + i / 2 * 8 + PAIR, &sums[i / 2][i % 2 * 2])

/* Over the four threads that share a row. */
FUNCTION float row_largest(float value) {
    value = fmaxf(value, __shfl_xor_sync(~0u, value, 1));
    return fmaxf(value, __shfl_xor_sync(~0u, value, 2));
}

FUNCTION float row_total(float value) {
    value += __shfl_xor_sync(~0u, value, 1);
    return value + __shfl_xor_sync(~0u, value, 2);
}
