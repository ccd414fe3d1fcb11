/* Steps: training under replay, the cache of plans, rechecks, and what cannot be captured. */
#include "support/steps.h"

static classifier make_classifier(bool sgd) {
    keel_seed(context, 2);
    classifier job = {keel_sequential(context)};
    keel_append(job.model, keel_linear(context, 6, 20));
    keel_append(job.model, keel_dropout(context, 0.2));
    keel_append(job.model, keel_layer_norm(context, 20, 1e-5));
    keel_append(job.model, keel_linear(context, 20, 2));
    keel_sgd_options options;
    keel_sgd_options_init(&options, sizeof options);
    options.momentum = 0.9;
    job.optimizer = sgd ? keel_sgd(job.model, &options) : keel_adamw(job.model, NULL);
    keel_optimizer_set_learning_rate(job.optimizer, 0, 0.02);
    return job;
}

/* Everything that may change between steps does. */
static keel_tensor *train_with_changes(bool sgd, bool eager) {
    classifier job = make_classifier(sgd);
    keel_schedule_warmup(job.optimizer, 4);
    keel_schedule_cosine(job.optimizer, 40, 0.1);
    keel_optimizer_set_loss_scale(job.optimizer, 0x1p22, 3);
    keel_step *step = new_step(run_classifier, &job, 2, 1, eager);
    for (int i = 0; i < 40; i++) {
        keel_tensor *batch[2], *loss;
        make_batch(batch, i % 5 == 4 ? 3 : 16, 6);
        keel_set_precision(context, i < 30 ? KEEL_F16 : KEEL_BF16);
        keel_set_training(job.model, i % 7 != 6);
        keel_freeze(job.model, "0.*", i >= 12 && i < 18);
        keel_optimizer_set_clip_norm(job.optimizer, i >= 20 ? 0.1 : 0);
        if (i == 25)
            keel_optimizer_set_learning_rate(job.optimizer, 0, 0.05);
        assert_true(keel_step_run(step, batch, &loss));
    }
    assert_in_range(keel_optimizer_skipped_steps(job.optimizer), 4, 20);
    return keel_pad(all_weights(job.model), 0, 0, 1, keel_optimizer_loss_scale(job.optimizer));
}

static void schedules_dropout_and_the_loss_scale_go_on_changing_under_replay(void **state) {
    for (int sgd = 0; sgd < 2; sgd++)
        assert_same(train_with_changes(sgd, false), train_with_changes(sgd, true), 1e-6);
}

static void add_gradients(keel_tensor *const *batch, keel_tensor **outputs, void *user) {
    const classifier *job = user;
    keel_optimizer_backward(job->optimizer,
                            keel_cross_entropy(keel_forward(job->model, batch[0]), batch[1]));
}

static void apply_gradients(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    keel_optimizer_step(((const classifier *)user)->optimizer);
    keel_optimizer_zero_grad(((const classifier *)user)->optimizer);
}

static keel_tensor *train_in_parts(bool eager) {
    classifier job = make_classifier(false);
    keel_step *add = new_step(add_gradients, &job, 2, 0, eager),
              *apply = new_step(apply_gradients, &job, 0, 0, eager);
    assert_true(keel_step_run(apply, NULL, NULL));
    for (int i = 0; i < 12; i++) {
        keel_tensor *batch[2];
        make_batch(batch, 8, 6);
        if (i == 7)
            add_gradients(batch, NULL, &job);
        assert_true(keel_step_run(add, batch, NULL) &&
                    (i % 3 < 2 || keel_step_run(apply, NULL, NULL)));
    }
    assert_int_equal(keel_step_describe(add)->plans_made, eager ? 0 : 2);
    return all_weights(job.model);
}

static void gradients_and_the_update_can_be_captured_apart(void **state) {
    for (keel_dtype precision = KEEL_F32; precision <= KEEL_F16; precision++) {
        keel_set_precision(context, precision);
        assert_same(train_in_parts(false), train_in_parts(true), 1e-6);
    }
}

typedef struct knobs {
    int calls;
    bool branch;
    double factor, probability;
    int64_t position;
    float host_value;
    keel_tensor *declared;
} knobs;

static void run_knobs(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    knobs *self = user;
    self->calls++;
    keel_tensor *x =
        keel_mul(keel_mul_scalar(keel_slice(inputs[0], 0, self->position, self->position + 1, 1),
                                 self->factor),
                 self->declared);
    x = keel_add(x, keel_from_data(context, &self->host_value, KEEL_F32, KEEL_SHAPE(1)));
    x = keel_mul(x, keel_bernoulli(context, self->probability, KEEL_SHAPE(1)));
    *output = self->branch ? keel_neg(x) : keel_abs(x);
}

static keel_tensor *run_on(keel_step *step, keel_tensor *x) {
    keel_step_run(step, &x, &x);
    return x;
}

