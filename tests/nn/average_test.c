/* An optimizer's running average of its weights. */
#include "support/files.h"
#include "support/steps.h"

#include <keel/models.h>

typedef struct averaged {
    classifier job;
    keel_module *average;
} averaged;

static keel_module *new_model(void) {
    return keel_mlp(context, KEEL_SHAPE(3, 5, 2));
}

static averaged begin(double span) {
    keel_seed(context, 1);
    averaged made = {.job.model = new_model()};
    made.average = new_model();
    made.job.optimizer = keel_adamw(made.job.model, NULL);
    keel_optimizer_set_learning_rate(made.job.optimizer, 0, 0.1);
    keel_optimizer_keep_average(made.job.optimizer, made.average, span);
    return made;
}

static keel_tensor *loss_at(const averaged *own, int step) {
    keel_tensor *batch[2];
    keel_seed(context, (uint64_t)step);
    make_batch(batch, 8, 3);
    return classifier_loss(NULL, own->job.model, batch, NULL);
}

static keel_tensor *moved(keel_tensor *average, keel_module *model, double span, int earlier) {
    return keel_add(average,
                    keel_div_scalar(keel_sub(keel_cast(all_weights(model), KEEL_F64), average),
                                    1 + span * earlier));
}

static void eager_and_captured_steps_follow_the_formula(void **state) {
    static const double spans[] = {0, 0.1, 1};
    for (int i = 0; i < 2 * COUNT(spans); i++) {
        averaged own = begin(spans[i / 2]);
        keel_step *step = new_step(run_classifier, &own.job, 2, 1, i % 2);
        keel_tensor *expected = keel_scalar(context, 0), *all[8], *batch[2], *loss;
        for (int taken = 0; taken < COUNT(all); taken++) {
            make_batch(batch, 8, 3);
            keel_step_run(step, batch, &loss);
            all[taken] = all_weights(own.job.model);
            expected = moved(expected, own.job.model, spans[i / 2], taken);
            assert_same(all_weights(own.average), expected, spans[i / 2] == 0 ? 1e-15 : 1e-6);
        }
        if (spans[i / 2] == 1)
            assert_same(all_weights(own.average),
                        keel_mean(keel_stack(COUNT(all), all, 0), KEEL_AXES(0), false), 1e-6);
    }
}

static void a_step_that_was_captured_before_keeps_the_average_too(void **state) {
    averaged own = {.job.model = new_model(), .average = new_model()};
    own.job.optimizer = keel_sgd(own.job.model, NULL);
    keel_step *step = new_step(run_classifier, &own.job, 2, 1, false);
    keel_tensor *batch[2], *loss;
    make_batch(batch, 8, 3);
    for (int taken = 0; taken < 6; taken++) {
        if (taken == 4)
            keel_optimizer_keep_average(own.job.optimizer, own.average, 0);
        keel_step_run(step, batch, &loss);
    }
    assert_same(all_weights(own.average), all_weights(own.job.model), 0);
}

static void accumulated_parts_move_it_once(void **state) {
    averaged own = begin(0.5);
    keel_tensor *expected = keel_cast(all_weights(own.average), KEEL_F64);
    for (int step = 0; step < 4; step++) {
        for (int part = 0; part < 3; part++)
            keel_optimizer_backward(own.job.optimizer, loss_at(&own, 3 * step + part));
        assert_same(all_weights(own.average), expected, 1e-6);
        keel_optimizer_step(own.job.optimizer);
        keel_optimizer_zero_grad(own.job.optimizer);
        expected = moved(expected, own.job.model, 0.5, step);
    }
    assert_same(all_weights(own.average), expected, 1e-6);
}

/* As in PyTorch, where the average is updated whatever the scaler did. */
static void a_skipped_step_counts_the_old_weights_and_a_failed_one_nothing(void **state) {
    averaged own = begin(1);
    for (int step = 0; step < 2; step++)
        keel_minimize(own.job.optimizer, loss_at(&own, step));
    keel_tensor *average = all_weights(own.average), *weights = all_weights(own.job.model);
    assert_fails(keel_minimize(own.job.optimizer, keel_mul_scalar(loss_at(&own, 2), NAN)),
                 KEEL_ERROR_DIVERGED, "");
    assert_same(all_weights(own.average), average, 0);
    keel_optimizer_set_loss_scale(own.job.optimizer, 0x1p40, 100);
    keel_minimize(own.job.optimizer, keel_mul_scalar(loss_at(&own, 2), 1e36));
    assert_int_equal(keel_optimizer_skipped_steps(own.job.optimizer), 1);
    assert_same(all_weights(own.job.model), weights, 0);
    assert_same(all_weights(own.average), moved(average, own.job.model, 1, 2), 1e-6);
}

