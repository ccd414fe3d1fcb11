/* The policy of mixed precision, and loss scaling. */
#include "support/fixture.h"
#include "support/steps.h"

static void each_class_of_op_gets_its_dtype(void **state) {
    for (keel_dtype half = KEEL_BF16; half <= KEEL_F16; half++) {
        keel_set_precision(context, half);
        keel_module *layer = keel_linear(context, 3, 3);
        keel_tensor *x = keel_ones(context, KEEL_F32, KEEL_SHAPE(2, 3)),
                    *y = keel_forward(layer, x);
        keel_tensor *narrow[] = {y, keel_matmul(x, FLOATS(1, 2, 3)), keel_relu(y),
                                 keel_mul_scalar(y, 2), keel_max(y, KEEL_ALL_AXES, false)};
        keel_tensor *wide[] = {keel_add(x, y),
                               keel_exp(y),
                               keel_log(y),
                               keel_pow_scalar(y, 2),
                               keel_softmax(y, 1),
                               keel_sum(y, KEEL_AXES(0), false),
                               keel_variance(y, KEEL_ALL_AXES, false, 0),
                               keel_apply_layer_norm(y, NULL, NULL, 1e-5),
                               keel_cross_entropy(y, INTEGERS(0, 1)),
                               keel_mse_loss(y, y),
                               keel_binary_cross_entropy(y, y)};
        for (int i = 0; i < COUNT(narrow); i++)
            assert_int_equal(keel_tensor_dtype(narrow[i]), half);
        for (int i = 0; i < COUNT(wide); i++)
            assert_int_equal(keel_tensor_dtype(wide[i]), KEEL_F32);
        keel_backward(keel_sum(y, KEEL_ALL_AXES, false));
        assert_int_equal(keel_tensor_dtype(keel_grad(keel_find_tensor(layer, "weight"))), KEEL_F32);
        assert_int_equal(keel_tensor_dtype(keel_matmul(keel_cast(x, KEEL_F64), FLOATS(1, 2, 3))),
                         KEEL_F64);
    }
    assert_fails(keel_set_precision(context, KEEL_I32), KEEL_ERROR_DTYPE, "takes KEEL_F32");
}

/* Rounding while packing must equal a cast, on every set and in every layout. */
static void products_round_their_operands_as_a_cast_does(void **state) {
    for (const char *const *isa = instruction_sets(); *isa; isa++) {
        test_allocator allocator = {0};
        keel_context *where = open_context(&allocator, *isa, 2);
        for (int way = 0; way < 24; way++) {
            keel_dtype half = way % 2 ? KEEL_F16 : KEEL_BF16,
                       stored = way / 8 == 2 ? KEEL_BF16 + KEEL_F16 - half : KEEL_F32;
            keel_tensor *a = keel_normal(where, 0, 1, stored, KEEL_SHAPE(75, 75)),
                        *b = keel_normal(where, 0, 1, stored, KEEL_SHAPE(75, 75));
            a = keel_slice(keel_transpose(a, 0, way >> 1 & 1), 0, 0, way / 8 == 1 ? 3 : 75, 1);
            b = keel_transpose(b, 0, way >> 2 & 1);
            keel_set_precision(where, half);
            assert_same(keel_matmul(a, b), keel_matmul(keel_cast(a, half), keel_cast(b, half)), 0);
        }
        close_context(&allocator, where);
    }
}

static void the_loss_scale_follows_pytorchs_rules(void **state) {
    keel_module *model = keel_module_new(context, NULL, 0);
    keel_tensor *weight = keel_add_parameter(model, "weight", FLOATS(1, -2));
    keel_optimizer *optimizer = keel_adamw(model, NULL);
    assert_true(keel_optimizer_loss_scale(optimizer) == 1);
    keel_set_precision(context, KEEL_F16);
    assert_true(keel_optimizer_loss_scale(optimizer) == 65536);
    keel_optimizer_set_loss_scale(optimizer, 65536, 3);
    keel_optimizer_set_learning_rate(optimizer, 0, 0.1);
    keel_optimizer_set_clip_norm(optimizer, 2);
    keel_tensor *factors = fixture(context, "scaler", "factors", KEEL_F32),
                *scales = fixture(context, "scaler", "scales", KEEL_F32);
    for (int64_t step = 0; step < keel_size(factors, 0); step++) {
        keel_tensor *product = keel_mul(keel_cast(weight, KEEL_F16),
                                        keel_cast(keel_select(factors, 0, step), KEEL_F16));
        keel_minimize(optimizer, keel_sum(product, KEEL_ALL_AXES, false));
        assert_close(keel_optimizer_loss_scale(optimizer), keel_item(keel_select(scales, 0, step)),
                     0);
    }
    assert_same(weight, fixture(context, "scaler", "weight", KEEL_F32), 1e-6);
    assert_close((double)keel_optimizer_skipped_steps(optimizer),
                 keel_item(fixture(context, "scaler", "skipped", KEEL_F32)), 0);

    keel_backward(keel_sum(weight, KEEL_ALL_AXES, false));
    assert_fails(keel_optimizer_step(optimizer), KEEL_ERROR_STATE,
                 "use keel_optimizer_backward or keel_minimize");
}

