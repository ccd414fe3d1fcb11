/* Steps: training under replay, the cache of plans, C code that changes, and what cannot be
 * captured. */
#include "support/steps.h"

#include <dlpack/dlpack.h>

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

static void every_run_does_what_the_c_code_says_with_a_plan_for_each_branch(void **state) {
    knobs own = {0};
    keel_step *step = keel_step_new(context, run_knobs, &own, 1, 1, NULL);
    keel_tensor *x = FLOATS(1, 2, 3);
    for (int i = 0; i < 300; i++) {
        double declared = i % 7 + 1;
        own = (knobs){own.calls,
                      .branch = i % 100 == 99,
                      .factor = i < 150 ? 2 : 0.25 * i,
                      .probability = i % 11 != 10,
                      .position = i % 3,
                      .host_value = (float)i,
                      .declared = FLOATS(declared)};
        double size = ((double)(own.position + 1) * own.factor * declared + i) * own.probability;
        assert_values(run_on(step, x), own.branch ? -size : size);
    }
    assert_int_equal(own.calls, 300);
    assert_int_equal(keel_step_describe(step)->plans_made, 2);
}

static void a_promise_is_kept_by_tensors_variants_and_recheck(void **state) {
    knobs own = {.factor = 1, .probability = 1, .declared = FLOATS(0)};
    keel_step *step = new_step(run_knobs, &own, 1, 1, false);
    for (int i = 0; i < 20; i++) {
        keel_assign(own.declared, keel_scalar(context, i));
        keel_set_variant(context, own.branch = i % 2);
        assert_values(run_on(step, FLOATS(1)), own.branch ? -i : i);
    }
    assert_int_equal(own.calls, 2);
    own.factor = 2;
    keel_step_recheck(step);
    assert_values(run_on(step, FLOATS(1)), -38);
}

static void add_inputs(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    *output = keel_add(inputs[0], inputs[1]);
}

static void a_c_number_keeps_its_digits_as_an_input(void **state) {
    keel_step *step = keel_step_new(context, add_inputs, NULL, 2, 1, NULL);
    keel_tensor *whole = INTEGERS(1000000001), *real = keel_cast(whole, KEEL_F64), *sum;
    for (int i = 0; i < 5; i++) {
        keel_step_run(step, (keel_tensor *[]){whole, keel_scalar(context, i)}, &sum);
        assert_true(keel_item(sum) == 1000000001 + i);
        keel_step_run(step, (keel_tensor *[]){real, keel_scalar(context, 1e8 + i + 0.5)}, &sum);
        assert_true(keel_item(sum) == 1100000001.5 + i);
    }
    assert_int_equal(keel_step_describe(step)->plans_made, 2);
}

static keel_tensor *train_with_drifting_settings(bool eager) {
    classifier job = make_classifier(true);
    keel_step *step = eager ? new_step(run_classifier, &job, 2, 1, true)
                            : keel_step_new(context, run_classifier, &job, 2, 1, NULL);
    for (int i = 0; i < 10; i++) {
        keel_tensor *batch[2], *loss;
        make_batch(batch, 8, 6);
        keel_optimizer_set_clip_norm(job.optimizer, 1.0 / (i + 1));
        keel_schedule_cosine(job.optimizer, 10 + i, 0.1);
        assert_true(keel_step_run(step, batch, &loss));
    }
    assert_int_equal(keel_step_describe(step)->plans_made, !eager);
    return all_weights(job.model);
}

static void an_optimizers_settings_may_drift_with_no_new_plan(void **state) {
    assert_same(train_with_drifting_settings(false), train_with_drifting_settings(true), 1e-6);
}

static void multiply_by_chosen(keel_tensor *const *inputs, keel_tensor **output, void *chosen) {
    *output = keel_matmul(inputs[0], *(keel_tensor **)chosen);
}

static void a_packed_operand_may_be_swapped_for_another(void **state) {
    keel_tensor *x = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(40, 64)), *chosen;
    keel_step *step = keel_step_new(context, multiply_by_chosen, &chosen, 1, 1, NULL);
    for (int run = 0; run < 3; run++) {
        chosen = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(64, 96));
        assert_same(run_on(step, x), keel_matmul(x, chosen), 1e-5);
        assert_int_equal(keel_step_describe(step)->packed_bytes > 0, run == 0);
    }
    assert_int_equal(keel_step_describe(step)->plans_made, 1);
}

