/* Every op of the table: on every instruction set, against finite differences, and against PyTorch.
 */
#include "support/fixture.h"
#include "support/op_cases.h"

static bool is_float(const keel_tensor *tensor) {
    return tensor && keel_tensor_dtype(tensor) <= KEEL_F64;
}

static keel_tensor *run(keel_context *where, const char *what, const op_case *op,
                        const op_sample *sample) {
    for (int i = 0; i < sample->count; i++)
        if (is_float(sample->inputs[i]))
            keel_set_requires_grad(sample->inputs[i], true);
    keel_tensor *output = apply_case(op, sample);
    if (!output)
        fail_msg("%s: %s", what, keel_error_message(where));
    return output;
}

/* Weights for the output's elements, which every dtype holds exactly. */
static keel_tensor *weights_for(keel_tensor *output) {
    keel_context *where = keel_tensor_context(output);
    keel_seed(where, 1);
    return keel_cast(
        keel_div_scalar(keel_randint(where, -8, 9, keel_rank(output), keel_sizes(output)), 8),
        keel_tensor_dtype(output));
}

/* Sums err in proportion to their terms, not their result, so the largest value sets the scale. */
static void check_scaled(const char *what, keel_tensor *actual, keel_tensor *expected,
                         double tolerance) {
    double *values = values_of(expected), largest = 0;
    for (int64_t i = 0; i < keel_numel(expected); i++)
        largest = isfinite(values[i]) ? fmax(largest, fabs(values[i])) : largest;
    free(values);
    check_same(what, actual, expected, is_float(expected) ? tolerance * fmax(1, largest / 8) : 0);
}

static void check_against(keel_context *where, keel_context *reference, const op_case *op,
                          sample_request request, keel_dtype reference_dtype, double tolerance) {
    char what[128];
    snprintf(what, sizeof what, "%s on %s in %s, seed %d", op->name, keel_context_isa(where),
             keel_dtype_name(request.dtype), (int)request.seed);
    keel_scope scope = keel_scope_begin(where), reference_scope = keel_scope_begin(reference);
    request.strided = true;
    op_sample sample = make_sample(where, op, request, NULL);
    request.strided = false;
    op_sample plain = make_sample(reference, op, request, NULL);
    for (int i = 0; i < plain.count; i++)
        if (keel_tensor_dtype(plain.inputs[i]) == request.dtype &&
            (i != 1 || (op->form != PICKED && op->form != LISTED)))
            plain.inputs[i] = keel_cast(plain.inputs[i], reference_dtype);
    keel_tensor *actual = run(where, what, op, &sample),
                *expected = run(reference, what, op, &plain);
    check_scaled(what, actual,
                 is_float(actual) ? keel_cast(expected, keel_tensor_dtype(actual)) : expected,
                 tolerance);
    if (keel_requires_grad(actual)) {
        keel_backward_with(actual, weights_for(actual));
        keel_backward_with(expected, weights_for(expected));
        for (int i = 0; i < sample.count; i++)
            if (keel_grad(plain.inputs[i]))
                check_scaled(what, keel_grad(sample.inputs[i]), keel_grad(plain.inputs[i]),
                             4 * tolerance);
    }
    assert_string_equal(keel_error_message(where), "");
    keel_scope_end(scope);
    keel_scope_end(reference_scope);
}

/* The reference is the scalar kernels, on one thread and row-major inputs. */
static void check_instruction_sets(keel_dtype dtype, keel_dtype reference_dtype, int trials,
                                   int64_t largest, double tolerance) {
    test_allocator allocator = {0}, reference_allocator = {0};
    keel_context *reference = open_context(&reference_allocator, "scalar", 1);
    for (const char *const *isa = instruction_sets(); *isa; isa++) {
        keel_context *where = open_context(&allocator, *isa, 3);
        for (const op_case *op = op_cases; op < op_cases + op_case_count; op++) {
            for (int trial = 0; trial < trials && (dtype <= KEEL_F64 || op->integers); trial++) {
                sample_request request = {(uint64_t)((op - op_cases) * 100 + trial), dtype,
                                          trial < 2 ? largest : 600,
                                          .coarse = dtype != KEEL_F32 || trial % 2};
                check_against(where, reference, op, request, reference_dtype, tolerance);
            }
        }
        close_context(&allocator, where);
    }
    close_context(&reference_allocator, reference);
}

static void f32_matches_the_scalar_reference(void **state) {
    check_instruction_sets(KEEL_F32, KEEL_F32, 24, 100000, 2e-5);
}

