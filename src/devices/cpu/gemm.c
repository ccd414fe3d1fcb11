#include "devices/cpu/gemm.h"

enum {
    DEPTH_WORDS = 512, /* a strip of the left operand then takes a quarter of the first cache */
    THIN_DEPTH = 8192, /* long runs suit the prefetcher, and nothing is reused */
    THIN_COLUMNS = 1024,
    LEFT_ROWS = 48,        /* packed at a time: whole strips and whole vectors on every set */
    STAGED_ROWS = 384,     /* whose sums wait in scratch while k goes through its blocks */
    FINISHED_VALUES = 1024 /* are gathered before `finish` is called */
};

/* The size of equal blocks, of at most `most`, that cover `total`. */
static int64_t even_block(int64_t total, int64_t most, int64_t unit) {
    return keel_round_up(
        keel_divide_up(total, keel_divide_up(total, keel_larger(most / unit, 1) * unit)), unit);
}

keel_gemm keel_gemm_choose(const keel_cpu *cpu, const keel_panel *a, const keel_panel *b,
                           bool staged) {
    keel_gemm gemm = {.dtype = keel_compute_dtype(a->precision),
                      .thin = a->width <= KEEL_THIN_ROWS,
                      .staged = staged};
    const keel_kernels *kernels = keel_cpu_kernels(cpu, gemm.dtype);
    bool paired = a->precision == KEEL_BF16 && kernels->gemm_bf16 && !gemm.thin;
    gemm.kernels = paired ? kernels->gemm_bf16 : kernels->gemm;
    /* A word of pairs must not straddle two rows, or lie past the end of one. */
    gemm.direct = a->depth_stride == 1 && a->dtype == a->precision &&
                  (paired ? a->depth % 2 == 0 && a->width_stride % 2 == 0 : a->dtype == gemm.dtype);
    int64_t per_word = gemm.kernels->depth_per_word;
    gemm.depth_block =
        even_block(keel_larger(a->depth, 1), gemm.thin ? THIN_DEPTH : DEPTH_WORDS * per_word,
                   KEEL_MAX_LANES * per_word);
    /* An odd number of cache lines, so that the rows of a strip fall in different sets. */
    gemm.left_stride = gemm.depth_block / per_word | KEEL_MAX_LANES;
    return gemm;
}

int64_t keel_gemm_fit(keel_gemm *gemm, const keel_cpu *cpu, int64_t depth, int64_t rows,
                      int64_t columns) {
    int64_t bytes = keel_element_bytes(gemm->dtype),
            column_bytes = gemm->depth_block / gemm->kernels->depth_per_word * bytes;
    int64_t most_columns =
        gemm->thin ? THIN_COLUMNS : keel_smaller(cpu->cache_bytes / 2 / column_bytes, 1024);
    gemm->column_block = even_block(columns, most_columns, gemm->kernels->columns);
    bool sums_wait = gemm->staged && depth > gemm->depth_block;
    gemm->row_block = sums_wait ? even_block(rows, STAGED_ROWS, LEFT_ROWS) : rows;
    gemm->right_bytes = gemm->thin ? 0 : gemm->column_block * column_bytes;
    gemm->left_bytes =
        gemm->direct ? 0 : (gemm->thin ? KEEL_MAX_LANES : LEFT_ROWS) * gemm->left_stride * bytes;
    gemm->stage_bytes =
        !gemm->staged ? 0 : (sums_wait ? gemm->row_block : LEFT_ROWS) * gemm->column_block * bytes;
    return keel_round_up(gemm->right_bytes + gemm->left_bytes + gemm->stage_bytes, KEEL_ALIGNMENT);
}

static keel_panel part_of(const keel_panel *whole, keel_range width, keel_range depth) {
    keel_panel part = *whole;
    part.data += (width.begin * whole->width_stride + depth.begin * whole->depth_stride) *
                 keel_element_bytes(whole->dtype);
    part.width = width.end - width.begin;
    part.depth = depth.end - depth.begin;
    return part;
}

