/* The table of inner loops that each instruction set fills in. The sources in kernels/ are written
 * once over a vector header, and compiled for each set and once more for f64. Below, a "real" is
 * the table's own float type. */
#ifndef KEEL_DEVICES_CPU_KERNELS_H
#define KEEL_DEVICES_CPU_KERNELS_H

#include "devices/cpu/image_kernels.h"

/* The widest vector's lanes. */
enum {
    KEEL_MAX_LANES = 16
};

/* An operand of element-wise arithmetic. With a step of 0 it is one value, repeated over
 * KEEL_MAX_LANES elements; otherwise the step is 1. */
typedef struct keel_stream {
    const void *data;
    int64_t step;
} keel_stream;

typedef void (*keel_arithmetic)(void *result, const keel_stream *operands, int64_t count);

/* One operand of a product. Its "width" is m for the left one and n for the right, and its "depth"
 * is k. The strides count elements. */
typedef struct keel_panel {
    const char *data;
    keel_dtype dtype, precision;
    int64_t width, depth;
    int64_t width_stride, depth_stride;
} keel_panel;

/* Memory that will be packed next. The microkernel leaves the memory system idle, so it asks for a
 * few of these cache lines every so many words. They lie in equal runs. */
typedef struct keel_lookahead {
    const char *run;
    int64_t run_bytes, run_step, runs_left, offset;
    int64_t lines_at_once;
} keel_lookahead;

enum {
    KEEL_CACHE_LINE = 64
};

/* A few rows of a product. Packed operands hold "words": a real, or a pair of bf16 along k. */
typedef struct keel_strip {
    const void *a; /* rows of words, `a_stride` apart */
    const void *b; /* from pack_right */
    void *c;       /* rows of reals, `c_stride` apart */
    int64_t a_stride, c_stride;
    int64_t a_step;   /* between the words of a row; 0 stands for 1 */
    int64_t b_stride; /* if not 0, b is not packed: it has rows of whole vectors, this far apart */
    int64_t rows, columns, words;
    int64_t rows_below; /* of a, that are read next and may be far away */
    bool accumulate;
    bool *nonfinite;           /* if not NULL, it is set when a sum is not finite */
    keel_lookahead *lookahead; /* or NULL */
} keel_strip;

enum {
    KEEL_THIN_ROWS = 4
};

typedef struct keel_gemm_kernels {
    int rows, columns;   /* of the register tile */
    int lanes;           /* packed widths are padded to a multiple of this */
    int depth_per_word;  /* 2 for pairs */
    int block_words;     /* the most that a block along k has */
    int unpacked_rows;   /* up to these, it is quicker to read the right operand where it lies */
    int lookahead_words; /* between two turns of a keel_lookahead */
    /* To rows of words, `stride` apart. The words are padded to the lanes, and so is the width
     * unless the depth's stride is 1. */
    void (*pack_left)(void *packed, int64_t stride, const keel_panel *a);
    /* To panels of at most `columns`, one after another, each with its words in order of k. */
    void (*pack_right)(void *packed, const keel_panel *b);
    void (*multiply)(const keel_strip *strip);
    /* Up to KEEL_THIN_ROWS rows, with `b` read where it lies; NULL for pairs. */
    void (*multiply_thin)(const keel_strip *strip, const keel_panel *b);
} keel_gemm_kernels;

/* One step of Adam, with the bias corrections folded in. */
typedef struct keel_adam_step {
    keel_adam_settings settings;
    double gradient_factors[2], weight_factor, step_size, root_correction, least_square;
} keel_adam_step;

/* One row of a kernel that works by rows, with operands in the order of launch.h. */
typedef void (*keel_row_kernel)(void *const *outputs, const void *const *inputs, int64_t count,
                                const keel_attributes *attributes);

/* Some hidden units of one row, at one step. Gates lie `count` apart in the first two, and `hidden`
 * apart in the rest. Going backward, the next state and cell are their gradients, and change in
 * place.
 */
typedef struct keel_cell_row {
    int64_t count, hidden;
    const void *projected, *sums, *bias, *state, *cell;
    void *gates, *next_state, *next_cell, *gradients, *recurrent_gradients;
} keel_cell_row;

/* One query's scores, which become its probabilities; and going backward their gradients, which
 * become those of the scores. It sees the first `visible` of `count` keys. The scores have room for
 * a vector more. */
