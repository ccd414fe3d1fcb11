/* Gradients and state that last from one run of a step to the next, eager and replayed alike. */
#include "support/steps.h"

typedef struct pair {
    keel_module *modules[2];
    keel_tensor *weights[2];
    keel_optimizer *optimizers[2];
    int chosen;
} pair;

/* Two weights that start at 1, under one optimizer or one each. */
static pair make_pair(bool apart, double rate, double momentum) {
    pair made = {0};
    keel_sgd_options options;
    keel_sgd_options_init(&options, sizeof options);
    options.learning_rate = rate;
    options.momentum = momentum;
    for (int i = 0; i < 2; i++) {
        made.modules[i] = apart || i == 0 ? keel_module_new(context, NULL, 0) : made.modules[0];
        made.weights[i] = keel_add_parameter(made.modules[i], i ? "b" : "a", FLOATS(1));
    }
    for (int i = 0; i < 2; i++)
        made.optimizers[i] = keel_sgd(made.modules[i], &options);
    return made;
}

static bool run_with(keel_step *step, double input, keel_tensor **output) {
    keel_tensor *x = FLOATS(input);
    return keel_step_run(step, &x, output);
}

static void in_pytorchs_order(keel_tensor *const *inputs, keel_tensor **gradient, void *user) {
    const pair *self = user;
    keel_optimizer_zero_grad(self->optimizers[0]);
    keel_backward(keel_mul(self->weights[self->chosen], inputs[0]));
    keel_optimizer_step(self->optimizers[0]);
    *gradient = keel_grad(self->weights[self->chosen]);
}

static void a_parameter_with_no_gradient_is_passed_over(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        pair own = make_pair(false, 0.1, 0.9);
        keel_step *step = new_step(in_pytorchs_order, &own, 1, 1, eager);
        keel_tensor *gradients[6];
        for (int run = 0; run < 6; run++) {
            keel_set_variant(context, own.chosen = run > 0);
            assert_true(run_with(step, run + 1, &gradients[run]));
        }
        assert_values(own.weights[0], 0.9);
        assert_null(keel_grad(own.weights[0]));
        assert_values(keel_grad(own.weights[1]), 6);
        assert_values(keel_concat(6, gradients, 0), 1, 2, 3, 4, 5, 6);
    }
}

static void minimize_first(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    const pair *self = user;
    keel_minimize(self->optimizers[0], keel_mul(self->weights[0], inputs[0]));
}

static void a_failed_step_clears_what_was_accumulated(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        pair own = make_pair(true, 0.1, 0);
        keel_step *step = new_step(minimize_first, &own, 1, 0, eager);
        keel_optimizer_backward(own.optimizers[0], keel_mul_scalar(own.weights[0], 5));
        assert_fails(run_with(step, NAN, NULL), KEEL_ERROR_DIVERGED, "in the data");
        assert_true(run_with(step, 1, NULL));
        assert_values(own.weights[0], 0.9);
        keel_optimizer_backward(own.optimizers[0], keel_mul_scalar(own.weights[0], 5));
        assert_true(run_with(step, 1, NULL));
        assert_values(own.weights[0], 0.3);
    }
}

/* The second loss reads the weight that the first optimizer has just moved, as in a GAN. */
static void minimize_both(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    const pair *self = user;
    minimize_first(inputs, outputs, user);
    keel_freeze(self->modules[0], "*", true);
    keel_grad(self->weights[0]);
    keel_minimize(self->optimizers[1], keel_mul(self->weights[1], keel_log(self->weights[0])));
    keel_freeze(self->modules[0], "*", false);
}

static void a_divergence_takes_back_an_earlier_optimizers_update(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        pair own = make_pair(true, 0.25, 0);
        keel_step *step = new_step(minimize_both, &own, 1, 0, eager);
        for (int run = 0; run < 3; run++)
            assert_true(run_with(step, 1, NULL));
        assert_fails(run_with(step, 1, NULL), KEEL_ERROR_DIVERGED,
                     eager ? "diverged at step 4"
                           : "came from log, in the forward pass\n  likely cause: log of zero");
        assert_values(own.weights[0], 0.25);
        assert_int_equal(keel_step_describe(step)->plans_made, !eager);
    }
}

static void only_backward(keel_tensor *const *inputs, keel_tensor **outputs, void *leaf) {
    keel_zero_grad(leaf);
    keel_backward(keel_mul(leaf, inputs[0]));
}

static void a_gradient_that_the_caller_keeps_is_not_overwritten(void **state) {
    keel_tensor *leaf = LEAF(1), *gradients[3];
    keel_step *step = keel_step_new(context, only_backward, leaf, 1, 0, NULL);
    for (int run = 0; run < 3; run++) {
        assert_true(run_with(step, run + 1, NULL));
        gradients[run] = keel_grad(leaf);
    }
    assert_values(keel_concat(3, gradients, 0), 1, 2, 3);
}

static void saliency(keel_tensor *const *inputs, keel_tensor **output, void *outside) {
    keel_tensor *leaf = keel_set_requires_grad(keel_detach(outside), true), *scratch = FLOATS(2);
    keel_assign(scratch, keel_add(scratch, inputs[0]));
    keel_backward(keel_mul(keel_mul(leaf, scratch), keel_detach(outside)));
    *output = keel_grad(leaf);
}

static void a_step_may_make_leaves_and_scratch_tensors_of_its_own(void **state) {
    keel_step *step = keel_step_new(context, saliency, FLOATS(10), 1, 1, NULL);
    for (int run = 0; run < 6; run++) {
        keel_tensor *gradient;
        assert_true(run_with(step, run, &gradient));
        assert_values(gradient, 10 * (2 + run));
    }
}

static void through_outside_leaf(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    keel_tensor **leaves = user;
    keel_backward(keel_mul(keel_mul(leaves[0], leaves[1]), inputs[0]));
}

static void a_leaf_that_starts_to_require_a_gradient_gets_one(void **state) {
    keel_tensor *leaves[] = {LEAF(2), FLOATS(3)};
    keel_step *step = new_step(through_outside_leaf, leaves, 1, 0, false);
    for (int run = 0; run < 4; run++) {
        keel_set_requires_grad(leaves[1], run == 3);
        assert_true(run_with(step, 1, NULL));
    }
    assert_values(keel_grad(leaves[0]), 12);
    assert_values(keel_grad(leaves[1]), 2);
}

RUN_TESTS(TEST(a_parameter_with_no_gradient_is_passed_over),
          TEST(a_failed_step_clears_what_was_accumulated),
          TEST(a_divergence_takes_back_an_earlier_optimizers_update),
          TEST(a_gradient_that_the_caller_keeps_is_not_overwritten),
          TEST(a_step_may_make_leaves_and_scratch_tensors_of_its_own),
          TEST(a_leaf_that_starts_to_require_a_gradient_gets_one))
