#include "devices/cpu/gemm.h"

enum {
    THIN_DEPTH = 8192,    /* long runs suit the prefetcher, and nothing is reused */
    CROWDED_STRIDE = 128, /* in elements; and any multiple of it */
    WIDEST_BLOCK = 1024,  /* in columns */
    WIDEST_THIN_BLOCK = 4096,
    SHORTEST_FETCHED_DEPTH = 128, /* below it, a tile is too brief to fetch the left operand in */
    LEFT_ROWS = 48, /* packed at a time: whole strips and whole vectors on every set */
    RESIDENT_ROWS = 384,
    KEPT_BYTES = 1 << 20,   /* of packed rows that wait for the next block, beyond a core's cache */
    STAGED_BYTES = 2 << 20, /* of sums that wait while k goes through its blocks */
    SMALL_SIDE = 64,        /* of a product that needs no blocks */
    FINISHED_VALUES = 1024  /* are gathered before `finish` is called */
};

/* The size of equal blocks, of at most `most`, that cover `total`. */
static int64_t even_block(int64_t total, int64_t most, int64_t unit) {
    return keel_round_up(
        keel_divide_up(total, keel_divide_up(total, keel_larger(most / unit, 1) * unit)), unit);
}

static keel_gemm choose_kernels(const keel_cpu *cpu, const keel_panel *b, bool thin) {
    keel_gemm gemm = {.dtype = keel_compute_dtype(b->precision), .thin = thin};
    const keel_kernels *kernels = keel_cpu_kernels(cpu, gemm.dtype);
    gemm.kernels = b->precision == KEEL_BF16 && kernels->gemm_bf16 && !thin ? kernels->gemm_bf16
                                                                            : kernels->gemm;
    return gemm;
}

keel_gemm keel_gemm_choose(const keel_cpu *cpu, const keel_panel *b, bool thin) {
    keel_gemm gemm = choose_kernels(cpu, b, thin);
    int64_t per_word = gemm.kernels->depth_per_word;
    gemm.depth_block = even_block(keel_larger(b->depth, 1),
                                  thin ? THIN_DEPTH : gemm.kernels->block_words * per_word,
                                  KEEL_MAX_LANES * per_word);
    /* An odd number of cache lines, so that the rows of a strip fall in different sets. */
    gemm.left_stride = gemm.depth_block / per_word | KEEL_MAX_LANES;
    return gemm;
}

bool keel_gemm_reads_directly(const keel_gemm *gemm, const keel_panel *a) {
    if (a->depth_stride != 1 || a->dtype != a->precision)
        return false;
    /* A word of pairs must not straddle two rows, or lie past the end of one. */
    return gemm->kernels->depth_per_word == 2 ? a->depth % 2 == 0 && a->width_stride % 2 == 0
                                              : a->dtype == gemm->dtype;
}

/* Over few columns, transposing the left operand would take as long as the product. */
static bool reads_turned(const keel_gemm *gemm, const keel_panel *a, int64_t columns) {
    return !gemm->thin && gemm->kernels->depth_per_word == 1 && a->width_stride == 1 &&
           a->dtype == gemm->dtype && a->precision == gemm->dtype &&
           a->depth_stride % CROWDED_STRIDE != 0 && columns <= SMALL_SIDE;
}

int64_t keel_gemm_fit(keel_gemm *gemm, const keel_cpu *cpu, const keel_panel *a, int64_t rows,
                      int64_t columns) {
    int64_t bytes = keel_element_bytes(gemm->dtype), panel = gemm->kernels->columns;
    int64_t line_bytes = gemm->depth_block / gemm->kernels->depth_per_word * bytes,
            budget = cpu->cache_bytes / 2;
    gemm->direct = keel_gemm_reads_directly(gemm, a) || reads_turned(gemm, a, columns);
    gemm->resident = rows * line_bytes <= budget && rows <= RESIDENT_ROWS;
    int64_t most_columns =
        gemm->thin
            ? WIDEST_THIN_BLOCK
            : keel_smaller((gemm->resident ? budget / 4 : budget) / line_bytes, WIDEST_BLOCK);
    gemm->column_block = even_block(columns, most_columns, panel);
    gemm->keeps_left =
        gemm->resident || (!gemm->thin && !gemm->direct && columns > gemm->column_block);
    gemm->column_group = gemm->keeps_left
                             ? even_block(columns, gemm->resident ? WIDEST_BLOCK / 2 : WIDEST_BLOCK,
                                          gemm->column_block)
                             : gemm->column_block;
    bool sums_wait = gemm->staged && a->depth > gemm->depth_block;
    int64_t most_rows = sums_wait ? STAGED_BYTES / (gemm->column_group * bytes) : rows;
    if (gemm->keeps_left && !gemm->resident)
        most_rows = keel_smaller(most_rows, KEPT_BYTES / (gemm->left_stride * bytes));
    gemm->row_block =
        rows > most_rows && !gemm->resident ? even_block(rows, most_rows, LEFT_ROWS) : rows;
    gemm->right_bytes = gemm->thin || gemm->packed ? 0 : gemm->column_block * line_bytes;
    gemm->left_bytes = gemm->direct ? 0
                                    : (gemm->keeps_left || gemm->thin
                                           ? keel_round_up(gemm->row_block, KEEL_MAX_LANES)
                                           : LEFT_ROWS) *
                                          gemm->left_stride * bytes;
    gemm->stage_bytes = !gemm->staged ? 0
                                      : (sums_wait ? gemm->row_block * gemm->column_group
                                                   : LEFT_ROWS * gemm->column_block) *
                                            bytes;
    return keel_round_up(gemm->right_bytes + gemm->left_bytes + gemm->stage_bytes, KEEL_ALIGNMENT);
}

