/* Convolution, pooling, norms and recurrent layers: on every instruction set, at any thread count,
 * captured, and against finite differences. tests/peers checks them against PyTorch. */
#include "support/shortage.h"

static keel_window_options window(int64_t stride, int64_t padding, int64_t dilation,
                                  int64_t groups) {
    keel_window_options options;
    keel_window_options_init(&options, sizeof options);
    options.stride[0] = stride;
    options.padding[0] = options.padding[1] = padding;
    options.dilation[1] = dilation;
    options.groups = groups;
    return options;
}

static keel_module *pictures(keel_context *where) {
    keel_window_options same = window(1, 1, 1, 1), odd = window(2, 1, 2, 2),
                        overlapping = window(2, 1, 1, 1);
    keel_module *net = keel_sequential(where);
    keel_append(net, keel_conv2d(where, 3, 34, 3, &same));
    keel_append(net, keel_batch_norm(where, 34, 1e-5, 0.1));
    keel_append(net, keel_avg_pool(where, 3, &overlapping));
    keel_append(net, keel_conv_transpose2d(where, 34, 10, 3, &odd));
    keel_append(net, keel_group_norm(where, 2, 10, 1e-5));
    keel_append(net, keel_conv2d(where, 10, 70, 2, &odd));
    return net;
}

static keel_module *peaks(keel_context *where) {
    keel_window_options overlapping = window(2, 1, 1, 1);
    keel_module *net = keel_sequential(where);
    keel_append(net, keel_max_pool(where, 3, &overlapping));
    keel_append(net, keel_conv1d(where, 19, 5, 3, NULL));
    return net;
}

static keel_module *sequences(keel_context *where) {
    keel_recurrent_options options;
    keel_recurrent_options_init(&options, sizeof options);
    options.bidirectional = true;
    keel_module *net = keel_sequential(where);
    keel_append(net, keel_gru(where, 5, 37, &options));
    keel_append(net, keel_lstm(where, 74, 150, NULL));
    return net;
}

static const struct {
    keel_module *(*build)(keel_context *where);
    int rank;
    int64_t shape[4];
} cases[] = {{pictures, 4, {5, 21, 18, 3}},
             {peaks, 3, {3, 40, 19}},
             {sequences, 3, {13, 4, 5}},
             {sequences, 3, {5, 3, 5}},
             {sequences, 3, {2, 3, 5}}};

static keel_tensor *draw_like(keel_context *where, int rank, const int64_t *shape,
                              keel_dtype dtype) {
    return keel_cast(keel_normal(where, 0, 1, KEEL_F32, rank, shape), dtype);
}

static keel_tensor *loss_of(keel_module *net, keel_tensor *x) {
    return keel_mean(keel_sin(keel_cast(keel_forward(net, x), KEEL_F64)), KEEL_ALL_AXES, false);
}

/* The loss, and then the gradients of the input and of every parameter, in one list. */
static void differentiate(keel_tensor *const *inputs, keel_tensor **outputs, void *net) {
    keel_tensor *x = keel_set_requires_grad(keel_clone(inputs[0]), true), *loss = loss_of(net, x);
    keel_backward(keel_mul_scalar(loss, 100));
    keel_tensor *parts[32] = {keel_detach(keel_unsqueeze(loss, 0)),
                              keel_flatten(keel_grad(x), 0, -1)};
    int count = 2;
    for (; count - 2 < keel_parameter_count(net); count++) {
        parts[count] = keel_flatten(keel_grad(keel_parameter_at(net, count - 2)), 0, -1);
        keel_zero_grad(keel_parameter_at(net, count - 2));
    }
    outputs[0] = keel_concat(count, parts, 0);
}

static keel_tensor *run_case(keel_context *where, int index, keel_dtype dtype, bool captured) {
    keel_seed(where, 1);
    keel_module *net = cases[index].build(where);
    keel_module_cast(net, dtype == KEEL_F64 ? dtype : KEEL_F32);
    keel_set_precision(where, dtype == KEEL_F64 ? KEEL_F32 : dtype);
    keel_tensor *x = draw_like(where, cases[index].rank, cases[index].shape,
                               dtype == KEEL_F64 ? dtype : KEEL_F32),
                *result = NULL;
    if (captured)
        keel_step_run(keel_step_new(where, differentiate, net, 1, 1, NULL), &x, &result);
    else
        differentiate(&x, &result, net);
    assert_string_equal(keel_error_message(where), "");
    return result;
}

