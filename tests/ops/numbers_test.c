/* Values at the edges: masks, NaN, infinities, large inputs and half precision, on every set. */
#include "support/every_set.h"

static keel_tensor *matrix(int64_t rows, keel_tensor *values) {
    return keel_set_requires_grad(keel_reshape(values, KEEL_SHAPE(rows, -1)), true);
}

static void fully_masked_softmax_row_is_zero(void **state) {
    keel_tensor *x = matrix(2, FLOATS(-INFINITY, -INFINITY, 0, -INFINITY)),
                *upstream = keel_reshape(FLOATS(1, 2, 3, 0), KEEL_SHAPE(2, 2));
    assert_values(keel_softmax(x, 1), 0, 0, 1, 0);
    assert_values(keel_log_softmax(x, 1), -INFINITY, -INFINITY, 0, -INFINITY);
    assert_values(keel_logsumexp(x, KEEL_AXES(1), false), -INFINITY, 0);
    keel_backward_with(keel_softmax(x, 1), upstream);
    keel_backward_with(keel_log_softmax(x, 1), upstream);
    assert_values(keel_grad(x), 0, 0, 0, 0);
    keel_backward_with(keel_logsumexp(x, KEEL_AXES(1), false), FLOATS(1, 1));
    assert_values(keel_grad(x), 0, 0, 1, 0);
    keel_tensor *far = LEAF(-1e9, -1e9);
    keel_backward(keel_logsumexp(far, KEEL_ALL_AXES, false));
    assert_values(keel_grad(far), 0.5, 0.5);
    assert_values(keel_softmax(FLOATS(1e4, 1e4, -1e4), 0), 0.5, 0.5, 0);
}

static void cross_entropy_of_only_ignored_targets_is_zero(void **state) {
    keel_tensor *logits = matrix(2, FLOATS(1, 2, -INFINITY, -INFINITY)),
                *loss = keel_cross_entropy(logits, INTEGERS(-100, -100));
    assert_values(loss, 0);
    keel_backward(loss);
    assert_values(keel_grad(logits), 0, 0, 0, 0);
    keel_cross_entropy_options options;
    keel_cross_entropy_options_init(&options, sizeof options);
    options.class_weights = FLOATS(0, 1);
    options.label_smoothing = 0.1;
    assert_values(keel_cross_entropy_with(matrix(1, FLOATS(1, 2)), INTEGERS(0), &options), 0);
    assert_values(keel_cross_entropy(matrix(1, FLOATS(1e8, 1e8, -INFINITY)), INTEGERS(1)), M_LN2);
}

static void layer_norm_survives_a_large_mean(void **state) {
    keel_tensor *x = FLOATS(40000, 40001, 40002, 40003);
    check_values(HERE, keel_apply_layer_norm(x, NULL, NULL, 1e-5), 1e-4,
                 VALUES(-1.3416, -0.4472, 0.4472, 1.3416));
    assert_values(keel_variance(x, KEEL_ALL_AXES, false, 0), 1.25);
    assert_values(keel_apply_layer_norm(FLOATS(0.1, 0.1, 0.1), NULL, NULL, 1e-5), 0, 0, 0);
}

static void half_precision_sums_do_not_stall_or_overflow(void **state) {
    for (keel_dtype dtype = KEEL_BF16; dtype <= KEEL_F16; dtype++) {
        keel_tensor *ones = keel_ones(context, dtype, KEEL_SHAPE(4096, 2));
        assert_values(keel_sum(ones, KEEL_AXES(0), false), 4096, 4096);
        assert_values(keel_sum(ones, KEEL_ALL_AXES, false), 8192);
        assert_values(keel_select(keel_cumsum(ones, 0), 0, -1), 4096, 4096);
        assert_values(keel_matmul(keel_transpose(ones, 0, 1), ones), 4096, 4096, 4096, 4096);
    }
    assert_values(
        keel_mean(keel_full(context, 60000, KEEL_F16, KEEL_SHAPE(5000)), KEEL_ALL_AXES, false),
        60000);
}

