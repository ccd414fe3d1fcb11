/* The kernels, which are all that a device has to implement, and their attributes. */
#ifndef KEEL_TENSOR_KERNELS_H
#define KEEL_TENSOR_KERNELS_H

#include <keel/autograd.h>

/* X(CODE, driver, flops, the fields of a keel_kernel_info).
 *
 * Each device defines the driver, as keel_cpu_rows and keel_gpu_rows are, or the library does not
 * link. The flops are an expression in `launch` and its operands `in` and `out`; kernels.c has the
 * functions and macros that rows use. */
/* clang-format off */
#define KEEL_KERNELS(X) \
    /* Runs the program. Every operand has the shape of the domain. */ \
    X(MAP, map, program_flops(launch), .name = "map") \
    /* The same, and folds the program's result into output 0, which is contiguous and has size \
     * 1 on the reduced axes. */ \
    X(REDUCE, reduce, program_flops(launch) + positions(launch), .name = "reduce", \
      ATTRIBUTES(reduce), .shapes_plan = true) \
    /* [..., m, k] and [..., k, n] give the domain [..., m, n], with rows that are contiguous. \
     * If there is a program, it gets the product and does the storing, and any other operands \
     * are its. */ \
    X(MATMUL, matmul, program_flops(launch) + 2 * positions(launch) * last_size(in), \
      .name = "matmul", .inputs = {"a", "b"}, .outputs = {"product"}, \
      ATTRIBUTES(matmul), PRECISION(matmul), .is_product = true, .shapes_plan = true) \
    /* The bytes of b [k, n] in the layout that this device's matmul reads. */ \
    X(PACK, pack, 0, .name = "pack", .inputs = {"b"}, .outputs = {"packed"}, ATTRIBUTES(matmul)) \
    /* The next three take a quantized weight, interleaved as in blocks.h. All operands are \
     * contiguous, and the result f32. The first is x [m, k] times the weight's transpose, \
     * and may have a program as a matmul does. */ \
    X(QUANTIZED_PRODUCT, quantized_product, \
      program_flops(launch) + 2 * positions(launch) * last_size(in), \
      .name = "quantized_product", .inputs = {"x", "blocks"}, .outputs = {"product"}, \
      ATTRIBUTES(quantized), PRECISION(quantized), .is_product = true, .shapes_plan = true) \
    X(QUANTIZED_GRADIENT, quantized_gradient, 2 * count(in) * last_size(out), \
      .name = "quantized_gradient", .inputs = {"product_gradient", "blocks"}, \
      .outputs = {"x_gradient"}, ATTRIBUTES(quantized), PRECISION(quantized)) \
    /* The row for each i64 of the index. */ \
    X(QUANTIZED_ROWS, quantized_rows, 0, .name = "quantized_rows", .inputs = {"index", "blocks"}, \
      .outputs = {"values"}, ATTRIBUTES(quantized), .can_fail = true, .bytes = written_bytes) \
    /* The next seven work on rows: the last axis of contiguous floats. */ \
    X(SOFTMAX, rows, 5 * count(in), .name = "softmax", .inputs = {"x"}, .outputs = {"y"}, \
      ATTRIBUTES(logarithm)) \
    X(SOFTMAX_GRADIENT, rows, 4 * count(in), .name = "softmax_gradient", \
      .inputs = {"y", "y_gradient"}, .outputs = {"x_gradient"}, ATTRIBUTES(logarithm)) \
    /* The rows of y have mean 0 and variance 1. A row's scale is 1 / deviation. */ \
    X(NORMALIZE, rows, 5 * count(in), .name = "normalize", .inputs = {"x"}, \
      .outputs = {"y", "scales"}, ATTRIBUTES(normalize)) \
    X(NORMALIZE_GRADIENT, rows, 7 * count(in), .name = "normalize_gradient", \
      .inputs = {"y", "y_gradient", "scales"}, .outputs = {"x_gradient"}, ATTRIBUTES(normalize)) \
    /* A row of x is several heads. The other two have an angle for each pair of a head, and \
     * their rows repeat. */ \
    X(ROTATE, rows, 3 * count(in), .name = "rotate", .inputs = {"x", "cosines", "sines"}, \
      .outputs = {"y"}, ATTRIBUTES(rotary)) \
    /* The targets are i64, and the class weights optional. A row's pair is its maximum, and the \
     * log of the sum of exp(logit - maximum). */ \
    X(CROSS_ENTROPY, cross_entropy, 4 * count(in), .name = "cross_entropy", \
      .inputs = {"logits", "targets", "class_weights"}, \
      .outputs = {"losses", "target_weights", "pairs"}, \
      ATTRIBUTES(cross_entropy), .can_fail = true) \
    X(CROSS_ENTROPY_GRADIENT, cross_entropy, 3 * count(in), .name = "cross_entropy_gradient", \
      .inputs = {"logits", "targets", "class_weights", "pairs", "losses_gradient"}, \
      .outputs = {"logits_gradient"}, ATTRIBUTES(cross_entropy), .can_fail = true) \
    /* The values have the shape of the index, which is i64. */ \
    X(GATHER, index, 0, .name = "gather", .inputs = {"x", "index"}, .outputs = {"values"}, \
      ATTRIBUTES(axis), .can_fail = true, .bytes = gather_bytes) \
    /* So has the source. It and the total are both f32, f64 or i64. */ \
    X(SCATTER_ADD, index, count(in), .name = "scatter_add", .inputs = {"source", "index"}, \
      .outputs = {"total"}, \
      ATTRIBUTES(axis), .can_fail = true, .updates_in_place = true, .bytes = scatter_bytes) \
    /* Only checks an index, of any shape, as those two would. */ \
    X(CHECK_INDICES, check_alone, 0, .name = "check_indices", .inputs = {"x", "index"}, \
      ATTRIBUTES(axis), .can_fail = true) \
    /* Running sums. Both are f32, f64 or i64. */ \
    X(CUMSUM, cumsum, count(in), .name = "cumsum", .inputs = {"x"}, .outputs = {"y"}, \
      ATTRIBUTES(cumsum)) \
    /* The next five take contiguous operands: a large and a small image, each [batch, height, \
     * width, channels]; a weight [small's channels, large's channels / groups, kernel height, \
     * kernel width]; and an optional bias. That and a weight's gradient have the sums' dtype. */ \
    X(CONVOLVE, convolve, weighted_flops(&out[0], &in[1]), .name = "convolve", \
      .inputs = {"large", "weight", "bias"}, .outputs = {"small"}, \
      ATTRIBUTES(convolution), PRECISION(convolution)) \
    X(CONVOLVE_TRANSPOSED, convolve, weighted_flops(&in[0], &in[1]), \
      .name = "convolve_transposed", .inputs = {"small", "weight", "bias"}, .outputs = {"large"}, \
      ATTRIBUTES(convolution), PRECISION(convolution)) \
    X(CONVOLVE_WEIGHTS, convolve, weighted_flops(&in[1], &out[0]), .name = "convolve_weights", \
      .inputs = {"large", "small"}, .outputs = {"weight"}, \
      ATTRIBUTES(convolution), PRECISION(convolution)) \
    /* Only a maximum has positions in the image, which are f32 or f64. */ \
    X(POOL, pool, count(in), .name = "pool", .inputs = {"large"}, \
      .outputs = {"small", "positions"}, ATTRIBUTES(pool)) \
    X(POOL_GRADIENT, pool, count(in), .name = "pool_gradient", \
      .inputs = {"small_gradient", "positions"}, .outputs = {"large_gradient"}, ATTRIBUTES(pool)) \
    /* For each channel of a and b [rows, channels], the sum of a - centre, and of that times b \
     * - centre. The centre of a is optional. */ \
    X(CHANNEL_SUMS, channel_sums, 5 * count(in), .name = "channel_sums", \
      .inputs = {"a", "b", "a_centre", "b_centre"}, .outputs = {"sums", "products"}) \
    /* The same, of differences that are multiplied by the channel's unit; an `a` with no centre \
     * stays as it is. Where the unit is 1, it does no work and gives 0. */ \
    X(RESCALED_SUMS, rescaled_sums, 0, .name = "rescaled_sums", \
      .inputs = {"a", "b", "a_centre", "b_centre", "units"}, .outputs = {"sums", "products"}, \
      .bytes = written_bytes) \
    /* Each sequence's loss, by a slow method that holds for scores of any size. The emissions \
     * are [batch, time, tags], the paths and lengths i64, and all contiguous. */ \
    X(CRF, crf, 0, .name = "crf", \
      .inputs = {"emissions", "transitions", "starts", "ends", "paths", "lengths"}, \
      .outputs = {"losses"}, .bytes = written_bytes) \
    X(CRF_GRADIENT, crf, 0, .name = "crf_gradient", \
      .inputs = {"emissions", "transitions", "starts", "ends", "paths", "lengths", "upstream"}, \
      .outputs = {"emissions_gradient", "transitions_gradient", "starts_gradient", \
          "ends_gradient"}, .bytes = written_bytes) \
    /* The weight is [gates * hidden, hidden], the lengths i64, and the projected inputs \
     * [batch, time, gates * hidden]. The other inputs are optional, as the lengths are. For \
     * each step it keeps four gates, and the state and cell before it; a GRU's cells are empty. \
     * All but the weight are contiguous, and all but the first three have the dtype of the \
     * sums. */ \
    X(RECURRENT, recurrent, weighted_flops(&in[2], &in[0]), .name = "recurrent", \
      .inputs = {"weight", "lengths", "projected", "bias", "state", "cell"}, \
      .outputs = {"output", "last_state", "last_cell", "gates", "states", "cells"}, \
      ATTRIBUTES(recurrent), PRECISION(recurrent), .can_fail = true) \
    /* The gradients that it is given are optional. Only a GRU has one for its recurrent \
     * sums. */ \
    X(RECURRENT_GRADIENT, recurrent, weighted_flops(&out[0], &in[0]), \
      .name = "recurrent_gradient", \
      .inputs = {"weight", "lengths", "gates", "states", "cells", "output_gradient", \
          "last_state_gradient", "last_cell_gradient"}, \
      .outputs = {"projected_gradient", "sums_gradient", "state_gradient", "cell_gradient"}, \
      ATTRIBUTES(recurrent), PRECISION(recurrent), .can_fail = true) \
    /* The first three are [batch, time, heads, width], and the other inputs optional. The mask, \
     * the result and the i64 positions and places are contiguous. The bias is [batch, heads, \
     * queries, columns] in the dtype of the sums, with contiguous rows. */ \
    X(ATTENTION, attention, 2 * score_flops(launch), .name = "attention", \
      .inputs = {"queries", "keys", "values", "mask", "random", "positions", "places", "bias", \
          "past_keys", "past_values", "past_length"}, .outputs = {"result"}, \
      ATTRIBUTES(attention), PRECISION(attention), .can_fail = true) \
    /* It computes the scores again. Its outputs are contiguous, in the dtype of the sums, and it \
     * may lack the last. */ \
    X(ATTENTION_GRADIENT, attention, 5 * score_flops(launch), .name = "attention_gradient", \
      .inputs = {"queries", "keys", "values", "mask", "random", "positions", "places", "bias", \
          "result_gradient"}, \
      .outputs = {"queries_gradient", "keys_gradient", "values_gradient", "bias_gradient"}, \
      ATTRIBUTES(attention), PRECISION(attention)) \
    /* The next four take contiguous f32, f64 or i64. By rows, the i64 positions of the first \
     * values in order. */ \
    X(SORT, sort, 0, .name = "sort", .inputs = {"x"}, .outputs = {"order"}, \
      ATTRIBUTES(descending)) \
    /* The i64 place of each value. */ \
    X(SEARCH, search, 0, .name = "search", .inputs = {"sorted", "values"}, .outputs = {"places"}, \
      ATTRIBUTES(right)) \
    /* For each value, whether it is in the set. */ \
    X(ISIN, member, 0, .name = "isin", .inputs = {"set", "values"}, .outputs = {"found"}) \
    /* For each row and each value of the set, whether it is in that row. */ \
    X(MEMBERSHIP, member, 0, .name = "membership", .inputs = {"set", "rows"}, \
      .outputs = {"found"}) \
    /* The i64 values first, first + step, ... */ \
    X(SEQUENCE, sequence, 0, .name = "sequence", .outputs = {"values"}, ATTRIBUTES(sequence)) \
    /* Contiguous values, from the i64 pair (seed, first stream). */ \
    X(RANDOM, random, 0, .name = "random", .inputs = {"random"}, .outputs = {"values"}, \
      ATTRIBUTES(random)) \
    /* The rate is f32, the factors of the gradient optional, and so is the bool that skips the \
     * step. The outputs are contiguous, the steps i64, and the squares kept as by \
     * KEEL_CODE_FOLLOW_SQUARE. */ \
    X(ADAM, adam, 14 * count(in), .name = "adam", \
      .inputs = {"gradient", "rate", "first_factor", "second_factor", "skip"}, \
      .outputs = {"weight", "means", "squares", "steps"}, \
      ATTRIBUTES(adam), .updates_in_place = true) \
    /* If the bool holds, the status becomes a divergence after that i64 count of steps. */ \
    X(RAISE, raise, 0, .name = "stop if diverged", .inputs = {"condition", "steps"}, \
      .can_fail = true) \
    /* The user's function, on contiguous operands in host memory. */ \
    X(HOST, host_kernel, 0, .name = "host kernel", \
      ATTRIBUTES(host), .can_fail = true, .runs_on_host = true) \
    /* The user's source, on contiguous operands on a GPU. */ \
    X(OWN, own_kernel, 0, .name = "device kernel", ATTRIBUTES(source)) \
    /* graph/exchange.h runs the rest, whose outputs are also inputs. Only a step's last launch \
     * has the notes, which are f32, and after it both are summed over the ranks. `ends`, if \
     * given, is i64 on the CPU, and cuts the first gradients into runs. Of each of those, a rank \
     * gets only its share of the sum. */ \
    X(EXCHANGE, exchange, 0, .name = "sum over the ranks", \
      .inputs = {"gradients", "notes", "ends"}, .outputs = {"gradients", "notes"}, \
      ATTRIBUTES(exchange), .can_fail = true, .runs_on_host = true, .is_collective = true) \
    /* On the CPU. Sums one f64 over the ranks, and fails if any of them has. */ \
    X(AGREE, exchange, 0, .name = "agree with the ranks", .inputs = {"value"}, \
      .outputs = {"value"}, .can_fail = true, .runs_on_host = true, .is_collective = true) \
    /* On the CPU. Fills in the other ranks' shares. It is part of an update that all have agreed \
     * to, so nothing is kept for its failure. */ \
    X(GATHER_SHARES, exchange, 0, .name = "gather from the ranks", .inputs = {"values"}, \
      .outputs = {"values"}, .runs_on_host = true, .is_collective = true)
