/* Modules and layers. */
#include "support/harness.h"

static double mean_of(keel_tensor *x) {
    return keel_item(keel_mean(x, KEEL_ALL_AXES, false));
}

static keel_tensor *run_residual(keel_module *self, keel_tensor *x) {
    ++*(int *)keel_module_state(self);
    return keel_add(x, keel_mul(keel_forward(keel_find_module(self, "body"), x),
                                keel_find_tensor(self, "gain")));
}

static keel_module *residual(void) {
    keel_module *block = keel_module_new(context, run_residual, sizeof(int));
    keel_add_parameter(block, "gain", FLOATS(0));
    keel_add_buffer(block, "count", INTEGERS(0));
    keel_add_module(block, "body", keel_mlp(context, KEEL_SHAPE(2, 3, 2)));
    return block;
}

static void parameters_have_pytorchs_names_and_order(void **state) {
    static const char *const names[] = {"0.weight",      "1.gain",          "1.body.0.weight",
                                        "1.body.0.bias", "1.body.2.weight", "1.body.2.bias"};
    keel_module *model = keel_sequential(context);
    keel_append(model, keel_linear_without_bias(context, 5, 2));
    assert_int_equal(keel_parameter_count(model), 1);
    keel_append(model, residual());
    assert_int_equal(keel_parameter_count(model), COUNT(names));
    for (int i = 0; i < COUNT(names); i++) {
        assert_string_equal(keel_parameter_name(model, i), names[i]);
        assert_ptr_equal(keel_parameter_at(model, i), keel_find_tensor(model, names[i]));
    }
    assert_int_equal(keel_size(keel_parameter_at(model, 0), 1), 5);
    assert_false(keel_requires_grad(keel_find_tensor(model, "1.count")));
    assert_fails(keel_find_tensor(model, "1.body"), KEEL_ERROR_ARGUMENT,
                 "no parameter or buffer \"1.body\"");
    assert_fails(keel_parameter_at(model, 6), KEEL_ERROR_ARGUMENT, "out of range");
    assert_fails(keel_freeze(model, "2.*", true), KEEL_ERROR_ARGUMENT,
                 "no parameter matches \"2.*\"");
    assert_fails(keel_add_module(keel_find_module(model, "1"), "loop", model), KEEL_ERROR_ARGUMENT,
                 "cannot contain itself");
    assert_fails(keel_add_parameter(model, "a.b", FLOATS(1)), KEEL_ERROR_ARGUMENT, "has a dot");
}

static void a_users_module_runs_and_errors_name_their_module(void **state) {
    keel_module *model = keel_sequential(context), *block = keel_append(model, residual());
    assert_values(keel_forward(model, FLOATS(1, 2)), 1, 2);
    assert_int_equal(*(int *)keel_module_state(block), 1);
    assert_fails(keel_forward(model, FLOATS(1, 2, 3)), KEEL_ERROR_SHAPE,
                 "the input [3] and the weight [3, 2] must be [..., in] and [out, in] (in module "
                 "\"0.body.0\")");
}

static void initial_weights_follow_pytorch(void **state) {
    keel_tensor *weight = keel_find_tensor(keel_linear(context, 400, 300), "weight");
    assert_close(keel_item(keel_max(keel_abs(weight), KEEL_ALL_AXES, false)), 0.05, 1e-5);
    assert_close(1200 * mean_of(keel_square(weight)), 1, 0.01);
    assert_close(
        mean_of(keel_square(keel_find_tensor(keel_embedding(context, 400, 300), "weight"))), 1,
        0.01);
}

static void dropout_acts_in_train_mode_only(void **state) {
    keel_module *model = keel_sequential(context);
    keel_append(model, keel_dropout(context, 0.25));
    keel_tensor *x = keel_set_requires_grad(keel_ones(context, KEEL_F32, KEEL_SHAPE(100000)), true),
                *y = keel_forward(model, x);
    assert_close(mean_of(keel_logical_not(y)), 0.25, 0.005);
    assert_values(keel_max(y, KEEL_ALL_AXES, false), 4.0 / 3);
    assert_true(mean_of(keel_eq(y, keel_forward(model, x))) < 0.7);
    keel_backward(keel_sum(y, KEEL_ALL_AXES, false));
    assert_same(keel_grad(x), y, 0);
    keel_set_training(model, false);
    assert_same(keel_forward(model, x), x, 0);
    assert_values(keel_apply_dropout(FLOATS(1, 2), 1), 0, 0);
}

