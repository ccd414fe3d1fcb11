/* What PyTorch cannot check of attention; and recomputing. */
#include "support/harness.h"

static keel_attention_options causal(double dropout) {
    keel_attention_options options;
    keel_attention_options_init(&options, sizeof options);
    options.causal = true;
    options.dropout = dropout;
    return options;
}

static keel_tensor *leaf_in(keel_context *where, keel_dtype dtype, int rank, const int64_t *shape) {
    return keel_set_requires_grad(keel_normal(where, 0, 1, dtype, rank, shape), true);
}

static keel_tensor *sum_of_squares(keel_tensor *x) {
    return keel_sum(keel_square(x), KEEL_ALL_AXES, false);
}

static void fully_masked_attention_row_is_zero(void **state) {
    keel_tensor *x = leaf_in(context, KEEL_F32, KEEL_SHAPE(1, 2, 1, 1));
    keel_attention_options options = causal(0);
    options.mask = keel_unsqueeze(vector_of(KEEL_BOOL, VALUES(0, 1)), 0);
    keel_tensor *result = keel_attention(x, x, x, &options);
    assert_same(result, keel_mul(x, keel_reshape(FLOATS(0, 1), KEEL_SHAPE(2, 1, 1))), 1e-6);
    keel_backward(keel_sum(result, KEEL_ALL_AXES, false));
    assert_values(keel_grad(x), 0, 1);
}

/* The positions of sequences of 1, 2, 4, 7, 11... tokens. */
static keel_tensor *growing_sequences(keel_context *where, int64_t batch, int64_t time) {
    int64_t positions[256];
    for (int64_t i = 0, length = 1, position = 0; i < time; i++) {
        positions[i] = position;
        position = (position + 1) % length;
        length += position == 0 ? length / 2 + 1 : 0;
    }
    return keel_expand(keel_from_data(where, positions, KEEL_I64, KEEL_SHAPE(1, time)),
                       KEEL_SHAPE(batch, time));
}

static keel_tensor *dropped_loss(keel_tensor *x, bool is_causal) {
    keel_seed(context, 5);
    keel_attention_options options = causal(0.3);
    options.window = 40;
    options.causal = is_causal;
    options.positions = is_causal ? NULL : growing_sequences(context, 2, 110);
    return sum_of_squares(keel_attention(x, keel_slice(keel_sin(x), 2, 0, 1, 1),
                                         keel_slice(x, 2, 1, 2, 1), &options));
}

static void dropout_keeps_the_mean_and_has_the_right_gradient(void **state) {
    keel_tensor *ones = keel_ones(context, KEEL_F32, KEEL_SHAPE(4, 100, 8, 1));
    keel_attention_options options = causal(0.25);
    options.causal = false;
    keel_tensor *kept = keel_attention(ones, ones, ones, &options);
    assert_close(keel_item(keel_mean(kept, KEEL_ALL_AXES, false)), 1, 0.003);
    assert_close(
        keel_item(keel_mean(keel_square(keel_add_scalar(kept, -1)), KEEL_ALL_AXES, false)) * 300, 1,
        0.05);

    keel_tensor *x = leaf_in(context, KEEL_F64, KEEL_SHAPE(2, 110, 2, 3)),
                *nudge = keel_normal(context, 0, 1e-6, KEEL_F64, 4, keel_sizes(x));
    for (int is_causal = 0; is_causal < 2; is_causal++) {
        keel_zero_grad(x);
        keel_tensor *loss = dropped_loss(x, is_causal);
        keel_seed(context, 6);
        keel_backward(loss);
        double change = keel_item(dropped_loss(keel_add(x, nudge), is_causal)) -
                        keel_item(dropped_loss(keel_sub(x, nudge), is_causal));
        assert_close(2 * keel_item(keel_sum(keel_mul(keel_grad(x), nudge), KEEL_ALL_AXES, false)) /
                         change,
                     1, 1e-6);
    }
}