/* clang-format on */

#define KEEL_LIST_KERNEL(code, ...) KEEL_KERNEL_##code,

typedef enum keel_kernel {
    KEEL_KERNELS(KEEL_LIST_KERNEL) KEEL_KERNEL_COUNT
} keel_kernel;

typedef enum keel_fold {
    KEEL_FOLD_SUM,
    KEEL_FOLD_MAX,
    KEEL_FOLD_MIN,
    KEEL_FOLD_ARGMAX,
    KEEL_FOLD_ARGMIN,
    KEEL_FOLD_NONFINITE /* the sum of 0 * x, which is NaN, and so true, unless all are finite */
} keel_fold;

typedef enum keel_distribution {
    KEEL_UNIFORM,   /* shift + scale * [0, 1) */
    KEEL_NORMAL,    /* shift + scale * N(0, 1) */
    KEEL_BERNOULLI, /* [0, 1) < scale */
    KEEL_INTEGERS   /* low + [0, range) */
} keel_distribution;

/* Attributes are compared as bytes, so that no field can be forgotten. They must have no padding,
 * which is why their flags are ints. */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

typedef struct keel_reduce_settings {
    keel_fold fold;
    unsigned axes;  /* a bit for each reduced axis */
    double divisor; /* of a float sum, before it is rounded */
} keel_reduce_settings;