static void a_tied_weight_gets_one_update_from_the_summed_gradient(void **state) {
    keel_module *model = keel_sequential(context);
    keel_tensor *table =
        keel_find_tensor(keel_append(model, keel_embedding(context, 2, 1)), "weight");
    keel_add_parameter(keel_append(model, keel_linear_without_bias(context, 1, 2)), "weight",
                       table);
    keel_add_buffer(keel_find_module(model, "1"), "not_a_bias", FLOATS(5, 7));
    keel_module_cast(model, KEEL_F64);
    assert_int_equal(keel_tensor_dtype(keel_find_tensor(model, "1.weight")), KEEL_F64);
    assert_int_equal(keel_parameter_count(model), 1);
    keel_assign(table, keel_reshape(FLOATS(2, 3), KEEL_SHAPE(2, 1)));
    /* The loss is a (a + b), whose gradient is (2a + b, a). */
    keel_minimize(keel_sgd(model, NULL),
                  keel_sum(keel_forward(model, INTEGERS(0)), KEEL_ALL_AXES, false));
    assert_values(table, 2 - 7e-3, 3 - 2e-3);
    assert_values(keel_forward(keel_find_module(model, "1"), FLOATS(0)), 0, 0);
    assert_int_equal(keel_optimizer_add_group(keel_sgd(model, NULL), "1.weight", 1, 0), 1);
}

static void freeing_a_model_early_returns_its_memory(void **state) {
    size_t start = keel_memory_used(context, "cpu");
    keel_module *model = keel_mlp(context, KEEL_SHAPE(500, 500, 500));
    keel_optimizer *optimizer = keel_adam(model, NULL);
    keel_module_free(model);
    assert_true(keel_memory_used(context, "cpu") > start + 2000000);
    keel_optimizer_free(optimizer);
    assert_true(keel_memory_used(context, "cpu") < start + 10000);
}

static keel_tensor *take_last(keel_module *self, int count, keel_tensor *const *inputs) {
    return inputs[count - 1];
}

static void a_block_gets_its_count_and_must_return_a_tensor(void **state) {
    keel_module *block = keel_module_new(context, NULL, 0);
    keel_tensor *inputs[] = {FLOATS(1), NULL, FLOATS(3)};
    assert_values(keel_forward_with(block, take_last, 3, inputs), 3);
    assert_values(keel_recompute(block, take_last, 3, inputs), 3);
    assert_fails(keel_forward_with(block, take_last, 2, inputs), KEEL_ERROR_ARGUMENT,
                 "forward_with: the module's function returned NULL");
    assert_fails(keel_forward_with(block, take_last, 2, inputs + 1), KEEL_ERROR_ARGUMENT,
                 "the input is NULL");
    assert_fails(keel_forward_with(block, take_last, 1, NULL), KEEL_ERROR_ARGUMENT,
                 "the input is NULL");
    assert_fails(keel_forward_with(block, take_last, 0, inputs), KEEL_ERROR_ARGUMENT,
                 "one input or more");
    assert_fails(keel_forward_with(block, NULL, 1, inputs), KEEL_ERROR_ARGUMENT,
                 "needs a function");
    assert_fails(keel_forward_with(NULL, take_last, 1, inputs), KEEL_ERROR_ARGUMENT,
                 "the module is NULL");
}

RUN_TESTS(TEST(parameters_have_pytorchs_names_and_order),
          TEST(a_users_module_runs_and_errors_name_their_module),
          TEST(initial_weights_follow_pytorch), TEST(dropout_acts_in_train_mode_only),
          TEST(a_tied_weight_gets_one_update_from_the_summed_gradient),
          TEST(freeing_a_model_early_returns_its_memory),
          TEST(a_block_gets_its_count_and_must_return_a_tensor))
