/* The backward pass, and a user's own ops. */
#include "support/harness.h"

static keel_tensor *total(keel_tensor *x) {
    return keel_sum(x, KEEL_ALL_AXES, false);
}

static void gradients_accumulate_over_uses_and_passes(void **state) {
    keel_tensor *x = LEAF(1, 2), *shared = keel_square(x),
                *loss = total(keel_add(keel_mul(shared, x), shared));
    assert_null(keel_grad(x));
    keel_backward(loss);
    assert_values(keel_grad(x), 5, 16);
    keel_backward(loss);
    assert_values(keel_grad(x), 10, 32);
    keel_zero_grad(x);
    assert_null(keel_grad(x));
}

static void gradients_share_no_memory(void **state) {
    keel_tensor *a = LEAF(1, 2), *b = LEAF(3, 4), *upstream = FLOATS(5, 6);
    keel_backward_with(keel_add(a, b), upstream);
    keel_assign(keel_grad(a), keel_scalar(context, 0));
    assert_values(keel_grad(b), 5, 6);
    assert_values(upstream, 5, 6);
}

static void detach_and_no_grad_regions_stop_the_flow(void **state) {
    keel_tensor *x = LEAF(3);
    bool was = keel_set_grad_enabled(context, false);
    keel_tensor *constant = keel_square(x);
    assert_false(keel_set_grad_enabled(context, was));
    keel_backward(keel_mul(keel_mul(x, keel_detach(x)), constant));
    assert_values(keel_grad(x), 27);
    assert_fails(keel_backward(constant), KEEL_ERROR_STATE,
                 "does not depend on any tensor that requires a gradient");
    assert_fails(keel_backward(LEAF(1, 2)), KEEL_ERROR_SHAPE, "one element, not the shape [2]");
    assert_fails(keel_set_requires_grad(keel_exp(x), false), KEEL_ERROR_STATE, "the result of exp");
    assert_fails(keel_set_requires_grad(INTEGERS(1), true), KEEL_ERROR_DTYPE, "needs a float");
}

static void an_overwritten_value_fails_only_a_pass_that_needs_it(void **state) {
    keel_tensor *x = LEAF(1, 2), *other = LEAF(1, 1), *factor = FLOATS(3, 4);
    keel_tensor *sum = total(keel_add(x, factor)),
                *product = total(keel_add(keel_mul(x, factor), other));
    keel_assign(keel_slice(factor, 0, 0, 1, 1), FLOATS(9));
    assert_fails(keel_backward(product), KEEL_ERROR_STATE,
                 "the gradient of mul needs its input [2]");
    assert_null(keel_grad(other));
    keel_backward(sum);
    assert_values(keel_grad(x), 1, 1);
}

static void a_long_chain_overflows_no_stack(void **state) {
    keel_tensor *x = LEAF(0), *y = x;
    keel_scope scope = keel_scope_begin(context);
    for (int i = 0; i < 100000; i++)
        y = keel_add(y, x);
    y = keel_retain(y);
    keel_scope_end(scope);
    keel_backward(y);
    keel_drop(y);
    assert_values(keel_grad(x), 100001);
}

static const char *hypot_kernel(void *output, int64_t count, const void *const *inputs,
                                const int64_t *counts, void *user) {
    if (counts[0] != counts[1])
        return "the sides differ in number";
    for (int64_t i = 0; i < count; i++)
        ((float *)output)[i] = hypotf(((const float *)inputs[0])[i], ((const float *)inputs[1])[i]);
    return NULL;
}

static keel_tensor *hypot_forward(keel_tensor *const *inputs, void *user) {
    return keel_run_kernel("hypot", hypot_kernel, NULL, 2, inputs, KEEL_F32, keel_rank(inputs[0]),
                           keel_sizes(inputs[0]));
}

static keel_tensor *hypot_gradient(int input, keel_tensor *const *inputs, keel_tensor *output,
                                   keel_tensor *gradient, void *calls) {
    ++*(int *)calls;
    return keel_mul(gradient, keel_div(inputs[input], output));
}

static void a_users_op_has_its_own_kernel_and_gradient(void **state) {
    int calls = 0;
    keel_tensor *x = LEAF(3, 0, 5, 0), *sides[] = {keel_slice(x, 0, 0, 4, 2), FLOATS(4, 12)};
    keel_tensor *y = keel_custom_op("hypot", hypot_forward, hypot_gradient, &calls, 2, sides);
    assert_values(y, 5, 13);
    keel_backward(total(keel_mul_scalar(y, 2)));
    assert_values(keel_grad(x), 1.2, 0, 10.0 / 13, 0);
    assert_int_equal(calls, 1);
    sides[1] = FLOATS(1);
    assert_fails(keel_custom_op("hypot", hypot_forward, hypot_gradient, &calls, 2, sides),
                 KEEL_ERROR_USER, "hypot: the sides differ in number");
}

static keel_tensor *identity(keel_tensor *const *inputs, void *user) {
    return inputs[0];
}

static keel_tensor *given_gradient(int input, keel_tensor *const *inputs, keel_tensor *output,
                                   keel_tensor *gradient, void *user) {
    return user;
}

static void a_users_gradient_replaces_the_true_one_and_is_checked(void **state) {
    keel_tensor *x = LEAF(1, 2);
    keel_backward(
        total(keel_custom_op("reverse", identity, given_gradient, FLOATS(-1, -1), 1, &x)));
    assert_values(keel_grad(x), -1, -1);
    keel_assign(x, FLOATS(0, 0));
    assert_fails(keel_backward(total(
                     keel_custom_op("reverse", identity, given_gradient, FLOATS(1, 2, 3), 1, &x))),
                 KEEL_ERROR_SHAPE,
                 "reverse: the gradient for input 0 is [3], but the input is [2]");
}

RUN_TESTS(TEST(gradients_accumulate_over_uses_and_passes), TEST(gradients_share_no_memory),
          TEST(detach_and_no_grad_regions_stop_the_flow),
          TEST(an_overwritten_value_fails_only_a_pass_that_needs_it),
          TEST(a_long_chain_overflows_no_stack), TEST(a_users_op_has_its_own_kernel_and_gradient),
          TEST(a_users_gradient_replaces_the_true_one_and_is_checked))