/* The passes set the last two. */
typedef struct keel_matmul_settings {
    keel_dtype precision; /* both operands are rounded to it; sums are f32 unless it is f64 */
    int checks; /* with no program: output 1 is a bool for whether any sum is not finite */
    const struct keel_storage *packed; /* b from KEEL_KERNEL_PACK; or NULL */
} keel_matmul_settings;

typedef struct keel_quantized_settings {
    int format;           /* a keel_quantization */
    keel_dtype precision; /* as for a matmul, wherever the product is in floats */
} keel_quantized_settings;

typedef struct keel_normalize_settings {
    double epsilon;
    int64_t about_zero; /* and not about the mean, as in RMS norm */
} keel_normalize_settings;

typedef struct keel_rotary_settings {
    int64_t pairs, turns_back;
} keel_rotary_settings;

typedef struct keel_cross_entropy_settings {
    int64_t ignore_index;
    double smoothing;
} keel_cross_entropy_settings;

typedef struct keel_cumsum_settings {
    int axis, reverse;
} keel_cumsum_settings;

/* Each pair is for the height and the width. */
typedef struct keel_window {
    int64_t kernel[2], stride[2], padding[2], dilation[2];
} keel_window;

typedef struct keel_convolution_settings {
    keel_window window;
    int64_t groups;
    keel_dtype precision; /* as for a matmul */
    int unused;
} keel_convolution_settings;

