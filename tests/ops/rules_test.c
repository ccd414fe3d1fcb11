/* Creation, dtypes, views, assignment, and the errors of ops. */
#include "support/harness.h"

#define ZEROS(...) keel_zeros(context, KEEL_F32, KEEL_SHAPE(__VA_ARGS__))
#define assert_dtype(tensor, dtype)                                                                \
    assert_string_equal(keel_dtype_name(keel_tensor_dtype(tensor)), dtype)

static void sequences_and_constants_have_numpys_values(void **state) {
    assert_values(keel_arange(context, 2, 9, 3, KEEL_I32), 2, 5, 8);
    assert_values(keel_arange(context, 3, -2, -2, KEEL_F16), 3, 1, -1);
    assert_int_equal(keel_numel(keel_arange(context, 3, 3, 1, KEEL_F32)), 0);
    assert_values(keel_arange(context, INT64_MIN, INT64_MAX, INT64_MAX, KEEL_I64), -0x1p63, -1,
                  0x1p63);
    assert_values(keel_linspace(context, -1, 2, 4, KEEL_F32), -1, 0, 1, 2);
    assert_values(keel_linspace(context, 5, 9, 1, KEEL_F32), 5);
    assert_values(keel_eye(context, 2, KEEL_U8), 1, 0, 0, 1);
    assert_true(keel_item(keel_full(context, 0.1, KEEL_F64, KEEL_SCALAR_SHAPE)) == 0.1);
    assert_true(keel_item(keel_full(context, 16777217, KEEL_I32, KEEL_SCALAR_SHAPE)) == 16777217);
    assert_values(keel_ones_like(keel_eq(FLOATS(1), FLOATS(2))), 1);
}

static void dtypes_promote_as_in_pytorch(void **state) {
    keel_tensor *half = vector_of(KEEL_F16, VALUES(1)), *bytes = vector_of(KEEL_U8, VALUES(200)),
                *truth = keel_eq(half, half);
    assert_dtype(keel_add(half, keel_cast(half, KEEL_BF16)), "f32");
    assert_dtype(keel_add(half, INTEGERS(1)), "f16");
    assert_dtype(keel_add(half, keel_ones(context, KEEL_F64, KEEL_SCALAR_SHAPE)), "f16");
    assert_dtype(keel_add(bytes, keel_ones(context, KEEL_F64, KEEL_SCALAR_SHAPE)), "f64");
    assert_dtype(keel_add(keel_squeeze(half, 0), keel_scalar(context, 1)), "f16");
    assert_dtype(keel_add(bytes, keel_scalar(context, 1)), "f32");
    assert_dtype(keel_add(truth, keel_integer(context, 1)), "i64");
    assert_dtype(keel_div(bytes, bytes), "f32");
    assert_dtype(keel_sum(truth, KEEL_ALL_AXES, false), "i64");
    assert_dtype(keel_clamp(bytes, 0, INFINITY), "u8");
    assert_values(keel_add(bytes, keel_integer(context, 100)), 44);
    assert_values(keel_add(truth, truth), 1);
    /* The scalar is not rounded to f16 first, where it would be infinite. */
    assert_values(keel_mul(vector_of(KEEL_F16, VALUES(0x1p-10)), keel_scalar(context, 0x1p20)),
                  1024);
    assert_true(keel_item(keel_mul(vector_of(KEEL_F64, VALUES(1)), keel_scalar(context, 0.1))) ==
                0.1);
}

