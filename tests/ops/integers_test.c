/* Integers that f32 or f64 would round, beside C numbers; and indices where nothing is read. */
#include "support/steps.h"

#define ZEROS(...) keel_zeros(context, KEEL_F32, KEEL_SHAPE(__VA_ARGS__))
#define assert_exactly(tensor, ...) check_values(HERE, tensor, 0, VALUES(__VA_ARGS__))

static keel_tensor *single(int64_t value) {
    return keel_from_data(context, &value, KEEL_I64, KEEL_SHAPE(1));
}

static int64_t whole(keel_tensor *x) {
    int64_t value = 0;
    assert_int_equal(keel_tensor_dtype(x), KEEL_I64);
    assert_true(keel_read(x, &value, KEEL_I64, 1));
    return value;
}

static void check_arithmetic(keel_tensor *x, int64_t value, int64_t small) {
    double number = (double)small;
    keel_tensor *scalar = keel_scalar(context, number);
    assert_int_equal(whole(keel_add_scalar(x, number)), value + small);
    assert_int_equal(whole(keel_sub_scalar(x, number)), value - small);
    assert_int_equal(whole(keel_rsub_scalar(x, number)), small - value);
    assert_int_equal(whole(keel_mul_scalar(x, number)), value * small);
    assert_int_equal(whole(keel_pow_scalar(x, 1)), value);
    assert_int_equal(whole(keel_add(scalar, x)), value + small);
    int64_t rest = (value % small + small) % small;
    assert_int_equal(whole(keel_remainder(x, scalar)), rest);
    assert_int_equal(whole(keel_floor_divide(x, scalar)), (value - rest) / small);
    assert_int_equal(whole(keel_maximum(x, scalar)), value > small ? value : small);
    assert_int_equal(whole(keel_where(keel_eq(x, x), x, scalar)), value);
}

static void check_order(keel_tensor *x, int64_t value, double near) {
    keel_tensor *scalar = keel_scalar(context, near);
    assert_exactly(keel_eq(x, scalar), (long double)value == near);
    assert_exactly(keel_lt(x, scalar), (long double)value < near);
    assert_exactly(keel_le(scalar, x), near <= (long double)value);
}

static void a_whole_number_keeps_integers_exact(void **state) {
    uint64_t seed = 3;
    for (int trial = 0; trial < 600; trial++) {
        keel_scope scope = keel_scope_begin(context);
        int bits = 20 + trial % 37;
        int64_t value = (((int64_t)1 << bits) + draw(&seed, 1000)) * (trial % 3 ? 1 : -1);
        keel_tensor *x = keel_cast(single(value), bits < 31 && trial % 2 ? KEEL_I32 : KEEL_I64);
        check_arithmetic(x, value, 1 + draw(&seed, 100));
        for (int halves = -2; halves <= 2; halves++)
            check_order(x, value, (double)value + halves / 2.0);
        keel_scope_end(scope);
    }
    assert_int_equal(whole(keel_pow_scalar(single(3037000499), 2)), 9223372030926249001);
}

static void a_fraction_meets_the_integer_before_anything_is_rounded(void **state) {
    keel_tensor *times = INTEGERS(1700000001, 1700000064);
    assert_exactly(keel_sub_scalar(times, 1700000000.25), 0.75, 63.75);
    assert_int_equal(keel_tensor_dtype(keel_mul_scalar(times, 0.5)), KEEL_F32);
    assert_values(keel_sin(times), sin(1700000001), sin(1700000064));
    assert_values(keel_pow_scalar(INTEGERS(4), -1), 0.25);
    assert_values(keel_pow(keel_scalar(context, 10), INTEGERS(-1, 20)), 0.1, 1e20);
    assert_values(keel_mul_scalar(times, 1e20), 1700000001e20, 1700000064e20);
    assert_exactly(keel_gt(times, FLOATS(1700000000, 1700000128)), 1, 0);
    assert_exactly(keel_eq(FLOATS(16777216), keel_integer(context, 16777217)), 0);
    assert_exactly(keel_searchsorted(times, keel_scalar(context, 1700000002), false), 1);
    assert_exactly(keel_isin(times, keel_scalar(context, 1700000064)), 0, 1);
}

static void pixels_and_masks_neither_wrap_nor_round(void **state) {
    keel_tensor *pixels = vector_of(KEEL_U8, VALUES(0, 255)), *mask = keel_cast(pixels, KEEL_BOOL);
    assert_exactly(keel_sub_scalar(pixels, 128), -128, 127);
    assert_int_equal(keel_tensor_dtype(keel_mul_scalar(pixels, 2)), KEEL_F32);
    assert_int_equal(keel_tensor_dtype(keel_rsub_scalar(mask, 1)), KEEL_F32);
    assert_exactly(keel_add_scalar(pixels, 1700000001), 1700000001, 1700000256);
    assert_exactly(keel_add_scalar(mask, 16777216), 16777216, 16777217);
    assert_exactly(keel_pow_scalar(pixels, 4), 0, 4228250625);
    assert_exactly(keel_maximum(pixels, keel_integer(context, 300)), 300, 300);
    assert_exactly(keel_clamp(pixels, 300, 400.5), 300, 300);
    assert_exactly(keel_clamp(mask, -1, 1), 0, 1);
    assert_exactly(keel_clamp(mask, -INFINITY, INFINITY), 0, 1);
}

