/* A gradient is the same tensor to its caller, whether the steps between are captured or eager. */
#include "support/steps.h"

typedef struct work {
    keel_tensor *leaf;
    keel_step *inner;
    bool fails;
} work;

static keel_step *step_of(keel_step_function function, work *self, bool eager) {
    return eager ? new_step(function, self, 0, 1, true)
                 : keel_step_new(context, function, self, 0, 1, NULL);
}

static keel_tensor *run(keel_step *step) {
    keel_tensor *output;
    keel_step_run(step, NULL, &output);
    return output;
}

static void end(const work *self) {
    if (self->fails)
        keel_set_error(context, KEEL_ERROR_USER, "gave up");
}

static void add_twice_the_leaf(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    keel_backward(keel_square(((work *)user)->leaf));
}

static void add_and_return(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    add_twice_the_leaf(inputs, output, user);
    *output = keel_grad(((work *)user)->leaf);
}

static void halve(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    keel_tensor *gradient = keel_grad(((work *)user)->leaf);
    keel_assign(gradient, keel_mul_scalar(gradient, 0.5));
    end(user);
}

static void clear(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    keel_grad(((work *)user)->leaf);
    keel_zero_grad(((work *)user)->leaf);
    end(user);
}

static void run_inner(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    run(((work *)user)->inner);
    end(user);
}

static void a_kept_gradient_stays_the_leafs_until_a_step_adds_to_it(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        work own = {LEAF(4)};
        keel_step *add = step_of(add_twice_the_leaf, &own, eager),
                  *shrink = step_of(halve, &own, eager);
        for (int round = 0; round < 3; round++) {
            run(add);
            keel_tensor *kept = keel_grad(own.leaf);
            run(shrink);
            assert_values(kept, 4);
            keel_assign(kept, keel_scalar(context, round));
            run(add);
            run(shrink);
            assert_values(kept, round);
            assert_values(keel_grad(own.leaf), (round + 8) / 2.0);
            keel_zero_grad(own.leaf);
        }
    }
}

static void a_returned_gradient_is_the_leafs_own(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        work own = {LEAF(4)};
        keel_step *add = step_of(add_and_return, &own, eager);
        keel_tensor *first = run(add);
        keel_assign(first, keel_scalar(context, 1));
        keel_tensor *second = run(add);
        assert_values(run(add), 17);
        assert_values(first, 1);
        assert_values(second, 9);
    }
}

static void a_failed_step_takes_back_its_gradients_but_not_their_clearing(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        work own = {LEAF(4), .fails = true};
        own.inner = step_of(add_twice_the_leaf, &own, false);
        keel_step *outer = step_of(run_inner, &own, eager);
        assert_fails(run(outer), KEEL_ERROR_USER, "gave up");
        assert_null(keel_grad(own.leaf));
        run(own.inner);
        for (int attempt = 0; attempt < 2; attempt++) {
            assert_fails(run(outer), KEEL_ERROR_USER, "gave up");
            assert_fails(run(step_of(halve, &own, eager)), KEEL_ERROR_USER, "gave up");
            assert_values(keel_grad(own.leaf), 8);
        }
        assert_fails(run(step_of(clear, &own, eager)), KEEL_ERROR_USER, "gave up");
        assert_null(keel_grad(own.leaf));
    }
}

RUN_TESTS(TEST(a_kept_gradient_stays_the_leafs_until_a_step_adds_to_it),
          TEST(a_returned_gradient_is_the_leafs_own),
          TEST(a_failed_step_takes_back_its_gradients_but_not_their_clearing))