static double *attend_on(const char *isa, int threads, keel_dtype precision) {
    test_allocator allocator = {0};
    keel_context *own = open_context(&allocator, isa, threads);
    keel_set_precision(own, precision);
    keel_tensor *x = leaf_in(own, KEEL_F32, KEEL_SHAPE(2, 21, 6, 101)),
                *turned = keel_transpose(x, 1, 3);
    keel_attention_options options = causal(0.1);
    keel_backward(sum_of_squares(keel_attention(turned, keel_slice(turned, 2, 0, 6, 2),
                                                keel_slice(turned, 2, 3, 6, 1), &options)));
    options.causal = false;
    options.positions = growing_sequences(own, 2, 101);
    keel_backward(
        keel_mul_scalar(sum_of_squares(keel_attention(turned, turned, turned, &options)), 0.0625));
    options.relative_bias = keel_slice(keel_select(keel_select(turned, 0, 0), 0, 0), 1, 0, 5, 1);
    keel_tensor *small = keel_mul_scalar(turned, 0.25);
    keel_backward(
        keel_mul_scalar(sum_of_squares(keel_attention(small, small, small, &options)), 0.25));
    double *values = values_of(keel_grad(x));
    close_context(&allocator, own);
    return values;
}

static void every_instruction_set_and_thread_count_agrees(void **state) {
    for (keel_dtype precision = KEEL_F32; precision <= KEEL_F16; precision++) {
        double *expected = attend_on("scalar", 1, precision);
        for (const char *const *isa = instruction_sets() + 1; *isa; isa++) {
            double *alone = attend_on(*isa, 1, precision), *shared = attend_on(*isa, 3, precision);
            for (int i = 0; i < 2 * 21 * 6 * 101; i++)
                assert_true(alone[i] == shared[i] &&
                            is_close(alone[i], expected[i], precision == KEEL_F32 ? 1e-4 : 0.05));
            free(alone);
            free(shared);
        }
        free(expected);
    }
}

/* The gradient for one sequence, whose heads all share their keys. A bias of zeros changes nothing
 * but the kernels. */
static double *attend_at_length(int threads, bool is_causal, bool has_bias) {
    test_allocator allocator = {0};
    keel_context *own = open_context(&allocator, NULL, threads);
    keel_tensor *x = leaf_in(own, KEEL_F32, KEEL_SHAPE(1, 290, 5, 32));
    keel_attention_options options = causal(0.2);
    options.causal = is_causal;
    options.window = is_causal ? 0 : 70;
    options.mask = keel_bernoulli(own, 0.9, KEEL_SHAPE(1, 290));
    options.bias = has_bias ? keel_zeros(own, KEEL_F32, KEEL_SHAPE(290)) : NULL;
    keel_backward(
        sum_of_squares(keel_attention(keel_slice(x, 2, 0, 3, 1), keel_slice(x, 2, 3, 4, 1),
                                      keel_slice(x, 2, 4, 5, 1), &options)));
    double *values = values_of(keel_grad(x));
    close_context(&allocator, own);
    return values;
}

static void threads_that_share_one_head_of_keys_keep_the_bits(void **state) {
    for (int is_causal = 0; is_causal < 2; is_causal++) {
        double *alone[] = {attend_at_length(1, is_causal, false),
                           attend_at_length(1, is_causal, true)};
        for (int way = 0; way < 4; way++) {
            double *shared = attend_at_length(way < 2 ? 5 : 64, is_causal, way % 2);
            for (int i = 0; i < 290 * 5 * 32; i++)
                assert_true(shared[i] == alone[way % 2][i] &&
                            is_close(shared[i], alone[0][i], 1e-4));
            free(shared);
        }
        free(alone[0]);
        free(alone[1]);
    }
}

/* Three threads cut these groups of 7 heads. The cache is in f16, as beside quantized weights. */
static void one_query_after_a_cache_gives_each_head_its_own_result(void **state) {
    keel_tensor *q = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(2, 1, 14, 20)),
                *pair = keel_cast(keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(2, 2, 61, 2, 20)),
                                  KEEL_F16),
                *own = keel_cast(keel_slice(pair, 2, 60, 61, 1), KEEL_F32);
    keel_attention_options options = causal(0);
    options.window = 50;
    keel_tensor *whole =
        keel_attention(q, keel_select(pair, 0, 0), keel_select(pair, 0, 1), &options);
    options.past_keys = keel_select(pair, 0, 0);
    options.past_values = keel_select(pair, 0, 1);
    options.past_length = INTEGERS(60);
    assert_same(keel_attention(q, keel_select(own, 0, 0), keel_select(own, 0, 1), &options), whole,
                1e-5);
}

