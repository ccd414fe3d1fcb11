/* Modules and layers. */
#include "support/files.h"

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

/* As a user would write it: with initial values of its own, a buffer and a tied weight. */
static keel_module *new_own_model(int64_t width) {
    keel_scope scope = keel_scope_begin(context);
    keel_module *model = keel_sequential(context);
    keel_tensor *weight =
        keel_find_tensor(keel_append(model, keel_linear(context, width, width)), "weight");
    keel_assign(weight, keel_mul(weight, FLOATS(3)));
    keel_append(model, keel_batch_norm(context, width, 1e-5, 0.1));
    keel_add_parameter(keel_append(model, keel_linear(context, width, width)), "weight", weight);
    keel_set_training(model, false);
    keel_scope_end(scope);
    return model;
}

static keel_module *new_without_values(int64_t width) {
    assert_false(keel_set_skip_init(context, true));
    keel_module *model = new_own_model(width);
    assert_true(keel_set_skip_init(context, false));
    return model;
}

static void a_model_without_values_takes_no_memory_and_no_random_numbers(void **state) {
    keel_tensor *first_draw = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(4));
    keel_seed(context, 0);
    int64_t before = context_allocator.granted_bytes;
    keel_module *huge = new_without_values(1 << 20);
    keel_module_cast(huge, KEEL_BF16);
    assert_true(context_allocator.granted_bytes - before < 1 << 20);
    assert_int_equal(keel_numel(keel_parameter_at(huge, 0)), INT64_C(1) << 40);
    assert_same(keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(4)), first_draw, 0);
}

static void loading_fills_a_model_with_no_second_copy(void **state) {
    enum {
        WIDTH = 512,
        BYTES_OF_WEIGHT = sizeof(float) * WIDTH * WIDTH
    };
    keel_module *source = keel_linear(context, WIDTH, WIDTH);
    keel_save_module(source, scratch_path("weights"));
    keel_set_skip_init(context, true);
    keel_module *layer = keel_linear(context, WIDTH, WIDTH);
    keel_set_skip_init(context, false);
    stop_reusing_memory(context);
    int64_t before = context_allocator.granted_bytes;
    assert_true(keel_load_module(layer, scratch_path("weights")));
    assert_in_range(context_allocator.granted_bytes - before, BYTES_OF_WEIGHT,
                    3 * BYTES_OF_WEIGHT / 2);
    assert_same(keel_linear_weight(layer), keel_linear_weight(source), 0);
}

static void a_filled_model_keeps_its_ties_and_its_dtype_and_shares_nothing(void **state) {
    keel_module *source = new_own_model(2), *model = new_without_values(2),
                *half = new_without_values(2);
    keel_tensor *x = keel_reshape(FLOATS(1, 2), KEEL_SHAPE(1, 2)), *y = keel_forward(source, x);
    keel_optimizer *optimizer = keel_sgd(model, NULL);
    keel_module_cast(half, KEEL_BF16);
    assert_non_null(keel_load_state_dict(model, keel_state_dict(source), true));
    assert_non_null(keel_load_state_dict(half, keel_state_dict(source), true));
    assert_ptr_equal(keel_find_tensor(model, "0.weight"), keel_find_tensor(model, "2.weight"));
    assert_int_equal(keel_tensor_dtype(keel_parameter_at(half, 0)), KEEL_BF16);
    assert_same(keel_parameter_at(half, 0), keel_cast(keel_parameter_at(source, 0), KEEL_BF16), 0);
    assert_same(keel_forward(model, x), y, 0);
    keel_minimize(optimizer, keel_sum(keel_forward(model, x), KEEL_ALL_AXES, false));
    assert_true(mean_of(keel_forward(model, x)) < mean_of(y));
    assert_same(keel_forward(source, x), y, 0);
}

static keel_checkpoint *checkpoint_of(keel_module *model) {
    keel_checkpoint *checkpoint = keel_checkpoint_new(context);
    keel_checkpoint_add_module(checkpoint, "model", model);
    return checkpoint;
}

static void a_checkpoint_fills_a_model_too(void **state) {
    keel_module *source = new_own_model(2), *model = new_without_values(2);
    keel_checkpoint_save(checkpoint_of(source), scratch_path("checkpoint"));
    assert_true(keel_checkpoint_load(checkpoint_of(model), scratch_path("checkpoint"), NULL));
    keel_tensor *x = keel_eye(context, 2, KEEL_F32);
    assert_same(keel_forward(model, x), keel_forward(source, x), 0);
}

static void run_model(keel_tensor *const *inputs, keel_tensor **outputs, void *model) {
    outputs[0] = keel_forward(model, inputs[0]);
}