static void every_instruction_set_and_precision_agrees_with_f64(void **state) {
    static const double tolerances[] = {[KEEL_F32] = 2e-5, [KEEL_BF16] = 0.1, [KEEL_F16] = 0.02};
    for (int index = 0; index < COUNT(cases); index++) {
        keel_tensor *expected = run_case(context, index, KEEL_F64, false);
        for (const char *const *isa = instruction_sets(); *isa; isa++) {
            test_allocator allocators[2] = {0};
            keel_context *one = open_context(&allocators[0], *isa, 1),
                         *many = open_context(&allocators[1], *isa, 3);
            for (keel_dtype dtype = KEEL_F32; dtype <= KEEL_F16; dtype++) {
                keel_tensor *result = run_case(one, index, dtype, true);
                check_same(*isa, result, expected, tolerances[dtype]);
                check_same(*isa, run_case(many, index, dtype, true), result, 0);
            }
            close_context(&allocators[0], one);
            close_context(&allocators[1], many);
        }
    }
}

static void gradients_match_finite_differences(void **state) {
    for (int index = 0; index < COUNT(cases); index++) {
        keel_module *net = cases[index].build(context);
        keel_module_cast(net, KEEL_F64);
        keel_tensor *x = keel_set_requires_grad(
            draw_like(context, cases[index].rank, cases[index].shape, KEEL_F64), true);
        keel_backward(loss_of(net, x));
        for (int64_t i = -1; i < keel_parameter_count(net); i++) {
            keel_scope scope = keel_scope_begin(context);
            keel_tensor *leaf = i < 0 ? x : keel_parameter_at(net, i),
                        *start = keel_clone(keel_detach(leaf));
            keel_tensor *way = draw_like(context, keel_rank(leaf), keel_sizes(leaf), KEEL_F64);
            double sides[2];
            for (int side = 0; side < 2; side++) {
                keel_assign(leaf, keel_add(start, keel_mul_scalar(way, side ? 1e-7 : -1e-7)));
                sides[side] = keel_item(loss_of(net, x));
            }
            keel_assign(leaf, start);
            assert_close(keel_item(keel_sum(keel_mul(keel_grad(leaf), way), KEEL_ALL_AXES, false)),
                         (sides[1] - sides[0]) / 2e-7, 1e-7);
            keel_scope_end(scope);
        }
    }
}

static void max_pool_passes_nan_and_gives_minus_infinity_a_position(void **state) {
    keel_window_options padded = window(2, 1, 1, 1);
    keel_tensor *x = keel_reshape(FLOATS(-INFINITY, -INFINITY, -INFINITY, NAN, 1, 2),
                                  KEEL_SHAPE(1, 6, 1)),
                *places;
    assert_values(keel_apply_max_pool(x, 2, &padded, &places), -INFINITY, -INFINITY, NAN, 2);
    assert_values(places, 0, 1, 3, 5);
}

static void batch_norm_survives_one_row_and_large_values(void **state) {
    keel_module *norm = keel_batch_norm(context, 1, 1e-5, 0.5);
    check_values(
        HERE,
        keel_forward(norm, keel_reshape(FLOATS(40000, 40001, 40002, 40003), KEEL_SHAPE(4, 1))),
        1e-4, VALUES(-1.3416, -0.4472, 0.4472, 1.3416));
    keel_tensor *one = keel_set_requires_grad(keel_reshape(FLOATS(20002), KEEL_SHAPE(1, 1)), true);
    keel_backward(keel_forward(norm, one));
    assert_values(keel_isfinite(keel_grad(one)), 1);
    keel_forward(norm, keel_reshape(FLOATS(1, NAN), KEEL_SHAPE(2, 1)));
    assert_values(keel_find_tensor(norm, "running_mean"), 20000.75);
    assert_values(keel_find_tensor(norm, "running_var"), 0.5 + 5.0 / 6);
}

static void convolution_keeps_no_patches_for_the_whole_batch(void **state) {
    keel_tensor *x =
        keel_set_requires_grad(keel_zeros(context, KEEL_F32, KEEL_SHAPE(16, 64, 64, 8)), true);
    keel_backward(
        keel_sum(keel_forward(keel_conv2d(context, 8, 1, 7, NULL), x), KEEL_ALL_AXES, false));
    assert_true(keel_memory_peak(context, "cpu") < 5 * sizeof(float) * (size_t)keel_numel(x));
}