static void bounds_and_fills_hold_past_f32(void **state) {
    assert_int_equal(whole(keel_clamp(single(INT64_MAX - 1), 0, INFINITY)), INT64_MAX - 1);
    assert_exactly(keel_clamp(INTEGERS(0, 2e9), 1700000001, 1700000003), 1700000001, 1700000003);
    assert_exactly(keel_full_like(INTEGERS(0), 1700000001), 1700000001);
    assert_exactly(keel_pad(INTEGERS(1), 0, 1, 0, 1700000001), 1700000001, 1);
    assert_exactly(keel_full(context, INFINITY, KEEL_I32, KEEL_SHAPE(1)), INT32_MAX);
    assert_exactly(keel_full(context, -INFINITY, KEEL_I32, KEEL_SHAPE(1)), INT32_MIN);
}

static void a_number_beyond_f32_still_scales_a_float(void **state) {
    assert_values(keel_mul_scalar(FLOATS(0x1p-120), 0x1p130), 1024);
    assert_values(keel_div_scalar(FLOATS(0x1p-120, 0), 0x1p-130), 1024, 0);
    assert_exactly(keel_lt(FLOATS(0), keel_scalar(context, 1e-50)), 1);
}

static void select_rows(keel_tensor *const *inputs, keel_tensor **outputs, void *unused) {
    *outputs = keel_sum(keel_index_select(inputs[0], 0, inputs[1]), KEEL_ALL_AXES, false);
}

static void a_bad_index_is_reported_where_nothing_is_read(void **state) {
    keel_tensor *thin = ZEROS(3, 0), *bad = INTEGERS(2, 3), *total;
    const char *message = "index 3 is out of range for 3 entries";
    assert_fails(keel_index_select(thin, 0, bad), KEEL_ERROR_INDEX, message);
    assert_fails(keel_index_select(ZEROS(0, 3), 1, bad), KEEL_ERROR_INDEX, message);
    assert_fails(keel_index_add(thin, 0, bad, ZEROS(2, 0)), KEEL_ERROR_INDEX, message);
    assert_fails(keel_apply_embedding(bad, thin), KEEL_ERROR_INDEX, message);
    assert_fails(keel_apply_embedding_bag(bad, thin, NULL), KEEL_ERROR_INDEX, message);
    message = "index 2 is out of range for 0 entries";
    assert_fails(keel_gather(ZEROS(0), 0, bad), KEEL_ERROR_INDEX, message);
    assert_fails(keel_scatter_add(ZEROS(0), 0, bad, ZEROS(2)), KEEL_ERROR_INDEX, message);
    assert_fails(keel_index_add(ZEROS(0, 2), 0, bad, ZEROS(2, 2)), KEEL_ERROR_INDEX, message);
    assert_fails(keel_one_hot(bad, 0, KEEL_F32), KEEL_ERROR_INDEX, message);
    assert_fails(keel_cross_entropy(ZEROS(2, 0), bad), KEEL_ERROR_INDEX, "target 2");
    assert_int_equal(keel_size(keel_index_select(ZEROS(0, 0), 0, keel_slice(bad, 0, 0, 0, 1)), 0),
                     0);
    keel_step *step = new_step(select_rows, NULL, 2, 1, false);
    keel_step_run(step, (keel_tensor *[]){thin, INTEGERS(0, 2)}, &total);
    assert_exactly(total, 0);
    assert_fails(keel_step_run(step, (keel_tensor *[]){thin, bad}, &total), KEEL_ERROR_INDEX,
                 "index_select: index 3");
}

static void offsets_that_fall_or_pass_the_end_are_reported(void **state) {
    keel_bag_options options;
    keel_bag_options_init(&options, sizeof options);
    keel_tensor *indices = INTEGERS(0, 1, 1), *table = keel_unsqueeze(FLOATS(2, 4), 1);
    options.offsets = INTEGERS(0, 2, 2, 3);
    assert_values(keel_apply_embedding_bag(indices, table, &options), 3, 0, 4, 0);
    options.offsets = INTEGERS(0, 4);
    assert_fails(keel_apply_embedding_bag(indices, table, &options), KEEL_ERROR_INDEX,
                 "an offset: index 4");
    options.offsets = INTEGERS(0, 2, 1);
    assert_fails(keel_apply_embedding_bag(indices, table, &options), KEEL_ERROR_INDEX,
                 "the offsets fall");
}

static void the_spread_of_integers_is_that_of_their_differences(void **state) {
    for (int bits = 24; bits < 63; bits += 2) {
        keel_tensor *x = keel_add(single(((int64_t)1 << bits) + 1), INTEGERS(0, 1, 2, 3));
        assert_exactly(keel_variance(x, KEEL_ALL_AXES, false, 0), 1.25);
        assert_values(keel_standard_deviation(keel_neg(x), KEEL_ALL_AXES, false, 1), sqrt(5.0 / 3));
        keel_tensor *start = keel_scalar(context, ldexp(1, bits));
        assert_exactly(keel_searchsorted(x, start, true), 0);
    }
    assert_values(keel_standard_deviation(INTEGERS(-0x1p63, 0x1p63), KEEL_ALL_AXES, false, 0),
                  0x1p63);
    assert_exactly(keel_mean(INTEGERS(1700000001, -1700000000), KEEL_ALL_AXES, false), 0.5);
}

RUN_TESTS(TEST(offsets_that_fall_or_pass_the_end_are_reported),
          TEST(the_spread_of_integers_is_that_of_their_differences),
          TEST(a_whole_number_keeps_integers_exact),
          TEST(a_fraction_meets_the_integer_before_anything_is_rounded),
          TEST(pixels_and_masks_neither_wrap_nor_round), TEST(bounds_and_fills_hold_past_f32),
          TEST(a_number_beyond_f32_still_scales_a_float),
          TEST(a_bad_index_is_reported_where_nothing_is_read))