static void a_write_through_dlpack_is_seen_by_a_packed_product(void **state) {
    keel_tensor *x = keel_ones(context, KEEL_F32, KEEL_SHAPE(40, 64)),
                *weight = keel_zeros(context, KEEL_F32, KEEL_SHAPE(64, 96));
    keel_step *step = new_step(multiply_by_chosen, &weight, 1, 1, false);
    run_on(step, x);
    DLManagedTensor *lent = keel_to_dlpack(weight);
    for (int run = 1; run <= 3; run++) {
        *(float *)lent->dl_tensor.data = (float)run;
        if (run == 3) {
            lent->deleter(lent);
            lent = keel_to_dlpack(x);
        }
        assert_values(keel_max(run_on(step, x), KEEL_ALL_AXES, false), run);
    }
    lent->deleter(lent);
}

static keel_tensor *fickle_loss(keel_trainer *trainer, keel_module *model,
                                keel_tensor *const *batch, void *user) {
    int64_t step = (*(const keel_progress **)user)->step;
    keel_tensor *loss = keel_mul_scalar(keel_cross_entropy(keel_forward(model, batch[0]), batch[1]),
                                        step < 30 ? 1 : 30.0 / (double)step);
    return step % 10 == 6 ? keel_square(loss) : loss;
}

static keel_tensor *train_fickly(bool eager) {
    classifier job = make_classifier(true);
    keel_tensor *data[2];
    make_batch(data, 4000, 6);
    const keel_progress *progress = NULL;
    keel_trainer *trainer = keel_trainer_new(job.model, job.optimizer, fickle_loss, &progress);
    progress = keel_trainer_progress(trainer);
    keel_trainer_set_eager(trainer, eager);
    assert_true(keel_train(trainer, keel_loader_new(2, data, NULL), NULL));
    assert_int_equal(keel_step_describe(keel_trainer_captured_step(trainer))->plans_made,
                     eager ? 0 : 2);
    return all_weights(job.model);
}

static void the_trainer_follows_a_loss_that_changes_with_the_step(void **state) {
    assert_same(train_fickly(false), train_fickly(true), 1e-5);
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

static void count_locally(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    /* Not a variable's address, since a sanitizer may keep those off the stack. */
    *output = keel_neg(count_forward(inputs, __builtin_frame_address(0)));
    assert_null(*output);
}

static void a_kernel_may_not_point_into_the_frame_of_the_function(void **state) {
    assert_fails(run_on(new_step(count_locally, NULL, 1, 1, false), FLOATS(1)), KEEL_ERROR_CAPTURE,
                 "count: `user` points to a local variable");
}

static keel_tensor *escaped;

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
        escaped = keel_retain(x);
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
    assert_fails(keel_exp(escaped), KEEL_ERROR_CAPTURE,
                 "exp: the tensor [1] was made inside a captured step");
    assert_fails(keel_item(escaped), KEEL_ERROR_CAPTURE, "made inside a captured step");
    assert_fails(run_on(step, keel_exp(LEAF(1))), KEEL_ERROR_ARGUMENT, "use keel_detach");
}

RUN_TESTS(TEST(schedules_dropout_and_the_loss_scale_go_on_changing_under_replay),
          TEST(gradients_and_the_update_can_be_captured_apart),
          TEST(plans_are_reused_and_the_cache_is_bounded),
          TEST(every_run_does_what_the_c_code_says_with_a_plan_for_each_branch),
          TEST(a_promise_is_kept_by_tensors_variants_and_recheck),
          TEST(a_c_number_keeps_its_digits_as_an_input),
          TEST(an_optimizers_settings_may_drift_with_no_new_plan),
          TEST(a_packed_operand_may_be_swapped_for_another),
          TEST(a_write_through_dlpack_is_seen_by_a_packed_product),
          TEST(the_trainer_follows_a_loss_that_changes_with_the_step),
          TEST(a_users_kernels_run_on_every_replay),
          TEST(a_kernel_may_not_point_into_the_frame_of_the_function),
          TEST(what_cannot_be_captured_says_what_to_do))