static void mistakes_are_named(void **state) {
    keel_tensor *x = keel_zeros(context, KEEL_F32, KEEL_SHAPE(2, 3, 8, 8));
    assert_fails(keel_forward(keel_conv2d(context, 3, 4, 3, NULL), x), KEEL_ERROR_SHAPE,
                 "whose channels come last");
    assert_fails(keel_forward(keel_conv2d(context, 8, 4, 5, NULL), x), KEEL_ERROR_SHAPE,
                 "a window of 5 does not fit in 3");
    keel_window_options options = window(1, 2, 1, 3);
    assert_fails(keel_conv2d(context, 8, 4, 3, &options), KEEL_ERROR_ARGUMENT, "3 groups");
    assert_fails(keel_apply_avg_pool(x, 3, &options), KEEL_ERROR_ARGUMENT, "padding 2");
    assert_fails(keel_forward(keel_batch_norm(context, 3, 1e-5, 0.1), x), KEEL_ERROR_SHAPE,
                 "channels last");
    keel_module *lstm = keel_lstm(context, 8, 4, NULL);
    keel_tensor *rows = keel_select(x, 0, 0), *hidden = rows;
    assert_fails(keel_forward(lstm, x), KEEL_ERROR_SHAPE, "must be [batch, time, 8]");
    assert_fails(keel_recur(lstm, rows, NULL, &hidden, NULL), KEEL_ERROR_SHAPE,
                 "must be [1, 3, 4]");
    assert_fails(keel_recur(lstm, rows, INTEGERS(1, 9, 2), NULL, NULL), KEEL_ERROR_INDEX,
                 "length 9");
    assert_int_equal(
        keel_size(keel_forward(keel_conv2d(context, 8, 4, 3, NULL), keel_slice(x, 0, 0, 0, 1)), 3),
        4);
    assert_int_equal(keel_size(keel_recur(lstm, keel_slice(rows, 1, 0, 0, 1), NULL, NULL, NULL), 2),
                     4);
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state) {
    for (int index = 0; index < COUNT(cases); index += 2) {
        for (int64_t request = 1, done = 0; !done; request += 1 + request / 40) {
            test_allocator allocator = {.fail_from = request};
            keel_context *poor = open_context(&allocator, NULL, 1);
            keel_tensor *x = draw_like(poor, cases[index].rank, (int64_t[]){2, 5, 5, 3}, KEEL_F32);
            keel_backward(loss_of(cases[index].build(poor), x));
            done = keel_ok(poor);
            assert_true(done || keel_error_code(poor) == KEEL_ERROR_MEMORY);
            close_context(&allocator, poor);
        }
    }
}

static keel_tensor *apply_own_weight(keel_module *self, keel_tensor *x) {
    return keel_apply_linear(x, keel_find_tensor(self, "weight"), NULL);
}

/* Its head has a layer of its own, and then one that is tied to the embedding. */
static keel_module *language;
static keel_tensor *words, *next_words;

static void make_language(void) {
    keel_seed(context, 3);
    language = keel_module_new(context, NULL, 0);
    keel_module *table = keel_add_module(language, "table", keel_embedding(context, 37, 8)),
                *head = keel_add_module(language, "head", keel_sequential(context));
    keel_append(head, keel_linear(context, 8, 8));
    keel_append(head, keel_module_new(context, apply_own_weight, 0));
    keel_add_parameter(keel_find_module(head, "1"), "weight", keel_find_tensor(table, "weight"));
    words = keel_randint(context, 0, 37, KEEL_SHAPE(3, 50));
    next_words = keel_masked_fill(keel_randint(context, 0, 37, KEEL_SHAPE(3, 50)),
                                  keel_bernoulli(context, 0.3, KEEL_SHAPE(3, 50)), -100);
}

/* With negative rows for a chunk, it takes the whole logits. The factor stands for a loss scale. */
static void find_head_gradients(keel_tensor *const *inputs, keel_tensor **outputs, void *rows) {
    keel_module *head = keel_find_module(language, "head");
    keel_tensor *states = keel_forward(keel_find_module(language, "table"), words);
    outputs[0] = *(int64_t *)rows < 0
                     ? keel_cross_entropy(keel_forward(head, states), next_words)
                     : keel_head_cross_entropy_with(head, states, next_words, *(int64_t *)rows);
    for (int64_t i = 0; i < 3; i++)
        keel_zero_grad(keel_parameter_at(language, i));
    keel_backward(keel_mul_scalar(outputs[0], 64));
    for (int64_t i = 0; i < 3; i++)
        outputs[i + 1] = keel_grad(keel_parameter_at(language, i));
}

static void head_in_chunks_gives_the_whole_loss_and_gradients(void **state) {
    static const double tolerances[] = {[KEEL_F32] = 2e-5, [KEEL_BF16] = 0.1, [KEEL_F16] = 0.02};
    static const char *const frozen[] = {NULL, "head.0.*", "table.*"};
    make_language();
    for (int trial = 0; trial < 18; trial++) {
        keel_tensor *whole[4] = {0}, *chunked[4] = {0};
        int64_t all = -1, rows = (const int64_t[]){0, 7, 1000}[(trial + trial / 3) % 3];
        keel_freeze(language, "*", false);
        if (frozen[trial % 3])
            keel_freeze(language, frozen[trial % 3], true);
        keel_set_precision(context, KEEL_F32);
        find_head_gradients(NULL, whole, &all);
        keel_set_precision(context, (keel_dtype)(trial / 6));
        keel_step_options options;
        keel_step_options_init(&options, sizeof options);
        options.eager = trial / 3 % 2;
        assert_true(keel_step_run(
            keel_step_new(context, find_head_gradients, &rows, 0, 4, &options), NULL, chunked));
        for (int i = 0; i < 4; i++) {
            assert_int_equal(!whole[i], !chunked[i]);
            if (whole[i])
                assert_same(chunked[i], whole[i], tolerances[trial / 6]);
        }
    }
}