static void integers_are_exact_and_never_trap(void **state) {
    int64_t large[] = {((int64_t)1 << 53) + 1, INT64_MIN, INT64_MAX}, result[3];
    keel_tensor *x = keel_from_data(context, large, KEEL_I64, KEEL_SHAPE(3));
    assert_values(keel_eq(x, keel_integer(context, (int64_t)1 << 53)), 0, 0, 0);
    assert_true(keel_read(keel_floor_divide(x, keel_integer(context, -1)), result, KEEL_I64, 3));
    assert_true(result[0] == -large[0] && result[1] == INT64_MIN);
    assert_true(keel_read(keel_sum(x, KEEL_ALL_AXES, false), result, KEEL_I64, 1) &&
                result[0] == large[0] - 1);
    assert_values(keel_floor_divide(INTEGERS(7, -7, 7), INTEGERS(-2, 2, 0)), -4, -4, 0);
    assert_values(keel_remainder(INTEGERS(7, -7, 7), INTEGERS(-2, 2, 0)), -1, 1, 0);
    assert_values(keel_pow(INTEGERS(2, -1, 3), INTEGERS(-1, -3, 4)), 0, -1, 81);
    keel_tensor *narrow = vector_of(KEEL_I32, VALUES(5, 16777217)),
                *first = keel_cast(INTEGERS(1, 0), KEEL_BOOL);
    check_values(HERE, keel_masked_fill(narrow, first, -INFINITY), 0, VALUES(INT32_MIN, 16777217));
    check_values(HERE, keel_masked_fill(narrow, first, 1.5), 0, VALUES(1, 16777217));
    assert_values(keel_pad(vector_of(KEEL_U8, VALUES(1)), 0, 0, 1, INFINITY), 1, 255);
    assert_values(keel_sum_to(FLOATS(0.5, 0.5, 0.5, 0.5), KEEL_I64, KEEL_SHAPE(1)), 2);
    assert_values(keel_cast(FLOATS(NAN, -1.9, 1e30), KEEL_I64), 0, -1, 0x1p63);
}

static void empty_tensors_and_single_values_behave_as_in_numpy(void **state) {
    assert_values(keel_sum(ZEROS(0, 2), KEEL_AXES(0), false), 0, 0);
    assert_values(keel_mean(ZEROS(0), KEEL_ALL_AXES, false), NAN);
    assert_values(keel_logsumexp(ZEROS(0), KEEL_ALL_AXES, false), -INFINITY);
    assert_values(keel_matmul(ZEROS(2, 0), ZEROS(0, 1)), 0, 0);
    assert_int_equal(keel_size(keel_max(ZEROS(0, 2), KEEL_AXES(1), false), 0), 0);
    assert_int_equal(keel_size(keel_add(ZEROS(0, 1), ZEROS(3)), 1), 3);
    assert_fails(keel_max(ZEROS(0, 2), KEEL_AXES(0), false), KEEL_ERROR_SHAPE,
                 "a reduced axis of [0, 2] is empty");
    keel_tensor *single = keel_full(context, 3, KEEL_F32, KEEL_SCALAR_SHAPE);
    assert_true(keel_rank(single) == 0 && keel_numel(single) == 1);
    assert_values(keel_sum(keel_mul(single, single), KEEL_ALL_AXES, false), 9);
    assert_values(keel_argmax(single, KEEL_ALL_AXES, false), 0);
}

static void more_than_two_to_the_31_elements_work(void **state) {
    if (getenv("KEEL_TEST_EMULATED"))
        skip();
    const int64_t rows = ((int64_t)1 << 15) + 1, columns = (int64_t)1 << 16, count = rows * columns;
    keel_tensor *ones = keel_ones(context, KEEL_F32, KEEL_SHAPE(columns));
    assert_true(keel_item(keel_sum(keel_expand(ones, KEEL_SHAPE(rows, columns)), KEEL_ALL_AXES,
                                   false)) == (double)count);
    /* Pages of zeros that are only read take no memory. */
    bool *flags = calloc((size_t)count, 1);
    keel_tensor *wide =
        keel_wrap(context, flags, KEEL_BOOL, KEEL_SHAPE(rows, columns), NULL, free, flags);
    keel_assign(keel_select(keel_select(wide, 0, -1), 0, 5), keel_integer(context, 1));
    assert_true(flags[count - columns + 5]);
    assert_true(keel_item(keel_argmax(wide, KEEL_ALL_AXES, false)) ==
                (double)(count - columns + 5));
    assert_values(
        keel_index_select(keel_flatten(wide, 0, 1), 0, INTEGERS(0, (double)(count - columns + 5))),
        0, 1);
}