static void values_that_were_never_loaded_cannot_be_used(void **state) {
    keel_module *model = new_without_values(2), *whole = new_own_model(2);
    keel_tensor *x = keel_reshape(FLOATS(1, 2), KEEL_SHAPE(1, 2)), *y = keel_forward(whole, x);
    keel_step *step = keel_step_new(context, run_model, model, 1, 1, NULL);
    const char *message = "0.bias [2] has no values, since it was made under keel_set_skip_init";
    keel_dictionary *part = keel_dictionary_new(context);
    keel_dictionary_set(part, "0.weight", keel_parameter_at(whole, 0));
    assert_non_null(keel_load_state_dict(model, part, false));
    assert_fails(keel_forward(model, x), KEEL_ERROR_STATE, message);
    assert_fails(keel_step_run(step, &x, (keel_tensor *[1]){0}), KEEL_ERROR_STATE, message);
    assert_fails(keel_data(keel_parameter_at(model, 1)), KEEL_ERROR_STATE, message);
    assert_fails(keel_assign(keel_parameter_at(model, 1), FLOATS(1)), KEEL_ERROR_STATE, message);
    assert_fails(keel_save_module(model, scratch_path("weights")), KEEL_ERROR_STATE, "no values");

    keel_set_skip_init(context, true);
    assert_fails(keel_assign(x, keel_zeros_like(x)), KEEL_ERROR_STATE, "has no values");
    assert_fails(keel_load_state_dict(model, part, false), KEEL_ERROR_STATE, "cannot load under");
    assert_fails(keel_step_run(step, &x, (keel_tensor *[1]){0}), KEEL_ERROR_STATE, "cannot run");
    keel_module_cast(whole, KEEL_F64);
    keel_set_skip_init(context, false);
    assert_same(keel_cast(keel_forward(whole, keel_cast(x, KEEL_F64)), KEEL_F32), y, 1e-6);
    assert_false(keel_set_skip_init(NULL, true));
}

static keel_tensor *run_doubled(keel_module *self, keel_tensor *x) {
    return keel_mul_scalar(keel_forward(keel_find_module(self, "base"), x), 2);
}

static keel_module *doubled(keel_module *base) {
    keel_module *wrapper = keel_module_new(context, run_doubled, 0);
    keel_add_module(wrapper, "base", base);
    return wrapper;
}

static void a_wrapper_takes_the_place_the_path_and_the_mode(void **state) {
    keel_module *model = new_own_model(2), *last = keel_find_module(model, "2");
    keel_tensor *x = keel_reshape(FLOATS(1, 2), KEEL_SHAPE(1, 2)), *before, *after;
    keel_step_options options;
    keel_step_options_init(&options, sizeof options);
    options.recheck = false;
    keel_step *step = keel_step_new(context, run_model, model, 1, 1, &options);
    keel_module *wrapper = doubled(last);
    keel_step_run(step, &x, &before);
    keel_module_free(keel_replace_module(model, "2", wrapper));
    keel_step_run(step, &x, &after);
    assert_same(after, keel_mul_scalar(before, 2), 1e-6);
    assert_false(keel_is_training(wrapper));
    assert_ptr_equal(keel_find_tensor(model, "2.base.weight"), keel_parameter_at(model, 0));
    assert_string_equal(keel_parameter_name(model, 4), "2.base.bias");
    assert_fails(keel_forward(wrapper, FLOATS(1)), KEEL_ERROR_SHAPE, "(in module \"2.base\")");

    assert_ptr_equal(keel_replace_module(model, "2", last), wrapper);
    keel_module_free(wrapper);
    assert_ptr_equal(keel_replace_module(model, "2", last), last);
    keel_step_run(step, &x, &after);
    assert_same(after, before, 0);
    assert_fails(keel_forward(last, FLOATS(1)), KEEL_ERROR_SHAPE, "(in module \"2\")");
}

static void an_earlier_optimizer_trains_what_is_left_of_its_parameters(void **state) {
    keel_module *model = keel_mlp(context, KEEL_SHAPE(1, 1, 1));
    keel_optimizer *optimizer = keel_sgd(model, NULL);
    keel_module *old = keel_replace_module(model, "0", keel_linear(context, 1, 1));
    assert_non_null(keel_forward(old, FLOATS(1)));
    keel_module_free(old);
    keel_replace_module(model, "2", doubled(keel_find_module(model, "2")));
    keel_tensor *kept = keel_find_tensor(model, "2.base.bias"),
                *added = keel_parameter_at(model, 1);
    double kept_before = keel_item(kept), added_before = keel_item(added);
    keel_minimize(optimizer, keel_sum(keel_forward(model, FLOATS(1)), KEEL_ALL_AXES, false));
    assert_close(keel_item(kept), kept_before - 2e-3, 1e-6);
    assert_true(keel_item(added) == added_before);
}

