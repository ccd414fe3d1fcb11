/* Norms, clipping and optimizers over the whole range of f32 and f64, on every instruction set. */
#include "support/every_set.h"
#include "support/magnitudes.h"
#include "support/steps.h"

static void in_both_dtypes(void (*check)(keel_dtype dtype)) {
    check(KEEL_F32);
    check(KEEL_F64);
}

static void a_norm_scales_with_its_input(void **state) {
    in_both_dtypes(check_norms_at_every_size);
}

static void a_norm_that_centres_ignores_any_offset(void **state) {
    in_both_dtypes(check_norms_far_from_zero);
}

static void a_clipped_step_is_the_same_however_large_the_gradient(void **state) {
    in_both_dtypes(check_clipping_at_every_size);
}

static void adam_and_rmsprop_take_the_same_steps_at_any_size(void **state) {
    in_both_dtypes(check_optimizers_at_every_size);
}

/* With these betas the spike has faded within the test, and the weight is Adam's in f64. */
static void adam_recovers_from_a_gradient_whose_square_overflows(void **state) {
    keel_module *module = keel_module_new(context, NULL, 0);
    keel_tensor *weight = keel_add_parameter(module, "weight", FLOATS(0));
    keel_adam_options options;
    keel_adam_options_init(&options, sizeof options);
    options.beta1 = options.beta2 = 0.25;
    keel_optimizer *adam = keel_adam(module, &options);
    double mean = 0, square = 0, expected = 0;
    for (int step = 1; step <= 200; step++) {
        double slope = step == 3 ? 0x1p100 : -1, weights = 1 - pow(0.25, step);
        keel_minimize(adam, keel_mul_scalar(keel_sub(weight, keel_detach(weight)), slope));
        mean += 0.75 * (slope - mean);
        square += 0.75 * (slope * slope - square);
        expected -= 1e-3 * mean / weights / (sqrt(square / weights) + 1e-8);
    }
    assert_true(expected > 0.05);
    assert_values(weight, expected);
}

static void batch_norm_evaluates_by_a_variance_that_f32_cannot_hold(void **state) {
    keel_module *norm = keel_batch_norm(context, 2, 1e-5, 0.5);
    keel_tensor *x = keel_reshape(FLOATS(1e30, 1, 3e30, 3, 5e30, 5), KEEL_SHAPE(3, 2));
    for (int step = 0; step < 30; step++)
        keel_forward(norm, x);
    keel_set_training(norm, false);
    check_values(HERE, keel_forward(norm, x), 1e-5, VALUES(-1, -1, 0, 0, 1, 1));
    keel_set_training(norm, true);
    for (int step = 0; step < 240; step++)
        keel_forward(norm, keel_reshape(FLOATS(1, 1, 3, 3, 5, 5), KEEL_SHAPE(3, 2)));
    assert_values(keel_find_tensor(norm, "running_var"), 4, 4);
}

static void clipping_comes_after_unscaling_at_any_size(void **state) {
    for (int power = 4; power <= 112; power += 12) {
        keel_module *module = keel_module_new(context, NULL, 0);
        keel_tensor *weight = keel_add_parameter(module, "weight", FLOATS(0, 0));
        keel_optimizer *sgd = keel_sgd(module, NULL);
        keel_optimizer_set_learning_rate(sgd, 0, 1);
        keel_optimizer_set_clip_norm(sgd, 5);
        keel_optimizer_set_loss_scale(sgd, 1024, 100);
        keel_tensor *slopes = FLOATS(ldexp(3, power), ldexp(-4, power));
        keel_minimize(sgd, keel_sum(keel_mul(weight, slopes), KEEL_ALL_AXES, false));
        assert_values(weight, -3, 4);
    }
}

/* The batch is inputs [2, 5, 4], and a factor for the scores that the norms give. */
static void train_tagger(keel_tensor *const *batch, keel_tensor **loss, void *user) {
    const classifier *self = user;
    keel_tensor *x = keel_forward(keel_find_module(self->model, "norm"), batch[0]),
                *tags = keel_ones(context, KEEL_I64, KEEL_SHAPE(2, 5));
    keel_tensor *scores = keel_mul(keel_apply_layer_norm(x, NULL, NULL, 1e-5), batch[1]);
    *loss = keel_mean(keel_crf_loss(keel_find_module(self->model, "crf"), scores, tags, NULL),
                      KEEL_ALL_AXES, false);
    keel_minimize(self->optimizer, *loss);
}

static keel_tensor *weights_after_mixed_batches(bool eager) {
    static const double sizes[][2] = {{1, 1}, {1e30, 1}, {1, 1e25}, {1, 1}, {1e25, 200}, {1, 1}};
    keel_seed(context, 1);
    classifier self = {keel_module_new(context, NULL, 0)};
    keel_add_module(self.model, "norm", keel_batch_norm(context, 4, 1e-5, 0.1));
    keel_add_module(self.model, "crf", keel_crf(context, 4));
    self.optimizer = keel_sgd(self.model, NULL);
    keel_optimizer_set_learning_rate(self.optimizer, 0, 0.1);
    keel_optimizer_set_clip_norm(self.optimizer, 1);
    keel_step *step = new_step(train_tagger, &self, 2, 1, eager);
    for (int i = 0; i < COUNT(sizes); i++) {
        keel_tensor *batch[] = {keel_normal(context, 0, sizes[i][0], KEEL_F32, KEEL_SHAPE(2, 5, 4)),
                                FLOATS(sizes[i][1])},
                    *before = all_weights(self.model), *loss;
        keel_step_run(step, batch, &loss);
        assert_values(keel_l2_norm(keel_sub(all_weights(self.model), before), KEEL_ALL_AXES, false),
                      0.1);
    }
    keel_step_free(step);
    return all_weights(self.model);
}

static void one_plan_serves_ordinary_batches_and_huge_ones(void **state) {
    assert_same(weights_after_mixed_batches(false), weights_after_mixed_batches(true), 1e-5);
}

RUN_TESTS_ON_EVERY_SET(TEST(clipping_comes_after_unscaling_at_any_size),
                       TEST(one_plan_serves_ordinary_batches_and_huge_ones),
                       TEST(a_norm_scales_with_its_input),
                       TEST(a_norm_that_centres_ignores_any_offset),
                       TEST(a_clipped_step_is_the_same_however_large_the_gradient),
                       TEST(adam_and_rmsprop_take_the_same_steps_at_any_size),
                       TEST(adam_recovers_from_a_gradient_whose_square_overflows),
                       TEST(batch_norm_evaluates_by_a_variance_that_f32_cannot_hold))