static void reshape_is_a_view_when_it_can_be_and_keeps_the_order(void **state) {
    uint64_t seed = 5;
    int views = 0;
    for (int trial = 0; trial < 500; trial++) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *x =
            keel_reshape(keel_arange(context, 0, 144, 1, KEEL_F32), KEEL_SHAPE(4, 1, 6, 6));
        x = keel_transpose(keel_slice(x, (int)draw(&seed, 4), 0, 4, 1 + draw(&seed, 2)),
                           (int)draw(&seed, 4), (int)draw(&seed, 4));
        int64_t shape[4] = {1, 1, 1, 1};
        for (int64_t left = keel_numel(x), factor; left > 1; left /= factor)
            shape[draw(&seed, 4)] *= factor = left % 2 == 0 ? 2 : 3;
        keel_tensor *reshaped = keel_reshape(x, 4, shape);
        double *expected = values_of(x);
        check_values(HERE, reshaped, 0, keel_numel(x), expected);
        free(expected);
        views += !keel_is_contiguous(x) && keel_data(reshaped) == keel_data(x);
        keel_scope_end(scope);
    }
    assert_true(views > 20);
}

static void assign_writes_through_views_even_when_they_overlap(void **state) {
    keel_tensor *x = keel_arange(context, 0, 2000, 1, KEEL_F32), *before = keel_clone(x);
    keel_assign(keel_slice(x, 0, 1, INT64_MAX, 1), keel_slice(x, 0, 0, -1, 1));
    assert_same(keel_slice(x, 0, 1, INT64_MAX, 1), keel_slice(before, 0, 0, -1, 1), 0);
    keel_tensor *square = keel_reshape(FLOATS(1, 2, 3, 4), KEEL_SHAPE(2, 2));
    keel_assign(square, keel_transpose(square, 0, 1));
    keel_assign(keel_select(square, 1, 1), INTEGERS(7));
    assert_values(square, 1, 7, 2, 7);
    keel_tensor *detached = keel_detach(keel_exp(LEAF(0)));
    keel_assign(detached, FLOATS(5));
    assert_values(detached, 5);
    assert_fails(keel_assign(square, FLOATS(1, 2, 3)), KEEL_ERROR_SHAPE,
                 "[3] does not broadcast to [2, 2]");
    assert_fails(keel_assign(keel_expand(FLOATS(1), KEEL_SHAPE(2)), FLOATS(1, 2)), KEEL_ERROR_STATE,
                 "is a broadcast");
    assert_fails(keel_assign(keel_select(keel_exp(LEAF(1, 2)), 0, 0), keel_scalar(context, 1)),
                 KEEL_ERROR_STATE, "not a leaf");
    assert_fails(keel_assign(keel_scalar(context, 1), keel_scalar(context, 2)), KEEL_ERROR_STATE,
                 "constant");
}