static keel_range block_at(int64_t begin, int64_t size, int64_t end) {
    return (keel_range){begin, keel_smaller(begin + size, end)};
}

/* One packed block of the right operand, and the rows that pass over it. */
typedef struct pass {
    const keel_gemm *gemm;
    const keel_panel *a;
    keel_panel b;
    const keel_gemm_target *target;
    keel_range rows, columns, depth;
    char *right, *left, *stage;
} pass;

static void run_rows(const pass *at, keel_range rows) {
    const keel_gemm *gemm = at->gemm;
    const keel_gemm_kernels *kernels = gemm->kernels;
    int64_t bytes = keel_element_bytes(gemm->dtype);
    keel_panel a = part_of(at->a, rows, at->depth);
    if (!gemm->direct)
        kernels->pack_left(at->left, gemm->left_stride, &a);
    const char *left = gemm->direct ? a.data : at->left;
    keel_strip strip = {
        .b = at->right,
        .a_stride = gemm->direct ? a.width_stride / kernels->depth_per_word : gemm->left_stride,
        .c_stride = gemm->staged ? at->b.width : at->target->stride,
        .columns = at->b.width,
        .words = keel_divide_up(a.depth, kernels->depth_per_word),
        .accumulate = at->depth.begin > 0,
    };
    bool is_last = at->depth.end == at->a->depth;
    int64_t unfinished = rows.begin;
    for (int64_t row = rows.begin; row < rows.end; row += strip.rows) {
        /* If no sums wait for a later block of k, the stage is reused while it is in the cache. */
        int64_t stage_origin = is_last && !strip.accumulate ? unfinished : at->rows.begin;
        strip.rows = keel_smaller(kernels->rows, rows.end - row);
        strip.a = left + (row - rows.begin) * strip.a_stride * bytes;
        strip.c = gemm->staged
                      ? at->stage + (row - stage_origin) * strip.c_stride * bytes
                      : at->target->data + (row * strip.c_stride + at->columns.begin) * bytes;
        if (gemm->thin)
            kernels->multiply_thin(&strip, &at->b);
        else
            kernels->multiply(&strip);
        keel_range ready = {unfinished, row + strip.rows};
        if (gemm->staged && is_last &&
            (ready.end == rows.end ||
             (ready.end - ready.begin) * strip.columns >= FINISHED_VALUES)) {
            at->target->finish(at->target->user,
                               at->stage + (ready.begin - stage_origin) * strip.c_stride * bytes,
                               strip.c_stride, ready, at->columns);
            unfinished = ready.end;
        }
    }
}

void keel_gemm_run(const keel_gemm *gemm, const keel_panel *a, const keel_panel *b, keel_range rows,
                   keel_range columns, const keel_gemm_target *target, char *scratch) {
    pass at = {.gemm = gemm,
               .a = a,
               .target = target,
               .right = scratch,
               .left = scratch + gemm->right_bytes,
               .stage = scratch + gemm->right_bytes + gemm->left_bytes};
    for (int64_t row = rows.begin; row < rows.end; row += gemm->row_block) {
        at.rows = block_at(row, gemm->row_block, rows.end);
        for (int64_t column = columns.begin; column < columns.end; column += gemm->column_block) {
            at.columns = block_at(column, gemm->column_block, columns.end);
            /* Once even for k = 0, which writes zeros. */
            for (int64_t k = 0; k == 0 || k < a->depth; k += gemm->depth_block) {
                at.depth = block_at(k, gemm->depth_block, a->depth);
                at.b = part_of(b, at.columns, at.depth);
                if (!gemm->thin)
                    gemm->kernels->pack_right(at.right, &at.b);
                for (int64_t first = at.rows.begin; first < at.rows.end; first += LEFT_ROWS)
                    run_rows(&at, block_at(first, LEFT_ROWS, at.rows.end));
            }
        }
    }
}