static void head_in_chunks_holds_one_chunk_of_logits(void **state) {
    keel_module *head = keel_linear(context, 2, 1000);
    keel_tensor *states = keel_ones(context, KEEL_F32, KEEL_SHAPE(1000, 2)),
                *ignored = keel_full(context, -100, KEEL_I64, KEEL_SHAPE(1000)),
                *loss = keel_head_cross_entropy_with(head, states, ignored, 50);
    keel_backward(loss);
    assert_values(loss, 0);
    assert_values(keel_max(keel_abs(keel_grad(keel_parameter_at(head, 0))), KEEL_ALL_AXES, false),
                  0);
    assert_true(keel_memory_peak(context, NULL) < sizeof(float) * 1000 * 1000 / 3);
    assert_fails(keel_head_cross_entropy(head, states, INTEGERS(1)), KEEL_ERROR_SHAPE, "[1000, 2]");
    assert_fails(keel_head_cross_entropy(NULL, states, ignored), KEEL_ERROR_ARGUMENT, "module");
    assert_fails(keel_head_cross_entropy(head, states, keel_neg(keel_square(ignored))),
                 KEEL_ERROR_INDEX, "-10000");
}

static uint64_t head_digest;

static void take_head_gradients(void) {
    keel_tensor *outputs[4] = {0};
    find_head_gradients(NULL, outputs, &(int64_t){100});
    head_digest = keel_ok(context) ? digest_tensor(0, outputs[1]) : 0;
}

static uint64_t last_head_digest(void) {
    return head_digest;
}

static void head_in_chunks_survives_refused_memory(void **state) {
    refuse_each_request((shortage){.name = "head",
                                   .prepare = make_language,
                                   .attempt = take_head_gradients,
                                   .result = last_head_digest});
}

/* One convolution has two places, of which a norm follows only the first. */
static keel_module *normed_network(keel_context *where) {
    keel_window_options plain = window(1, 1, 1, 2);
    plain.bias = false;
    keel_module *net = keel_sequential(where), *inner = keel_append(net, keel_sequential(where)),
                *twice = keel_append(inner, keel_conv2d(where, 4, 4, 3, &plain));
    keel_append(inner, keel_batch_norm(where, 4, 0.5, 1));
    keel_append(net, twice);
    keel_append(net, keel_conv2d(where, 4, 6, 2, NULL));
    keel_append(net, keel_batch_norm(where, 6, 1e-5, 1));
    keel_append(net, keel_conv_transpose2d(where, 6, 6, 2, NULL));
    keel_append(net, keel_batch_norm(where, 6, 1e-5, 1));
    return net;
}

static void folding_batch_norms_keeps_the_results(void **state) {
    keel_module *net = normed_network(context);
    keel_tensor *x = keel_normal(context, 1, 2, KEEL_F32, KEEL_SHAPE(3, 5, 5, 4));
    keel_optimizer *sgd = keel_sgd(net, NULL);
    for (int step = 0; step < 3; step++)
        keel_minimize(sgd, keel_sum(keel_sin(keel_forward(net, x)), KEEL_ALL_AXES, false));
    keel_set_training(net, false);
    keel_tensor *before = keel_forward(net, x);
    keel_set_requires_grad(keel_find_tensor(net, "2.weight"), false);
    assert_int_equal(keel_fold_batch_norms(net), 2);
    assert_false(keel_requires_grad(keel_find_tensor(net, "2.bias")));
    assert_same(keel_forward(net, x), before, 1e-5);
    assert_int_equal(keel_parameter_count(net), 9);
    assert_int_equal(keel_fold_batch_norms(net), 0);
    assert_int_equal(keel_fold_batch_norms(NULL), 0);
}

RUN_TESTS(TEST(folding_batch_norms_keeps_the_results),
          TEST(head_in_chunks_gives_the_whole_loss_and_gradients),
          TEST(head_in_chunks_holds_one_chunk_of_logits),
          cmocka_unit_test(head_in_chunks_survives_refused_memory),
          TEST(every_instruction_set_and_precision_agrees_with_f64),
          TEST(gradients_match_finite_differences),
          TEST(max_pool_passes_nan_and_gives_minus_infinity_a_position),
          TEST(batch_norm_survives_one_row_and_large_values),
          TEST(convolution_keeps_no_patches_for_the_whole_batch), TEST(mistakes_are_named),
          TEST(running_out_of_memory_anywhere_leaks_nothing))