static void wrong_shapes_and_axes_name_the_op_and_the_cause(void **state) {
    keel_tensor *x = ZEROS(2, 3), *parts[2];
    assert_fails(keel_add(x, ZEROS(4)), KEEL_ERROR_SHAPE,
                 "add: shapes [2, 3] and [4] do not broadcast");
    assert_fails(keel_sum(x, KEEL_AXES(2), false), KEEL_ERROR_SHAPE,
                 "sum: axis 2 is out of range for [2, 3]");
    assert_fails(keel_mean(x, KEEL_AXES(1, -1), false), KEEL_ERROR_SHAPE, "name axis 1 twice");
    assert_fails(keel_softmax(x, -3), KEEL_ERROR_SHAPE, "softmax: axis -3");
    assert_fails(keel_reshape(x, KEEL_SHAPE(4, -1)), KEEL_ERROR_SHAPE,
                 "[2, 3] has 6 elements, which do not make [4, -1]");
    assert_fails(keel_reshape(x, KEEL_SHAPE(-1, -1)), KEEL_ERROR_SHAPE, "do not make [-1, -1]");
    assert_fails(keel_permute(x, KEEL_AXES(0, 0)), KEEL_ERROR_SHAPE, "each axis of [2, 3] once");
    assert_fails(keel_expand(x, KEEL_SHAPE(4, 3)), KEEL_ERROR_SHAPE,
                 "does not broadcast to [4, 3]");
    assert_fails(keel_squeeze(x, 0), KEEL_ERROR_SHAPE, "does not have size 1");
    assert_fails(keel_unsqueeze(ZEROS(1, 1, 1, 1, 1, 1, 1, 1), 0), KEEL_ERROR_SHAPE,
                 "8 is the most");
    assert_fails(keel_slice(x, 0, 0, 1, 0), KEEL_ERROR_ARGUMENT, "the step 0");
    assert_fails(keel_concat(2, (keel_tensor *[]){x, ZEROS(3, 3)}, 1), KEEL_ERROR_SHAPE,
                 "[2, 3] and [3, 3] (tensor 2)");
    assert_fails(keel_stack(2, (keel_tensor *[]){x, ZEROS(3)}, 0), KEEL_ERROR_SHAPE,
                 "stack: shapes [2, 3] and [3] differ");
    assert_fails(keel_split(x, 1, 2, NULL, parts), KEEL_ERROR_SHAPE, "2 equal parts");
    assert_fails(keel_matmul(ZEROS(2, 1, 3), ZEROS(4, 3, 1)), KEEL_ERROR_SHAPE,
                 "leading axes do not broadcast");
    assert_fails(keel_mse_loss(ZEROS(3, 1), ZEROS(3)), KEEL_ERROR_SHAPE,
                 "mse_loss: shapes [3, 1] and [3] differ");
    assert_fails(keel_cross_entropy(x, INTEGERS(0, 0, 0)), KEEL_ERROR_SHAPE,
                 "logits [2, 3] and the targets [3]");
    assert_fails(keel_gather(x, 0, INTEGERS(0)), KEEL_ERROR_SHAPE, "must have the rank of [2, 3]");
    assert_fails(ZEROS(2, -3), KEEL_ERROR_SHAPE, "[2, -3] has a negative size");
    assert_fails(keel_item(x), KEEL_ERROR_SHAPE, "item: [2, 3] has 6 elements, not 1");
}

static void wrong_dtypes_and_indices_name_the_value(void **state) {
    keel_tensor *logits = ZEROS(2, 10);
    assert_fails(keel_matmul(INTEGERS(1), FLOATS(1)), KEEL_ERROR_DTYPE,
                 "matmul: needs a float tensor, not i64");
    assert_fails(keel_where(FLOATS(1), logits, logits), KEEL_ERROR_DTYPE, "must be bool, not f32");
    assert_fails(keel_cross_entropy(logits, FLOATS(0, 1)), KEEL_ERROR_DTYPE,
                 "targets must be i64, i32 or u8, not f32");
    assert_fails(keel_cast(logits, (keel_dtype)99), KEEL_ERROR_DTYPE, "99 is not a dtype");
    assert_fails(keel_normal(context, 0, 1, KEEL_I32, KEEL_SHAPE(1)), KEEL_ERROR_DTYPE,
                 "makes floats, not i32");
    assert_fails(keel_cross_entropy(logits, INTEGERS(3, 10)), KEEL_ERROR_INDEX,
                 "cross_entropy: target 10 is out of range for 10 classes");
    assert_fails(keel_apply_embedding(INTEGERS(0, -1), logits), KEEL_ERROR_INDEX,
                 "embedding: index -1 is out of range for 2 entries");
    assert_fails(keel_index_add(FLOATS(1), 0, INTEGERS(1), FLOATS(1)), KEEL_ERROR_INDEX,
                 "index_add: index 1 ");
    assert_fails(keel_select(logits, 0, 2), KEEL_ERROR_INDEX, "index 2 is out of range for axis 0");
}

RUN_TESTS(TEST(sequences_and_constants_have_numpys_values), TEST(dtypes_promote_as_in_pytorch),
          TEST(integers_are_exact_and_never_trap),
          TEST(empty_tensors_and_single_values_behave_as_in_numpy),
          TEST(more_than_two_to_the_31_elements_work),
          TEST(reshape_is_a_view_when_it_can_be_and_keeps_the_order),
          TEST(assign_writes_through_views_even_when_they_overlap),
          TEST(wrong_shapes_and_axes_name_the_op_and_the_cause),
          TEST(wrong_dtypes_and_indices_name_the_value))