static void plans_are_reused_and_the_cache_is_bounded(void **state) {
    knobs own = {.factor = 2, .probability = 1, .declared = FLOATS(1)};
    keel_step *step = new_step(run_knobs, &own, 1, 1, false);
    keel_tensor *first = run_on(step, FLOATS(3)),
                *second = run_on(step, keel_slice(FLOATS(0, 4), 0, 1, 2, 1));
    assert_values(first, 6);
    assert_values(second, 8);
    assert_int_equal(own.calls, 1);
    for (int64_t size = 2; size <= 20; size++) {
        run_on(step, keel_ones(context, KEEL_F32, KEEL_SHAPE(size)));
        run_on(step, FLOATS(1));
    }
    assert_int_equal(own.calls, 20);
    assert_int_equal(keel_step_describe(step)->plans, 8);
    run_on(step, FLOATS(1, 1));
    run_on(step, INTEGERS(1));
    assert_int_equal(own.calls, 22);
}

/* Runs a step six times, changes a knob, and runs it until a recheck notices. */
static void expect_change(knobs *own, knobs changed, const char *text) {
    knobs before = *own;
    keel_step *step = keel_step_new(context, run_knobs, own, 1, 1, NULL);
    int runs = 0;
    while (runs < 20 && run_on(step, FLOATS(1, 2)))
        if (++runs == 6)
            *own = changed;
    assert_int_equal(runs, 8);
    check_error(text, context, KEEL_ERROR_CAPTURE, text);
    *own = before;
}

static void frozen_c_logic_is_caught_and_named(void **state) {
    knobs own = {.factor = 2, .probability = 1, .declared = FLOATS(1)}, changed;
    changed = own, changed.factor = 1.5;
    expect_change(&own, changed,
                  "after 8 runs, the step function no longer does what was captured: mul had the "
                  "constant 2, and now has 1.5. Keep a value that changes in a tensor");
    changed = own, changed.branch = true;
    expect_change(&own, changed,
                  "neg now runs where abs did. Declare a branch of your own with keel_set_variant");
    changed = own, changed.position = 1;
    expect_change(&own, changed, "at offset 1. Pass a slice that moves as an input");
    changed = own, changed.host_value = 1;
    expect_change(&own, changed, "from_data makes a tensor [1] from other host data");
    changed = own, changed.declared = FLOATS(1);
    expect_change(&own, changed, "mul uses another tensor [1] from outside the step");
    changed = own, changed.probability = 0.5;
    expect_change(&own, changed, "bernoulli had distribution 2, shift 0, scale 1,");
}

static void declared_values_and_branches_pass_every_recheck(void **state) {
    knobs own = {.factor = 1, .probability = 1, .declared = FLOATS(0)};
    keel_step *step = keel_step_new(context, run_knobs, &own, 1, 1, NULL);
    for (int i = 0; i < 200; i++) {
        keel_assign(own.declared, keel_scalar(context, i));
        keel_set_variant(context, own.branch = i % 2);
        assert_values(run_on(step, FLOATS(1)), own.branch ? -i : i);
    }
    /* For each of the two plans: the first trace, and ten rechecks up to run 89. */
    assert_int_equal(own.calls, 22);
}

static keel_tensor *annealed_loss(keel_trainer *trainer, keel_module *model,
                                  keel_tensor *const *batch, void *user) {
    return keel_mul_scalar(keel_cross_entropy(keel_forward(model, batch[0]), batch[1]),
                           (*(const keel_progress **)user)->step < 95 ? 1 : 0.5);
}

static void the_loop_catches_a_late_branch_unless_it_is_eager(void **state) {
    classifier job = make_classifier(false);
    keel_tensor *data[2];
    make_batch(data, 10000, 6);
    const keel_progress *progress = NULL;
    keel_trainer *trainer = keel_trainer_new(job.model, job.optimizer, annealed_loss, &progress);
    progress = keel_trainer_progress(trainer);
    keel_loader *loader = keel_loader_new(2, data, NULL);
    assert_fails(keel_train(trainer, loader, NULL), KEEL_ERROR_CAPTURE,
                 "mul had the constant 1, and now has 0.5");
    keel_trainer_set_eager(trainer, true);
    assert_true(keel_train(trainer, loader, NULL));
}

static keel_tensor *periodic_loss(keel_trainer *trainer, keel_module *model,
                                  keel_tensor *const *batch, void *user) {
    return keel_mul_scalar(keel_cross_entropy(keel_forward(model, batch[0]), batch[1]),
                           keel_trainer_progress(trainer)->step % 10 == 6 ? 0 : 1);
}

static void a_loss_that_asks_for_the_step_is_checked_at_every_step(void **state) {
    classifier job = make_classifier(false);
    keel_tensor *data[2];
    make_batch(data, 2000, 6);
    keel_trainer *trainer = keel_trainer_new(job.model, job.optimizer, periodic_loss, NULL);
    assert_fails(keel_train(trainer, keel_loader_new(2, data, NULL), NULL), KEEL_ERROR_CAPTURE,
                 "after 6 runs");
}