static void the_average_of_a_frozen_parameter_stays(void **state) {
    averaged own = begin(0);
    keel_tensor *before = keel_clone(keel_parameter_at(own.average, 0));
    keel_freeze(own.job.model, keel_parameter_name(own.job.model, 0), true);
    keel_minimize(own.job.optimizer, loss_at(&own, 0));
    assert_same(keel_parameter_at(own.average, 0), before, 0);
    assert_same(keel_parameter_at(own.average, 1), keel_parameter_at(own.job.model, 1), 0);
}

static keel_checkpoint *checkpoint_of(const averaged *own) {
    keel_checkpoint *checkpoint = keel_checkpoint_new(context);
    keel_checkpoint_add_module(checkpoint, "model", own->job.model);
    keel_checkpoint_add_module(checkpoint, "average", own->average);
    keel_checkpoint_add_optimizer(checkpoint, "optimizer", own->job.optimizer);
    return checkpoint;
}

static void it_goes_on_from_a_checkpoint_with_the_same_bits(void **state) {
    averaged whole = begin(0.3), resumed = begin(0.3);
    for (int step = 0; step < 6; step++) {
        if (step == 3) {
            assert_true(keel_checkpoint_save(checkpoint_of(&whole), scratch_path("saved")));
            assert_true(keel_checkpoint_load(checkpoint_of(&resumed), scratch_path("saved"), NULL));
        }
        keel_minimize(whole.job.optimizer, loss_at(&whole, step));
        if (step >= 3)
            keel_minimize(resumed.job.optimizer, loss_at(&resumed, step));
    }
    assert_same(all_weights(resumed.average), all_weights(whole.average), 0);
}

static void the_optimizer_keeps_the_averages_alive(void **state) {
    averaged own = begin(1);
    keel_module_free(own.average);
    assert_true(keel_ok(context));
    keel_minimize(own.job.optimizer, loss_at(&own, 0));
}

static void keep_while_tracing(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    const averaged *own = user;
    keel_optimizer_keep_average(own->job.optimizer, own->average, 1);
}

static void a_wrong_module_or_span_is_refused(void **state) {
    averaged own = begin(0);
    keel_optimizer *optimizer = own.job.optimizer;
    keel_module *others[] = {own.job.model, keel_linear(context, 3, 5),
                             keel_mlp(context, KEEL_SHAPE(3, 4, 2))};
    for (int i = 0; i < COUNT(others); i++)
        assert_fails(keel_optimizer_keep_average(optimizer, others[i], 1), KEEL_ERROR_ARGUMENT,
                     "keep_average: needs another module");
    static const double spans[] = {-0.1, 1.1, NAN};
    for (int i = 0; i < COUNT(spans); i++)
        assert_fails(keel_optimizer_keep_average(optimizer, own.average, spans[i]),
                     KEEL_ERROR_ARGUMENT, "span");
    assert_fails(keel_optimizer_keep_average(optimizer, NULL, 1), KEEL_ERROR_ARGUMENT, "NULL");
    assert_fails(keel_step_run(new_step(keep_while_tracing, &own, 0, 0, false), NULL, NULL),
                 KEEL_ERROR_CAPTURE, "before the step");
    keel_optimizer_keep_average(NULL, own.average, 1);
    keel_clear_error(context);
    for (int step = 0; step < 2; step++)
        keel_minimize(optimizer, loss_at(&own, step));
    assert_same(all_weights(own.average), all_weights(own.job.model), 0);
}

static void an_average_that_could_not_move_is_refused(void **state) {
    averaged own = begin(1);
    keel_module *half = new_model();
    keel_module_cast(half, KEEL_BF16);
    assert_fails(keel_optimizer_keep_average(own.job.optimizer, half, 1), KEEL_ERROR_DTYPE,
                 "must be f32 or f64, not bf16");
    keel_set_skip_init(context, true);
    keel_module *blank = new_model();
    keel_set_skip_init(context, false);
    assert_fails(keel_optimizer_keep_average(own.job.optimizer, blank, 1), KEEL_ERROR_STATE,
                 "keep_average: 0.weight [5, 3] has no values");
}

RUN_TESTS(TEST(eager_and_captured_steps_follow_the_formula),
          TEST(a_step_that_was_captured_before_keeps_the_average_too),
          TEST(accumulated_parts_move_it_once),
          TEST(a_skipped_step_counts_the_old_weights_and_a_failed_one_nothing),
          TEST(the_average_of_a_frozen_parameter_stays),
          TEST(it_goes_on_from_a_checkpoint_with_the_same_bits),
          TEST(the_optimizer_keeps_the_averages_alive), TEST(a_wrong_module_or_span_is_refused),
          TEST(an_average_that_could_not_move_is_refused))