typedef struct keel_pool_settings {
    keel_window window; /* unless it is adaptive */
    int takes_maximum, adaptive;
} keel_pool_settings;

typedef struct keel_recurrent_settings {
    int is_lstm, reverse;
    keel_dtype precision;
} keel_recurrent_settings;

typedef struct keel_attention_settings {
    int causal;
    keel_dtype precision;
    double scale, dropout;
    uint64_t stream;     /* as for a random fill */
    int64_t window;      /* 0 unless it is shorter than the keys and the cache's room together */
    int64_t is_relative; /* the bias has a column for each distance, and not for each key */
} keel_attention_settings;

typedef struct keel_sequence_settings {
    int64_t first, step;
} keel_sequence_settings;

typedef struct keel_random_settings {
    uint64_t stream; /* added to the first stream */
    double shift, scale;
    int64_t low;
    uint64_t range;
    keel_distribution distribution;
    int unused;
} keel_random_settings;

typedef struct keel_adam_settings {
    double beta1, beta2, epsilon;
    double coupled_decay, decoupled_decay;
} keel_adam_settings;

typedef struct keel_host_settings {
    keel_host_kernel function;
    void *user;
} keel_host_settings;

typedef struct keel_exchange_settings {
    int64_t ready, notes; /* the gradients that are complete; how many notes there will be */
    uint64_t layout;      /* a hash, which all ranks must share */
} keel_exchange_settings;

#pragma GCC diagnostic pop

typedef union keel_attributes {
    keel_reduce_settings reduce;
    keel_matmul_settings matmul;
    keel_quantized_settings quantized;
    bool logarithm;
    keel_normalize_settings normalize;
    keel_rotary_settings rotary;
    keel_cross_entropy_settings cross_entropy;
    int axis;
    keel_cumsum_settings cumsum;
    keel_convolution_settings convolution;
    keel_pool_settings pool;
    keel_recurrent_settings recurrent;
    keel_attention_settings attention;
    bool descending, right;
    keel_sequence_settings sequence;
    keel_random_settings random;
    keel_adam_settings adam;
    keel_host_settings host;
    const char *source; /* interned */
    keel_exchange_settings exchange;
} keel_attributes;

#endif