static void a_mean_fits_where_its_sum_does_not(void **state) {
    keel_tensor *large = keel_full(context, 3e38, KEEL_F32, KEEL_SHAPE(700, 100));
    assert_values(keel_mean(large, KEEL_ALL_AXES, false), 3e38);
    assert_values(keel_sum(FLOATS(3e38, 3e38, -3e38, -2e38), KEEL_ALL_AXES, false), 1e38);
    assert_values(keel_variance(FLOATS(1.5e19, -1.5e19, 1.5e19, -1.5e19), KEEL_ALL_AXES, false, 0),
                  2.25e38);
    assert_values(
        keel_cross_entropy(matrix(3, FLOATS(2e38, 0, 2e38, 0, 2e38, 0)), INTEGERS(1, 1, 1)), 2e38);
    keel_tensor *loss = keel_mse_loss(vector_of(KEEL_F16, VALUES(400, 0, 0, 0)),
                                      keel_zeros(context, KEEL_F16, KEEL_SHAPE(4)));
    assert_int_equal(keel_tensor_dtype(loss), KEEL_F16);
    assert_values(loss, 40000);
}

static void samples_are_as_even_far_from_zero(void **state) {
    keel_tensor *classes =
                    keel_categorical_sample(keel_full(context, 1e9, KEEL_F32, KEEL_SHAPE(4000, 2))),
                *values = keel_uniform(context, -3e38, 3e38, KEEL_F32, KEEL_SHAPE(4000));
    assert_close(keel_item(keel_mean(classes, KEEL_ALL_AXES, false)), 0.5, 0.03);
    assert_close(keel_item(keel_standard_deviation(values, KEEL_ALL_AXES, false, 0)),
                 3e38 / sqrt(3), 0.03);
}

static void check_slopes(keel_tensor *(*function)(keel_tensor *), keel_tensor *values,
                         keel_tensor *slopes) {
    keel_tensor *x = LEAF(-3e38, -1e4, -90, -10.5, 10.5, 90, 1e4, 3e38), *y = function(x);
    assert_same(y, values, 1e-6);
    keel_backward_with(y, keel_ones_like(y));
    assert_same(keel_grad(x), slopes, 1e-6);
}

static void activations_are_finite_and_right_far_out(void **state) {
    const double tail = 1 / (1 + exp(10.5)), bend = tail * (1 - tail);
    keel_tensor *ramp = FLOATS(0, 0, 0, 0, 10.5, 90, 1e4, 3e38),
                *step = FLOATS(0, 0, 0, 0, 1, 1, 1, 1);
    keel_tensor *sigmoid = FLOATS(0, 0, 0, tail, 1 - tail, 1, 1, 1);
    check_slopes(keel_gelu_tanh, ramp, step);
    check_slopes(keel_gelu, ramp, step);
    check_slopes(keel_sigmoid, sigmoid, FLOATS(0, 0, 0, bend, bend, 0, 0, 0));
    check_slopes(keel_tanh, FLOATS(-1, -1, -1, -1, 1, 1, 1, 1), keel_zeros_like(step));
    check_slopes(keel_softplus, FLOATS(0, 0, 0, log1p(exp(-10.5)), log1p(exp(10.5)), 90, 1e4, 3e38),
                 sigmoid);
    check_slopes(keel_silu, FLOATS(0, 0, 0, -10.5 * tail, 10.5 * (1 - tail), 90, 1e4, 3e38),
                 FLOATS(0, 0, 0, tail - 10.5 * bend, 1 - tail + 10.5 * bend, 1, 1, 1));
    assert_values(keel_binary_cross_entropy(FLOATS(1e4, -1e4), FLOATS(0, 0)), 5e3);
}