/* The result and the gradient for `own`, between sequences of NaN that are that long. */
static void attend_between(keel_tensor *own, keel_tensor *bias, bool is_causal, int64_t others,
                           keel_tensor **results) {
    int64_t length = keel_size(own, 1);
    keel_tensor *other = keel_full(context, NAN, KEEL_F32, KEEL_SHAPE(1, others, 2, 24)),
                *row = keel_concat(3, (keel_tensor *[]){other, own, other}, 1),
                *around = keel_arange(context, 0, others, 1, KEEL_I64),
                *parts[] = {around, keel_arange(context, 0, length, 1, KEEL_I64), around};
    keel_attention_options options = causal(0);
    options.causal = is_causal;
    options.positions = others > 0 ? keel_unsqueeze(keel_concat(3, parts, 0), 0) : NULL;
    options.relative_bias = bias;
    results[0] = keel_slice(keel_attention(row, row, row, &options), 1, others, others + length, 1);
    keel_backward(sum_of_squares(results[0]));
    results[1] = keel_clone(keel_grad(own));
    keel_zero_grad(own);
}

/* A key that was multiplied and then masked would spread its NaN. */
static void a_packed_sequence_has_the_bits_that_it_has_alone(void **state) {
    static const int64_t lengths[] = {1, 3, 13, 50, 99};
    keel_tensor *bias = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(2, 9));
    for (int way = 0; way < 6 * COUNT(lengths); way++) {
        keel_set_precision(context, way / 3 % 2 ? KEEL_BF16 : KEEL_F32);
        keel_tensor *own = leaf_in(context, KEEL_F32, KEEL_SHAPE(1, lengths[way / 6], 2, 24)),
                    *results[2][2];
        for (int is_packed = 0; is_packed < 2; is_packed++)
            attend_between(own, way % 3 == 2 ? bias : NULL, way % 3 == 0,
                           is_packed ? 7 + 3 * way : 0, results[is_packed]);
        assert_values(keel_all(keel_isfinite(results[1][1]), KEEL_ALL_AXES, false), 1);
        for (int i = 0; i < 2; i++)
            assert_same(results[1][i], results[0][i], 0);
    }
}

/* The scores alone would take 64 MB. */
static void memory_is_linear_in_the_length(void **state) {
    keel_tensor *x = leaf_in(context, KEEL_F32, KEEL_SHAPE(1, 4096, 1, 2));
    keel_attention_options options = causal(0);
    keel_backward(sum_of_squares(keel_attention(x, x, x, &options)));
    assert_true(keel_memory_peak(context, "cpu") < 24 << 20);
}

static void mistakes_are_named(void **state) {
    keel_tensor *x = keel_ones(context, KEEL_F32, KEEL_SHAPE(1, 2, 3, 4)),
                *two = keel_slice(x, 2, 0, 2, 1);
    assert_fails(keel_attention(x, two, two, NULL), KEEL_ERROR_SHAPE, "heads must divide");
    keel_attention_options options = causal(0);
    options.mask = FLOATS(1, 1);
    assert_fails(keel_attention(x, x, x, &options), KEEL_ERROR_SHAPE,
                 "the mask must be bool [1, 2]");
    options.mask = NULL;
    options.positions = INTEGERS(0, 1);
    assert_fails(keel_attention(x, x, x, &options), KEEL_ERROR_SHAPE,
                 "the positions must be i64 [1, 2]");
    options.positions = NULL;
    options.causal = false;
    options.window = 1;
    keel_tensor *first = keel_slice(x, 1, 0, 1, 1);
    assert_fails(keel_attention(first, x, x, &options), KEEL_ERROR_SHAPE, "the queries' places");
    options.window = 0;
    options.places = keel_unsqueeze(INTEGERS(2), 0);
    assert_fails(keel_attention(first, x, x, &options), KEEL_ERROR_INDEX,
                 "the place 2 is out of range for 2 keys");
    options.places = NULL;
    options.bias = FLOATS(1, 2, 3);
    assert_fails(keel_attention(x, x, x, &options), KEEL_ERROR_SHAPE,
                 "[3] does not broadcast to [batch, heads, queries, keys], which is [1, 3, 2, 2]");
    options.relative_bias = keel_zeros(context, KEEL_F32, KEEL_SHAPE(3, 4));
    assert_fails(keel_attention(x, x, x, &options), KEEL_ERROR_ARGUMENT, "not both");
    options.bias = NULL;
    assert_fails(keel_attention(x, x, x, &options), KEEL_ERROR_SHAPE, "an odd number of columns");
    options.relative_bias = NULL;
    assert_fails(keel_pool_sequences(x, INTEGERS(0), 1, KEEL_POOL_MEAN), KEEL_ERROR_SHAPE,
                 "must be [tokens, width] and [tokens]");
    assert_fails(keel_interpolate(x, KEEL_SHAPE(3, 0), NULL), KEEL_ERROR_ARGUMENT, "a size from 1");
    options.past_keys = options.past_values = x;
    options.past_length = INTEGERS(3);
    assert_fails(keel_attention(x, x, x, &options), KEEL_ERROR_INDEX, "the length 3");
}