typedef struct keel_attention_row {
    void *scores, *gradients;
    const uint8_t *mask;   /* of the keys after the first `past`; or NULL */
    const uint32_t *words; /* for dropout; or NULL */
    int64_t past, visible, count;
    /* Rows of `columns` reals, or NULL. Key i takes column `first_column` + i, or the nearest one.
     * The kernel writes all of the gradient. */
    const void *bias;
    void *bias_gradient;
    int64_t columns, first_column;
    double scale, dropout;
} keel_attention_row;

/* Contiguous rows of reals, `stride` apart. */
typedef struct keel_rows {
    void *data;
    int64_t stride;
} keel_rows;

/* Some rows of KEEL_KERNEL_CHANNEL_SUMS. Both sums are added to, and have room for whole vectors.
 */
typedef struct keel_channel_rows {
    keel_rows a, b;
    const void *a_centre, *b_centre;
    void *sums, *products;
    int64_t rows, channels;
} keel_channel_rows;

enum {
    KEEL_QUERY_BLOCK = 96,
    KEEL_LANE_WIDTH = 128, /* the widest head that keel_lane_attention takes */
    KEEL_SPARE_KEYS = 128  /* that its scratch has room for */
};

/* Rows of the next head, which lie too far apart for the processor to foresee. None is empty. */
typedef struct keel_coming {
    keel_lookahead operands[7];
    int64_t count;
} keel_coming;

/* One head of a block of queries. The inputs have been rounded to the precision, and their rows are
 * whole vectors. Keys are numbered from the first that any of the queries sees. */
typedef struct keel_lane_attention {
    keel_rows queries, keys, values;
    keel_rows given; /* the result's gradient; its data is NULL going forward */
    /* The result, or else the three gradients. It adds once to each row of the last two. */
    keel_rows results[3];
    int64_t query_count, width;
    const keel_range *seen; /* by each query */
    const uint8_t *mask;    /* or NULL */
    /* Scratch. For each key, the first two have a row with whole vectors for the queries, `stride`
     * apart, and the last has a vector. */
    void *scores, *gradients, *kept;
    int64_t stride;
    keel_coming *coming;
    /* Each query has whole groups of the stream's words, in which key 0 has word `first_key`. */
    uint64_t seed, stream;
    int64_t first_group, groups_per_query, first_key;
    double scale, dropout;
    keel_dtype precision;
} keel_lane_attention;

typedef struct keel_kernels {
    keel_arithmetic arithmetic[KEEL_OPCODE_COUNT];

    /* Contiguous reals from bf16, f16, u8 or bool; and to bf16, f16 or bool. */
    void (*widen)(void *reals, const void *source, keel_dtype dtype, int64_t count);
    void (*narrow)(void *destination, keel_dtype dtype, const void *reals, int64_t count);
    void (*fill)(void *reals, const void *value, int64_t count);

    /* Folds reals into one total, or each into its own. Not for the arg folds. */
    double (*fold)(keel_fold fold, const void *reals, int64_t count);
    void (*fold_each)(keel_fold fold, double *totals, const void *reals, int64_t count);

    keel_row_kernel rows[KEEL_KERNEL_COUNT];
    void (*cells[2])(const keel_cell_row *row); /* GRU, LSTM */
    void (*cell_gradients[2])(const keel_cell_row *row);
    void (*attention[2])(const keel_attention_row *row); /* forward, backward */
    void (*attend_by_lane)(const keel_lane_attention *job);
    void (*pool[2])(const keel_pooling *job);         /* forward, backward */
    void (*move_patches[2])(const keel_patches *job); /* gather, scatter and add */
    void (*grouped[2])(const keel_grouped *job);      /* convolve, sum the weights' gradient */
    const keel_winograd_kernels *winograd;            /* NULL for f64 */
    void (*channel_sums)(const keel_channel_rows *job);
    void (*adam)(void *weight, void *first, void *second, const void *gradient, int64_t count,
                 const keel_adam_step *step);

    /* `groups` times KEEL_PHILOX_WORDS words, from group `first` of the stream on. */
    void (*random_words)(uint32_t *words, uint64_t seed, uint64_t stream, uint64_t first,
                         int64_t groups);

    const keel_gemm_kernels *gemm;
    const keel_gemm_kernels *gemm_bf16; /* where the processor multiplies bf16 itself; else NULL */
} keel_kernels;

extern const keel_kernels keel_kernels_f64, keel_kernels_scalar, keel_kernels_avx2,
    keel_kernels_avx512, keel_kernels_avx512bf16, keel_kernels_neon;

/* For i64. An opcode that only floats have is NULL. */
extern const keel_arithmetic keel_integer_arithmetic[KEEL_OPCODE_COUNT];

#endif