static const char *count_kernel(void *output, int64_t count, const void *const *inputs,
                                const int64_t *counts, void *calls) {
    *(float *)output = *(const float *)inputs[0] * (float)++*(int *)calls;
    return NULL;
}

static keel_tensor *count_forward(keel_tensor *const *inputs, void *calls) {
    return keel_run_kernel("count", count_kernel, calls, 1, inputs, KEEL_F32, KEEL_SHAPE(1));
}

static keel_tensor *count_gradient(int input, keel_tensor *const *inputs, keel_tensor *output,
                                   keel_tensor *gradient, void *calls) {
    return count_forward(&gradient, calls);
}

static void run_own_op(keel_tensor *const *inputs, keel_tensor **output, void *calls) {
    *output = keel_custom_op("count", count_forward, count_gradient, calls, 1, inputs);
    keel_backward(*output);
}

static void a_users_kernels_run_on_every_replay(void **state) {
    int calls = 0;
    keel_step *step = keel_step_new(context, run_own_op, &calls, 1, 1, NULL);
    keel_tensor *x = LEAF(10);
    for (int run = 0; run < 3; run++)
        assert_values(run_on(step, x), 10 * (2 * run + 1));
    assert_values(keel_grad(x), 2 + 4 + 6);
}

static keel_tensor *running_total;

static void count_then_classify(keel_tensor *const *batch, keel_tensor **loss, void *user) {
    keel_assign(running_total, keel_add_scalar(running_total, 1));
    run_classifier(batch, loss, user);
}

static void a_failed_replay_changes_no_state(void **state) {
    classifier job = make_classifier(true);
    running_total = FLOATS(0);
    keel_step *step = new_step(count_then_classify, &job, 2, 1, false);
    keel_tensor *batch[2], *loss;
    make_batch(batch, 2, 6);
    keel_step_run(step, batch, &loss);
    keel_tensor *weights = all_weights(job.model);
    assert_fails(keel_step_run(step, (keel_tensor *[]){batch[0], INTEGERS(0, 2)}, &loss),
                 KEEL_ERROR_INDEX, "target 2 is out of range");
    assert_fails(
        keel_step_run(step, (keel_tensor *[]){keel_full_like(batch[0], NAN), batch[1]}, &loss),
        KEEL_ERROR_DIVERGED, "step 2");
    assert_null(loss);
    assert_same(all_weights(job.model), weights, 0);
    assert_values(running_total, 1);
}

static void misbehave(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    keel_tensor *x = *output = keel_neg(inputs[0]);
    switch (*(const int *)user) {
    case 0:
        keel_item(x);
        break;
    case 1:
        keel_seed(context, 1);
        break;
    case 2:
        keel_linear(context, 1, 1);
        break;
    case 3:
        keel_loader_next(keel_loader_new(1, &x, NULL), &x);
        break;
    case 4:
        keel_wrap(context, user, KEEL_I32, KEEL_SHAPE(1), NULL, NULL, NULL);
        break;
    case 5:
        keel_set_precision(context, KEEL_BF16);
        break;
    default:
        running_total = keel_retain(x);
    }
}

static void what_cannot_be_captured_says_what_to_do(void **state) {
    static const char *const texts[] = {
        "item: a value cannot be read on the host while a step is captured",
        "seed: cannot be captured",
        "Build the model before the step",
        "Pass the batch to the step as its inputs",
        "Wrap the buffer before the step",
        "leaves a mode changed"};
    int which = 0;
    keel_step *step = new_step(misbehave, &which, 1, 1, false);
    for (; which < COUNT(texts); which++)
        assert_fails(run_on(step, FLOATS(1)), KEEL_ERROR_CAPTURE, texts[which]);
    assert_values(run_on(step, FLOATS(1)), -1);
    assert_fails(keel_exp(running_total), KEEL_ERROR_CAPTURE,
                 "exp: the tensor [1] was made inside a captured step");
    assert_fails(keel_item(running_total), KEEL_ERROR_CAPTURE, "made inside a captured step");
    assert_fails(run_on(step, keel_exp(LEAF(1))), KEEL_ERROR_ARGUMENT, "use keel_detach");
}

RUN_TESTS(TEST(schedules_dropout_and_the_loss_scale_go_on_changing_under_replay),
          TEST(gradients_and_the_update_can_be_captured_apart),
          TEST(plans_are_reused_and_the_cache_is_bounded), TEST(frozen_c_logic_is_caught_and_named),
          TEST(declared_values_and_branches_pass_every_recheck),
          TEST(the_loop_catches_a_late_branch_unless_it_is_eager),
          TEST(a_loss_that_asks_for_the_step_is_checked_at_every_step),
          TEST(a_users_kernels_run_on_every_replay), TEST(a_failed_replay_changes_no_state),
          TEST(what_cannot_be_captured_says_what_to_do))