static void scaling_follows_the_loss_when_the_precision_changes(void **state) {
    for (int backward_in_f16 = 0; backward_in_f16 < 2; backward_in_f16++) {
        keel_module *model = keel_linear_without_bias(context, 1, 1);
        keel_tensor *weight = keel_find_tensor(model, "weight");
        keel_assign(weight, FLOATS(0));
        keel_optimizer *optimizer = keel_sgd(model, NULL);
        keel_optimizer_set_learning_rate(optimizer, 0, 0x1p28);
        keel_set_precision(context, KEEL_F16);
        keel_tensor *loss =
            keel_mul_scalar(keel_cast(keel_forward(model, FLOATS(1)), KEEL_F32), 0x1p-28);
        keel_set_precision(context, backward_in_f16 ? KEEL_F16 : KEEL_F32);
        keel_optimizer_backward(optimizer, loss);
        keel_set_precision(context, KEEL_F32);
        keel_optimizer_step(optimizer);
        assert_values(weight, -1);
    }
}

static void the_default_scale_doubles_after_2000_clean_steps(void **state) {
    keel_set_precision(context, KEEL_F16);
    keel_optimizer *optimizer = keel_sgd(keel_linear(context, 1, 1), NULL);
    for (int step = 1; step <= 2000; step++) {
        keel_optimizer_step(optimizer);
        assert_true(keel_optimizer_loss_scale(optimizer) == (step < 2000 ? 65536 : 131072));
    }
}

typedef struct regression {
    classifier job;
    double loss_factor;
} regression;

static void run_regression(keel_tensor *const *data, keel_tensor **loss, void *user) {
    const regression *self = user;
    *loss = keel_mse_loss(keel_forward(self->job.model, data[0]), data[1]);
    keel_minimize(self->job.optimizer, keel_mul_scalar(*loss, self->loss_factor));
}

typedef enum regime {
    PLAIN,
    MIXED,
    MIXED_UNSCALED,
    ALL_F16
} regime;

/* Fits y = size * (x0 - x1), and returns the last loss over the first. */
static double fit(regime how, double size, double loss_factor) {
    keel_seed(context, 3);
    keel_dtype dtype = how == ALL_F16 ? KEEL_F16 : KEEL_F32;
    keel_set_precision(context, how == MIXED || how == MIXED_UNSCALED ? KEEL_F16 : KEEL_F32);
    regression task = {{keel_mlp(context, KEEL_SHAPE(2, 32, 1))}, loss_factor};
    keel_module_cast(task.job.model, dtype);
    keel_adam_options options;
    keel_adam_options_init(&options, sizeof options);
    options.learning_rate = 0.01 * sqrt(size);
    options.epsilon = 1e-12;
    task.job.optimizer = keel_adam(task.job.model, &options);
    if (how == MIXED_UNSCALED)
        keel_optimizer_set_loss_scale(task.job.optimizer, 0, 0);
    keel_tensor *x = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(128, 2)), *first, *last;
    keel_tensor *y =
        keel_mul_scalar(keel_sub(keel_slice(x, 1, 0, 1, 1), keel_slice(x, 1, 1, 2, 1)), size);
    keel_tensor *data[] = {keel_cast(x, dtype), keel_cast(y, dtype)};
    keel_step *step = new_step(run_regression, &task, 2, 1, false);
    keel_step_run(step, data, &first);
    for (int i = 0; i < 200; i++)
        keel_step_run(step, data, &last);
    return keel_item(last) / keel_item(first);
}

static void a_model_that_diverges_in_plain_f16_trains_under_the_policy(void **state) {
    assert_true(fit(PLAIN, 300, 1) < 1e-3);
    assert_true(fit(MIXED, 300, 1) < 1e-3);
    assert_fails(fit(ALL_F16, 300, 1), KEEL_ERROR_DIVERGED,
                 "from mse_loss, in the forward pass\n  likely cause: overflow of f16");
}

static void small_gradients_vanish_without_loss_scaling(void **state) {
    assert_true(fit(PLAIN, 1, 1e-7) < 1e-3);
    assert_true(fit(MIXED, 1, 1e-7) < 1e-3);
    assert_true(fit(MIXED_UNSCALED, 1, 1e-7) == 1);
}

RUN_TESTS(TEST(each_class_of_op_gets_its_dtype), TEST(products_round_their_operands_as_a_cast_does),
          TEST(the_loss_scale_follows_pytorchs_rules),
          TEST(scaling_follows_the_loss_when_the_precision_changes),
          TEST(the_default_scale_doubles_after_2000_clean_steps),
          TEST(a_model_that_diverges_in_plain_f16_trains_under_the_policy),
          TEST(small_gradients_vanish_without_loss_scaling))