static void nan_comes_through_at_every_position(void **state) {
    static keel_tensor *(*const functions[])(keel_tensor *) = {
        keel_relu, keel_sign, keel_exp,     keel_expm1,    keel_log,  keel_log1p,
        keel_tanh, keel_erf,  keel_sigmoid, keel_softplus, keel_gelu, keel_gelu_tanh};
    for (int64_t position = 0; position < 83; position++) {
        keel_tensor *x = keel_arange(context, 1, 84, 1, KEEL_F32), *one = keel_scalar(context, 1);
        keel_assign(keel_select(x, 0, position), keel_scalar(context, NAN));
        keel_tensor *columns =
            keel_contiguous(keel_expand(keel_unsqueeze(x, 1), KEEL_SHAPE(83, 2)));
        assert_values(keel_max(x, KEEL_ALL_AXES, false), NAN);
        assert_values(keel_min(x, KEEL_ALL_AXES, false), NAN);
        assert_values(keel_max(columns, KEEL_AXES(0), false), NAN, NAN);
        assert_values(keel_argmin(x, KEEL_ALL_AXES, false), (double)position);
        assert_values(keel_argmax(columns, KEEL_AXES(0), false), (double)position,
                      (double)position);
        assert_values(keel_select(keel_softmax(x, 0), 0, 0), NAN);
        keel_tensor *others[] = {keel_maximum(x, one),    keel_maximum(one, x),
                                 keel_minimum(x, one),    keel_minimum(one, x),
                                 keel_clamp(x, 0, 1),     keel_leaky_relu(x, 0.1),
                                 keel_cast(x, KEEL_BF16), keel_cast(x, KEEL_F16)};
        for (int i = 0; i < COUNT(others); i++)
            assert_same(keel_isnan(others[i]), keel_isnan(x), 0);
        for (int i = 0; i < COUNT(functions); i++)
            assert_same(keel_isnan(functions[i](x)), keel_isnan(x), 0);
    }
    assert_values(keel_max(FLOATS(-INFINITY, -INFINITY), KEEL_ALL_AXES, false), -INFINITY);
    assert_values(keel_argmax(FLOATS(-INFINITY, -INFINITY), KEEL_ALL_AXES, false), 0);
}

static void check_accuracy(const char *name, keel_tensor *(*function)(keel_tensor *),
                           double (*exact)(double), keel_tensor *x) {
    double *inputs = values_of(x), *outputs = values_of(function(x));
    for (int64_t i = 0; i < keel_numel(x); i++) {
        double expected = exact(inputs[i]);
        bool right = isfinite((float)expected)
                         ? fabs(outputs[i] - expected) <= 4 * 0x1p-23 * fabs(expected) + 0x1p-125
                         : is_close(outputs[i], (float)expected, 0);
        if (!right)
            fail_msg("%s(%.9g) is %.9g, not %.9g", name, inputs[i], outputs[i], expected);
    }
    free(inputs);
    free(outputs);
}

static void functions_are_within_four_units_in_the_last_place(void **state) {
    keel_tensor *sizes = keel_exp(keel_linspace(context, -87, 88.7, 20000, KEEL_F64));
    keel_tensor *parts[] = {sizes, keel_neg(sizes),
                            keel_linspace(context, -104, 90, 20000, KEEL_F64),
                            keel_linspace(context, -4, 4, 20000, KEEL_F64),
                            FLOATS(0, 1, -1, INFINITY, -INFINITY, 88.72, 88.73)};
    keel_tensor *x = keel_cast(keel_concat(COUNT(parts), parts, 0), KEEL_F32);
    check_accuracy("exp", keel_exp, exp, x);
    check_accuracy("expm1", keel_expm1, expm1, x);
    check_accuracy("log", keel_log, log, x);
    check_accuracy("log1p", keel_log1p, log1p, x);
    check_accuracy("tanh", keel_tanh, tanh, x);
    check_accuracy("erf", keel_erf, erf, x);
    check_accuracy("sin", keel_sin, sin, x);
    check_accuracy("cos", keel_cos, cos, x);
}

/* The vector sets reduce angles of up to 2^15 by themselves, and leave the rest to the C library.
 */
static void sin_and_cos_are_as_exact_beside_their_zeros_and_their_limit(void **state) {
    static float angles[3 * 21000];
    for (int i = 0; i < COUNT(angles); i += 3) {
        angles[i] = (float)(M_PI / 6 * i);
        angles[i + 1] = -nextafterf(angles[i], 0);
        angles[i + 2] = nextafterf(angles[i], INFINITY);
    }
    keel_tensor *parts[] = {keel_from_data(context, angles, KEEL_F32, KEEL_SHAPE(COUNT(angles))),
                            keel_linspace(context, 0x1p15 - 0.25, 0x1p15 + 0.25, 257, KEEL_F32)};
    for (int i = 0; i < COUNT(parts); i++) {
        check_accuracy("sin", keel_sin, sin, parts[i]);
        check_accuracy("cos", keel_cos, cos, parts[i]);
    }
    keel_tensor *zeros = FLOATS(0, -0.0);
    assert_values(keel_reciprocal(keel_sin(zeros)), INFINITY, -INFINITY);
    check_values(HERE, keel_cos(zeros), 0, VALUES(1, 1));
}