static void half_precision_matches_f32_to_its_rounding(void **state) {
    check_instruction_sets(KEEL_BF16, KEEL_F32, 8, 2000, 0x1p-5);
    check_instruction_sets(KEEL_F16, KEEL_F32, 8, 2000, 0x1p-8);
}

static void integers_match_f64(void **state) {
    check_instruction_sets(KEEL_I64, KEEL_F64, 6, 2000, 0);
    check_instruction_sets(KEEL_I32, KEEL_F64, 6, 2000, 0);
}

static double weighted_sum(keel_tensor *values, keel_tensor *weights) {
    return keel_item(keel_sum(keel_mul(values, weights), KEEL_ALL_AXES, false));
}

/* Returns whether there was a gradient to check. */
static bool check_finite_difference(const op_case *op, uint64_t seed) {
    char what[128];
    snprintf(what, sizeof what, "the gradient of %s, seed %d", op->name, (int)seed);
    const double step = 1e-7;
    sample_request request = {seed, KEEL_F64, 200, .strided = true};
    keel_tensor *directions[MAX_CASE_INPUTS];
    op_sample sample = make_sample(context, op, request, directions);
    keel_tensor *output = run(context, what, op, &sample), *weights = weights_for(output);
    assert_int_equal(keel_requires_grad(output), is_float(output));
    if (!is_float(output) || !isfinite(weighted_sum(output, weights)))
        return false;
    keel_backward_with(output, weights);
    double slope = 0, sides[2];
    for (int i = 0; i < sample.count; i++)
        if (directions[i] && keel_grad(sample.inputs[i]))
            slope += weighted_sum(keel_grad(sample.inputs[i]), directions[i]);
    for (int side = 0; side < 2; side++) {
        request.nudge = side ? step : -step;
        op_sample moved = make_sample(context, op, request, NULL);
        sides[side] = weighted_sum(apply_case(op, &moved), weights);
    }
    check_close(what, slope, (sides[1] - sides[0]) / (2 * step), 1e-5);
    return true;
}

static void gradients_match_finite_differences(void **state) {
    int checked = 0;
    for (const op_case *op = op_cases; op < op_cases + op_case_count; op++) {
        for (uint64_t trial = 0; trial < 30; trial++) {
            keel_scope scope = keel_scope_begin(context);
            checked += check_finite_difference(op, (uint64_t)(op - op_cases) * 100 + trial);
            keel_scope_end(scope);
        }
    }
    assert_true(checked > 20 * op_case_count);
}

static void replay_pytorch(keel_context *where, const op_case *op, keel_dtype dtype,
                           double tolerance) {
    static const char *const inputs[] = {"input0", "input1", "input2"}, *const gradients[] = {
                                                                            "gradient0",
                                                                            "gradient1",
                                                                            "gradient2"};
    op_sample sample = {0};
    while (sample.count < MAX_CASE_INPUTS &&
           (sample.inputs[sample.count] = fixture(where, op->name, inputs[sample.count], dtype)))
        sample.count++;
    if (sample.count == 0)
        fail_msg("%s is not in the PyTorch fixture", op->name);
    keel_tensor *axes = fixture(where, op->name, "axes", dtype);
    sample.axis_count = (int)keel_numel(axes);
    keel_read(axes, sample.axes, KEEL_I64, sample.axis_count);
    keel_tensor *output = run(where, op->name, op, &sample),
                *expected = fixture(where, op->name, "output", KEEL_F64);
    check_same(op->name, output, expected, tolerance);
    assert_int_equal(is_float(output), is_float(expected));
    keel_tensor *output_gradient = fixture(where, op->name, "output_gradient", dtype);
    if (!output_gradient)
        return;
    keel_backward_with(output, output_gradient);
    for (int i = 0; i < MAX_CASE_INPUTS; i++) {
        expected = fixture(where, op->name, gradients[i], KEEL_F64);
        if (expected)
            check_same(op->name, keel_grad(sample.inputs[i]), expected, tolerance);
    }
}

static void values_and_gradients_match_pytorch(void **state) {
    for (const char *const *isa = instruction_sets(); *isa; isa++) {
        test_allocator allocator = {0};
        keel_context *where = open_context(&allocator, *isa, 1);
        for (const op_case *op = op_cases; op < op_cases + op_case_count; op++) {
            replay_pytorch(where, op, KEEL_F64, 1e-10);
            replay_pytorch(where, op, KEEL_F32, 5e-6);
        }
        close_context(&allocator, where);
    }
}

RUN_TESTS(TEST(values_and_gradients_match_pytorch), TEST(gradients_match_finite_differences),
          TEST(f32_matches_the_scalar_reference), TEST(half_precision_matches_f32_to_its_rounding),
          TEST(integers_match_f64))
