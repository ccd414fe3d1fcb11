/* Norms, clipping and optimisers over the whole range of f32 and f64, on every instruction set. */
#include "support/magnitudes.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_norm_scales_with_its_input),
        TEST(a_norm_that_centres_ignores_any_offset),
        TEST(a_clipped_step_is_the_same_however_large_the_gradient),
        TEST(adam_and_rmsprop_take_the_same_steps_at_any_size),
        TEST(adam_recovers_from_a_gradient_whose_square_overflows),
        TEST(batch_norm_evaluates_by_a_variance_that_f32_cannot_hold),
    };
    int failures = 0;
    for (const char *const *isa = instruction_sets(); *isa; isa++) {
        print_message("on %s\n", *isa);
        setenv("KEEL_ISA", *isa, 1);
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures != 0;
}