/* A block of the right operand and resident rows of the left each take up to half the cache, and
 * then some padding. A thin product packs one vector's worth of long rows, which in f64 is
 * KEPT_BYTES. */
int64_t keel_gemm_most_scratch(const keel_cpu *cpu, keel_dtype dtype) {
    return cpu->cache_bytes + (int64_t)2 * KEEL_MAX_LANES * THIN_DEPTH * keel_element_bytes(dtype);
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

static int64_t words_in(const keel_gemm *gemm, int64_t depth) {
    return keel_divide_up(depth, gemm->kernels->depth_per_word);
}

/* A whole packed operand is its blocks along k, one after another, each with all the columns. */
static int64_t packed_offset(const keel_gemm *gemm, const keel_panel *b, keel_range depth,
                             int64_t column) {
    return (words_in(gemm, depth.begin) * keel_round_up(b->width, gemm->kernels->lanes) +
            column * words_in(gemm, depth.end - depth.begin)) *
           keel_element_bytes(gemm->dtype);
}

int64_t keel_gemm_packed_bytes(const keel_gemm *gemm, const keel_panel *b) {
    return packed_offset(gemm, b, (keel_range){b->depth, b->depth}, 0);
}

void keel_gemm_pack(const keel_gemm *gemm, const keel_panel *b, keel_range columns, char *packed) {
    for (int64_t k = 0; k < b->depth && columns.begin < columns.end; k += gemm->depth_block) {
        keel_range depth = block_at(k, gemm->depth_block, b->depth);
        keel_panel part = part_of(b, columns, depth);
        gemm->kernels->pack_right(packed + packed_offset(gemm, b, depth, columns.begin), &part);
    }
}

/* Where one thread's loops stand. */
typedef struct nest {
    const keel_gemm *gemm;
    const keel_panel *a, *b;
    const keel_gemm_target *target;
    char *right, *left, *stage;
    keel_range share; /* the thread's columns */
    keel_range rows, group, depth, columns;
    keel_panel block; /* of b, at those columns and that depth */
    keel_strip strip; /* what all the block's strips have in common */
    keel_lookahead lookahead;
} nest;

static void run_strips(nest *at, keel_range rows, const char *left) {
    const keel_gemm *gemm = at->gemm;
    keel_strip *strip = &at->strip;
    int64_t bytes = keel_element_bytes(gemm->dtype), unfinished = rows.begin;
    bool is_last = at->depth.end == at->a->depth, sums_wait = !is_last || strip->accumulate;
    char *stage = at->stage +
                  (sums_wait ? (at->columns.begin - at->group.begin) * gemm->row_block * bytes : 0);
    for (int64_t row = rows.begin; row < rows.end; row += strip->rows) {
        /* If no sums wait for a later block of k, the stage is reused while it is in the cache. */
        int64_t stage_origin = sums_wait ? at->rows.begin : unfinished;
        /* Of equal height, since a strip of one or two rows would wait on its loads. */
        strip->rows =
            keel_divide_up(rows.end - row, keel_divide_up(rows.end - row, gemm->kernels->rows));
        strip->rows_below = gemm->direct || !gemm->resident
                                ? keel_smaller(at->rows.end - row - strip->rows, strip->rows)
                                : 0;
        strip->a = left + (row - rows.begin) * strip->a_stride * bytes;
        strip->c = gemm->staged
                       ? stage + (row - stage_origin) * strip->c_stride * bytes
                       : at->target->data + (row * strip->c_stride + at->columns.begin) * bytes;
        if (gemm->thin)
            gemm->kernels->multiply_thin(strip, &at->block);
        else
            gemm->kernels->multiply(strip);
        keel_range ready = {unfinished, row + strip->rows};
        if (gemm->staged && is_last &&
            (ready.end == rows.end ||
             (ready.end - ready.begin) * strip->columns >= FINISHED_VALUES)) {
            at->target->finish(at->target->user,
                               stage + (ready.begin - stage_origin) * strip->c_stride * bytes,
                               strip->c_stride, ready, at->columns);
            unfinished = ready.end;
        }
    }
}

/* Spreads the fetching of a panel evenly over the tiles of the current block's next `rows` rows. */
static keel_lookahead *look_ahead_to(nest *at, keel_panel next, int64_t rows) {
    const keel_gemm_kernels *kernels = at->gemm->kernels;
    bool along = next.depth_stride == 1;
    if (at->gemm->thin || next.width == 0 || next.depth == 0 || (!along && next.width_stride != 1))
        return NULL;
    /* A run that is not aligned reaches into one more line. */
    int64_t bytes = keel_element_bytes(next.dtype),
            run_bytes = (along ? next.depth : next.width) * bytes + KEEL_CACHE_LINE / 2;
    int64_t runs = along ? next.width : next.depth;
    int64_t tiles =
        keel_divide_up(rows, kernels->rows) * keel_divide_up(at->block.width, kernels->columns);
    int64_t lines_at_once =
        keel_divide_up(runs * keel_divide_up(run_bytes, KEEL_CACHE_LINE),
                       tiles * keel_divide_up(at->strip.words, kernels->lookahead_words));
    at->lookahead = (keel_lookahead){
        next.data, run_bytes, (along ? next.width_stride : next.depth_stride) * bytes,
        runs,      0,         lines_at_once};
    return &at->lookahead;
}

/* The block of b that follows the current one; it is empty after the last. */
static keel_panel next_block(const nest *at) {
    const keel_gemm *gemm = at->gemm;
    bool group_done = at->columns.end == at->group.end, depth_done = at->depth.end == at->b->depth;
    keel_range columns = block_at(group_done && !depth_done ? at->group.begin : at->columns.end,
                                  gemm->column_block, at->share.end);
    keel_range depth =
        group_done ? block_at(depth_done ? 0 : at->depth.end, gemm->depth_block, at->b->depth)
                   : at->depth;
    keel_panel next = part_of(at->b, columns, depth);
    if (!gemm->packed)
        return next;
    return (keel_panel){gemm->packed + packed_offset(gemm, at->b, depth, columns.begin),
                        gemm->dtype,
                        gemm->dtype,
                        1,
                        next.width * words_in(gemm, next.depth),
                        0,
                        1};
}

static bool has_rows_of_vectors(const keel_gemm *gemm, const keel_panel *block) {
    return block->width_stride == 1 && block->dtype == gemm->dtype &&
           block->precision == gemm->dtype && block->width % gemm->kernels->lanes == 0;
}

/* Over few rows, packing a block that the microkernel can read as it lies costs more than it saves,
 * unless it is read again, and its rows are so spaced that they crowd into a few sets of the cache.
 */
static bool reads_block_directly(const keel_gemm *gemm, const keel_panel *block, int64_t rows) {
    return gemm->resident && gemm->right_bytes > 0 && has_rows_of_vectors(gemm, block) &&
           rows <= (block->depth_stride % CROWDED_STRIDE != 0 ? gemm->kernels->unpacked_rows
                                                              : gemm->kernels->rows);
}

static void run_block(nest *at) {
    const keel_gemm *gemm = at->gemm;
    at->block = part_of(at->b, at->columns, at->depth);
    bool in_place = reads_block_directly(gemm, &at->block, at->rows.end - at->rows.begin);
    if (gemm->right_bytes > 0 && !in_place)
        gemm->kernels->pack_right(at->right, &at->block);
    at->strip = (keel_strip){
        .b = gemm->packed ? gemm->packed + packed_offset(gemm, at->b, at->depth, at->columns.begin)
             : in_place   ? at->block.data
                          : at->right,
        .b_stride = in_place ? at->block.depth_stride : 0,
        .a_stride =
            gemm->direct ? at->a->width_stride / gemm->kernels->depth_per_word : gemm->left_stride,
        .a_step = gemm->direct && at->a->depth_stride != 1 ? at->a->depth_stride : 0,
        .c_stride = gemm->staged ? at->block.width : at->target->stride,
        .columns = at->block.width,
        .words = words_in(gemm, at->block.depth),
        .accumulate = at->depth.begin > 0 || at->target->accumulates,
        .nonfinite = at->depth.end == at->a->depth ? at->target->nonfinite : NULL,
    };
    if (gemm->resident)
        at->strip.lookahead = look_ahead_to(at, next_block(at), at->rows.end - at->rows.begin);
    /* Kept rows that span all of k serve every group. */
    bool packs =
        !gemm->direct && at->columns.begin == (at->block.depth == at->a->depth && gemm->keeps_left
                                                   ? at->share.begin
                                                   : at->group.begin);
    for (int64_t first = at->rows.begin; first < at->rows.end; first += LEFT_ROWS) {
        keel_range rows = block_at(first, LEFT_ROWS, at->rows.end);
        keel_panel a = part_of(at->a, rows, at->depth);
        char *left = at->left + (gemm->keeps_left ? (first - at->rows.begin) * gemm->left_stride *
                                                        keel_element_bytes(gemm->dtype)
                                                  : 0);
        if (packs)
            gemm->kernels->pack_left(left, gemm->left_stride, &a);
        if (!gemm->resident && at->block.depth >= SHORTEST_FETCHED_DEPTH)
            at->strip.lookahead =
                rows.end == at->rows.end ? look_ahead_to(at, next_block(at), rows.end - rows.begin)
                : packs                  ? look_ahead_to(at,
                                                         part_of(at->a, block_at(rows.end, LEFT_ROWS, at->rows.end),
                                                                 at->depth),
                                                         LEFT_ROWS)
                                         : NULL;
        run_strips(at, rows, gemm->direct ? a.data : left);
    }
}

static void run_group(nest *at) {
    const keel_gemm *gemm = at->gemm;
    /* Once even for k = 0, which writes zeros. */
    for (int64_t k = 0; k == 0 || k < at->a->depth; k += gemm->depth_block) {
        at->depth = block_at(k, gemm->depth_block, at->a->depth);
        for (int64_t column = at->group.begin; column < at->group.end;
             column += gemm->column_block) {
            at->columns = block_at(column, gemm->column_block, at->group.end);
            run_block(at);
        }
    }
}

void keel_gemm_run(const keel_gemm *gemm, const keel_panel *a, const keel_panel *b, keel_range rows,
                   keel_range columns, const keel_gemm_target *target, char *scratch) {
    nest at = {gemm,
               a,
               b,
               target,
               scratch,
               scratch + gemm->right_bytes,
               scratch + gemm->right_bytes + gemm->left_bytes,
               columns};
    for (int64_t row = rows.begin; row < rows.end; row += gemm->row_block) {
        at.rows = block_at(row, gemm->row_block, rows.end);
        for (int64_t column = columns.begin; column < columns.end; column += gemm->column_group) {
            at.group = block_at(column, gemm->column_group, columns.end);
            run_group(&at);
        }
    }
}

/* Choosing blocks would take longer than such a product does. */
static void run_small(const keel_cpu *cpu, const keel_panel *a, const keel_panel *b,
                      const keel_gemm_target *target, char *scratch) {
    keel_gemm gemm = choose_kernels(cpu, b, false);
    const keel_gemm_kernels *kernels = gemm.kernels;
    int64_t bytes = keel_element_bytes(gemm.dtype);
    bool is_direct = keel_gemm_reads_directly(&gemm, a), in_place = b->depth <= KEEL_MAX_LANES &&
                                                                    b->depth_stride != 0 &&
                                                                    has_rows_of_vectors(&gemm, b);
    char *left = scratch + (int64_t)SMALL_SIDE * SMALL_SIDE * bytes;
    keel_strip strip = {.a = is_direct ? a->data : left,
                        .b = in_place ? b->data : scratch,
                        .c = target->data,
                        .a_stride = is_direct ? a->width_stride / kernels->depth_per_word
                                              : SMALL_SIDE | KEEL_MAX_LANES,
                        .b_stride = in_place ? b->depth_stride : 0,
                        .c_stride = target->stride,
                        .columns = b->width,
                        .words = words_in(&gemm, b->depth),
                        .accumulate = target->accumulates};
    if (!in_place)
        kernels->pack_right(scratch, b);
    if (!is_direct)
        kernels->pack_left(left, strip.a_stride, a);
    for (int64_t rows = a->width; rows > 0; rows -= strip.rows) {
        strip.rows = rows <= kernels->rows ? rows : keel_smaller((rows + 1) / 2, kernels->rows);
        kernels->multiply(&strip);
        strip.a = (const char *)strip.a + strip.rows * strip.a_stride * bytes;
        strip.c = (char *)strip.c + strip.rows * strip.c_stride * bytes;
    }
}

void keel_gemm_whole(const keel_cpu *cpu, const keel_panel *a, const keel_panel *b,
                     const keel_gemm_target *target, char *scratch) {
    if (a->width == 0 || b->width == 0)
        return;
    bool thin = a->width <= KEEL_THIN_ROWS;
    if (!thin && keel_larger(keel_larger(a->width, b->width), b->depth) <= SMALL_SIDE) {
        run_small(cpu, a, b, target, scratch);
        return;
    }
    keel_gemm gemm = keel_gemm_choose(cpu, b, thin);
    keel_gemm_fit(&gemm, cpu, a, a->width, b->width);
    keel_gemm_run(&gemm, a, b, (keel_range){0, a->width}, (keel_range){0, b->width}, target,
                  scratch);
}