static void a_far_angle_changes_no_sine_beside_it(void **state) {
    static const double intruders[] = {32769, -1e30, INFINITY, -INFINITY, NAN};
    keel_tensor *x = keel_linspace(context, -40, 50, 35, KEEL_F32);
    for (int64_t position = 0; position < 35; position++) {
        for (int i = 0; i < 2 * COUNT(intruders); i++) {
            keel_tensor *(*function)(keel_tensor *) = i % 2 ? keel_cos : keel_sin;
            keel_tensor *far = FLOATS(intruders[i / 2]), *changed = keel_clone(x),
                        *expected = function(x);
            keel_assign(keel_slice(changed, 0, position, position + 1, 1), far);
            keel_assign(keel_slice(expected, 0, position, position + 1, 1), function(far));
            assert_same(function(changed), expected, 0);
        }
    }
    assert_values(keel_sin(FLOATS(NAN, INFINITY, -INFINITY)), NAN, NAN, NAN);
    assert_values(keel_cos(FLOATS(NAN, INFINITY, -INFINITY)), NAN, NAN, NAN);
}

/* Every finite value, and the points at and beside the middle of each pair of neighbours. */
static void half_precision_rounds_to_nearest_even(void **state) {
    static uint16_t patterns[0x8000], rounded[0x8000];
    for (int i = 0; i < COUNT(patterns); i++)
        patterns[i] = (uint16_t)i;
    for (keel_dtype dtype = KEEL_BF16; dtype <= KEEL_F16; dtype++) {
        int first = dtype == KEEL_F16 ? 0 : 0x80,
            count = (dtype == KEEL_F16 ? 0x7BFF : 0x7F7F) - first;
        keel_tensor *lower = keel_cast(
            keel_from_data(context, patterns + first, dtype, KEEL_SHAPE(count)), KEEL_F64);
        keel_tensor *gap = keel_sub(
            keel_from_data(context, patterns + first + 1, dtype, KEEL_SHAPE(count)), lower);
        const double fractions[] = {0, 0.499, 0.5, 0.501};
        for (int f = 0; f < COUNT(fractions); f++) {
            assert_true(
                keel_read(keel_cast(keel_add(lower, keel_mul_scalar(gap, fractions[f])), KEEL_F32),
                          rounded, dtype, count));
            for (int i = 0; i < count; i++)
                assert_int_equal(rounded[i], first + i + (f == 3 || (f == 2 && i % 2)));
        }
    }
    assert_values(keel_from_data(context, (uint16_t[]){0x3C00, 0xC100, 0x7BFF, 0xFC00}, KEEL_F16,
                                 KEEL_SHAPE(4)),
                  1, -2.5, 65504, -INFINITY);
    assert_true(keel_item(keel_from_data(context, (uint16_t[]){1}, KEEL_F16, KEEL_SHAPE(1))) ==
                0x1p-24);
    assert_values(keel_cast(FLOATS(65519, 65520, -1e30), KEEL_F16), 65504, INFINITY, -INFINITY);
}

static void denormals_are_flushed_inside_kernels_only(void **state) {
    keel_tensor *tiny = keel_full(context, 1e-20, KEEL_F32, KEEL_SHAPE(400, 400));
    keel_tensor *zero = keel_scalar(context, 0), *large = keel_scalar(context, 1e30);
    assert_values(
        keel_max(keel_ne(keel_mul(keel_mul(tiny, tiny), large), zero), KEEL_ALL_AXES, false), 0);
    assert_values(
        keel_max(keel_ne(keel_mul(keel_matmul(tiny, tiny), large), zero), KEEL_ALL_AXES, false), 0);
    volatile float small = 1e-20f, product = small * small;
    assert_true(product > 0);
}

RUN_TESTS_ON_EVERY_SET(
    TEST(fully_masked_softmax_row_is_zero), TEST(cross_entropy_of_only_ignored_targets_is_zero),
    TEST(layer_norm_survives_a_large_mean), TEST(half_precision_sums_do_not_stall_or_overflow),
    TEST(a_mean_fits_where_its_sum_does_not), TEST(samples_are_as_even_far_from_zero),
    TEST(activations_are_finite_and_right_far_out), TEST(nan_comes_through_at_every_position),
    TEST(functions_are_within_four_units_in_the_last_place),
    TEST(sin_and_cos_are_as_exact_beside_their_zeros_and_their_limit),
    TEST(a_far_angle_changes_no_sine_beside_it), TEST(half_precision_rounds_to_nearest_even),
    TEST(denormals_are_flushed_inside_kernels_only))