static void a_replacement_before_the_backward_pass_is_not_recomputed(void **state) {
    keel_module *model = keel_sequential(context);
    keel_append(model, keel_activation(context, keel_sin));
    keel_tensor *x = LEAF(1), *y = keel_recompute(model, NULL, 1, &x);
    keel_module_free(keel_replace_module(model, "0", keel_activation(context, keel_cos)));
    assert_fails(keel_backward(y), KEEL_ERROR_STATE, "a module has been replaced");
    keel_backward(keel_recompute(model, NULL, 1, &x));
    assert_close(keel_item(keel_grad(x)), -0.841471, 1e-6);
}

static void note_and_replace(keel_module *root, const char *path, keel_module *module, void *text) {
    snprintf(strchr(text, '\0'), 16, "%s%s ", path, keel_linear_weight(module) ? "!" : "");
    if (strcmp(path, "0.body") == 0)
        keel_module_free(keel_replace_module(root, path, doubled(keel_linear(context, 2, 2))));
}

static void a_visit_may_replace_what_lies_ahead(void **state) {
    keel_module *model = keel_sequential(context);
    keel_append(model, residual());
    keel_append(model, residual());
    char seen[256] = "";
    keel_visit_modules(model, "*.body*", note_and_replace, seen);
    assert_string_equal(seen, "0.body 1.body 1.body.0! 1.body.1 1.body.2! ");
    assert_null(keel_linear_bias(keel_linear_without_bias(context, 1, 1)));
    assert_null(keel_linear_bias(model));
    assert_null(keel_linear_weight(NULL));
}

static void change_model(keel_tensor *const *inputs, keel_tensor **outputs, void *model) {
    if (model)
        keel_replace_module(model, "0", keel_activation(context, keel_relu));
    else
        keel_set_skip_init(context, true);
}

static void a_captured_step_can_neither_replace_nor_skip_init(void **state) {
    for (int i = 0; i < 2; i++) {
        keel_module *model = i ? new_own_model(1) : NULL;
        assert_fails(
            keel_step_run(keel_step_new(context, change_model, model, 0, 0, NULL), NULL, NULL),
            KEEL_ERROR_CAPTURE, i ? "replace_module: cannot" : "set_skip_init: cannot");
    }
}

static void a_replacement_that_cannot_work_is_refused(void **state) {
    keel_module *model = keel_sequential(context), *layer = keel_linear(context, 1, 1);
    keel_append(model, residual());
    keel_append(model, keel_module_new(context, NULL, 0));
    assert_fails(keel_replace_module(model, "0.gain", layer), KEEL_ERROR_ARGUMENT,
                 "no child \"0.gain\"");
    assert_fails(keel_replace_module(model, NULL, layer), KEEL_ERROR_ARGUMENT, "no child");
    assert_fails(keel_replace_module(NULL, "0", layer), KEEL_ERROR_ARGUMENT, "module is NULL");
    assert_fails(keel_replace_module(model, "0", NULL), KEEL_ERROR_ARGUMENT, "replacement is NULL");
    assert_fails(keel_replace_module(model, "1", layer), KEEL_ERROR_ARGUMENT, "forward function");
    assert_fails(keel_replace_module(model, "0.body", model), KEEL_ERROR_ARGUMENT,
                 "\"0.body\": a module cannot contain itself");
    assert_fails(keel_visit_modules(model, NULL, note_and_replace, NULL), KEEL_ERROR_ARGUMENT,
                 "is NULL");
}

RUN_TESTS(TEST(parameters_have_pytorchs_names_and_order),
          TEST(a_users_module_runs_and_errors_name_their_module),
          TEST(initial_weights_follow_pytorch), TEST(dropout_acts_in_train_mode_only),
          TEST(a_tied_weight_gets_one_update_from_the_summed_gradient),
          TEST(freeing_a_model_early_returns_its_memory),
          TEST(a_block_gets_its_count_and_must_return_a_tensor),
          TEST(a_model_without_values_takes_no_memory_and_no_random_numbers),
          TEST(loading_fills_a_model_with_no_second_copy),
          TEST(a_filled_model_keeps_its_ties_and_its_dtype_and_shares_nothing),
          TEST(values_that_were_never_loaded_cannot_be_used),
          TEST(a_wrapper_takes_the_place_the_path_and_the_mode),
          TEST(an_earlier_optimizer_trains_what_is_left_of_its_parameters),
          TEST(a_replacement_before_the_backward_pass_is_not_recomputed),
          TEST(a_visit_may_replace_what_lies_ahead), TEST(a_checkpoint_fills_a_model_too),
          TEST(a_captured_step_can_neither_replace_nor_skip_init),
          TEST(a_replacement_that_cannot_work_is_refused))