typedef struct tower {
    keel_module *blocks;
    bool recomputes;
} tower;

static void find_gradients(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    const tower *self = user;
    keel_tensor *x = inputs[0];
    for (int i = 0; i < 6; i++)
        x = keel_add(x, self->recomputes ? keel_recompute(self->blocks, NULL, 1, &x)
                                         : keel_forward(self->blocks, x));
    keel_backward(sum_of_squares(x));
    outputs[0] = keel_grad(keel_parameter_at(self->blocks, 0));
    for (int64_t i = 0; i < keel_parameter_count(self->blocks); i++)
        keel_zero_grad(keel_parameter_at(self->blocks, i));
}

static void recomputing_gives_the_same_gradients_in_less_memory(void **state) {
    keel_module *block = keel_sequential(context);
    keel_append(block, keel_linear(context, 4, 200));
    keel_append(block, keel_dropout(context, 0.5));
    keel_append(block, keel_activation(context, keel_tanh));
    keel_append(block, keel_linear(context, 200, 4));
    keel_tensor *x = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(100, 4));
    for (keel_dtype precision = KEEL_F32; precision <= KEEL_BF16; precision++) {
        keel_set_precision(context, precision);
        keel_tensor *gradients[2][2];
        int64_t bytes[2];
        for (int way = 0; way < 4; way++) {
            keel_step_options options;
            keel_step_options_init(&options, sizeof options);
            options.eager = way < 2;
            keel_step *step =
                keel_step_new(context, find_gradients, &(tower){block, way % 2}, 1, 1, &options);
            keel_seed(context, 1);
            for (int run = 0; run < 2; run++)
                keel_step_run(step, &x, &gradients[way / 2][way % 2]);
            bytes[way % 2] = keel_step_describe(step)->arena_bytes;
        }
        assert_same(gradients[0][1], gradients[0][0], 0);
        assert_same(gradients[1][1], gradients[1][0], 1e-5);
        assert_true(bytes[1] < bytes[0] / 2);
    }
}

static keel_tensor *stranger;

static keel_tensor *use_stranger(keel_module *self, int count, keel_tensor *const *inputs) {
    return keel_mul(inputs[0], stranger);
}

static void a_recomputed_block_cannot_hide_an_input(void **state) {
    keel_tensor *x = LEAF(1);
    stranger = LEAF(2);
    keel_module *module = keel_module_new(context, NULL, 0);
    assert_fails(keel_backward(keel_recompute(module, use_stranger, 1, &x)), KEEL_ERROR_STATE,
                 "neither an input nor a parameter");
    keel_backward(keel_recompute(module, use_stranger, 3, (keel_tensor *[]){x, NULL, stranger}));
    assert_values(keel_grad(stranger), 1);
}

RUN_TESTS(TEST(fully_masked_attention_row_is_zero),
          TEST(dropout_keeps_the_mean_and_has_the_right_gradient),
          TEST(every_instruction_set_and_thread_count_agrees), TEST(memory_is_linear_in_the_length),
          TEST(threads_that_share_one_head_of_keys_keep_the_bits),
          TEST(a_packed_sequence_has_the_bits_that_it_has_alone), TEST(mistakes_are_named),
          TEST(one_query_after_a_cache_gives_each_head_its_own_result),
          TEST(recomputing_gives_the_same_gradients_in_less_memory),
          TEST(a_recomputed_block_cannot_hide_an_input))
