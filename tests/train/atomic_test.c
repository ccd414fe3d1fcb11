/* A step that fails changes nothing, and one that succeeds moves its state once. */
#include "support/steps.h"

enum {
    ROWS = 12,
    WIDTH = 6
};

typedef struct task {
    classifier job;
    keel_module *norm;
    keel_tensor *batch[2];
    keel_trainer *trainer;
    bool recomputes;
    int norm_calls;
    const char *mishap; /* what the loss's last kernel meets: "interrupt", "error" or NULL */
} task;

static void make_task(task *self) {
    keel_seed(context, 5);
    self->job.model = keel_sequential(context);
    self->norm = keel_append(self->job.model, keel_batch_norm(context, WIDTH, 1e-5, 0.1));
    keel_append(self->job.model, keel_linear(context, WIDTH, 2));
    self->job.optimizer = keel_adam(self->job.model, NULL);
    make_batch(self->batch, ROWS, WIDTH);
    self->batch[0] = keel_add_scalar(keel_mul_scalar(self->batch[0], 3), 100);
}

static keel_tensor *state_of(keel_module *module) {
    keel_dictionary *tensors = keel_state_dict(module);
    keel_tensor *all = keel_zeros(context, KEEL_F32, KEEL_SHAPE(0));
    for (int64_t i = 0; i < keel_dictionary_count(tensors); i++) {
        keel_tensor *next =
            keel_detach(keel_dictionary_get(tensors, keel_dictionary_entry(tensors, i)->name));
        all = keel_concat(2, (keel_tensor *[]){all, keel_cast(keel_flatten(next, 0, -1), KEEL_F32)},
                          0);
    }
    keel_dictionary_free(tensors);
    return all;
}

static void a_failed_step_leaves_weights_and_statistics_as_they_were(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        task own = {0};
        make_task(&own);
        keel_step *step = new_step(run_classifier, &own.job, 2, 1, eager);
        keel_tensor *loss;
        keel_step_run(step, own.batch, &loss);
        keel_tensor *before = state_of(own.job.model);
        assert_fails(
            keel_step_run(
                step, (keel_tensor *[]){own.batch[0], keel_add(own.batch[1], INTEGERS(2))}, &loss),
            KEEL_ERROR_INDEX, "is out of range");
        assert_fails(
            keel_step_run(step, (keel_tensor *[]){keel_full_like(own.batch[0], NAN), own.batch[1]},
                          &loss),
            KEEL_ERROR_DIVERGED, "step 2");
        assert_null(loss);
        keel_interrupt(context);
        assert_fails(keel_step_run(step, own.batch, &loss), KEEL_ERROR_INTERRUPTED, "interrupted");
        assert_same(state_of(own.job.model), before, 0);
        assert_true(keel_step_run(step, own.batch, &loss));
    }
}

static const char *meet_mishap(void *output, int64_t count, const void *const *inputs,
                               const int64_t *counts, void *user) {
    const task *self = user;
    *(float *)output = 0;
    if (!self->mishap || *(const float *)inputs[0] < 1000)
        return NULL;
    if (strcmp(self->mishap, "interrupt") != 0)
        return self->mishap;
    keel_interrupt(context);
    return NULL;
}

static keel_tensor *task_loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                              void *user) {
    task *self = user;
    keel_tensor *logits = NULL;
    for (int call = 0; call < self->norm_calls; call++) {
        keel_tensor *x = keel_mul_scalar(batch[0], call + 1),
                    *y = self->recomputes ? keel_recompute(model, NULL, 1, &x)
                                          : keel_forward(model, x);
        logits = logits ? keel_add(logits, y) : y;
    }
    return keel_cross_entropy(logits, batch[1]);
}

/* It meets its mishap on a row that holds 1000 or more. */
static keel_tensor *risky_loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                               void *user) {
    keel_tensor *largest = keel_max(batch[0], KEEL_ALL_AXES, false);
    return keel_add(
        keel_run_kernel("mishap", meet_mishap, user, 1, &largest, KEEL_F32, KEEL_SCALAR_SHAPE),
        task_loss(trainer, model, batch, user));
}

static bool train_to(const task *self, int64_t steps) {
    keel_loader_options rows;
    keel_loader_options_init(&rows, sizeof rows);
    rows.batch_size = ROWS;
    rows.shuffle = false;
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = steps;
    return keel_train(self->trainer, keel_loader_new(2, self->batch, &rows), &options);
}

static keel_tensor *state_after_training(task self, int64_t parts, bool eager) {
    make_task(&self);
    self.trainer = keel_trainer_new(self.job.model, self.job.optimizer, task_loss, &self);
    keel_trainer_set_accumulation(self.trainer, parts);
    keel_trainer_set_eager(self.trainer, eager);
    keel_trainer_set_recheck(self.trainer, parts % 2);
    assert_true(train_to(&self, 3));
    return state_of(self.norm);
}

/* The buffers come after the norm's weight and bias. */
static keel_tensor *statistics_after_training(task self, int64_t parts, bool eager) {
    return keel_slice(state_after_training(self, parts, eager), 0, 2 * (int64_t)WIDTH, INT64_MAX,
                      1);
}

static void recomputing_changes_no_weight_even_in_parts_of_one_row(void **state) {
    for (int eager = 0; eager < 2; eager++)
        assert_same(state_after_training((task){.recomputes = true, .norm_calls = 1}, ROWS, eager),
                    state_after_training((task){.norm_calls = 1}, ROWS, eager), 1e-7);
}

static void statistics_follow_the_whole_batch_however_it_is_computed(void **state) {
    for (int calls = 1; calls <= 2; calls++) {
        keel_tensor *whole = statistics_after_training((task){.norm_calls = calls}, 1, true);
        assert_values(keel_select(whole, 0, -1), 3 * calls);
        for (int64_t parts = 1; parts <= ROWS; parts++)
            for (int way = 0; way < 4; way++)
                assert_same(statistics_after_training(
                                (task){.recomputes = way & 1, .norm_calls = calls}, parts, way & 2),
                            whole, 2e-5);
    }
}

/* The mishap comes in the last part of the second optimizer's turn. */
static keel_tensor *state_after_mishap(const char *mishap, int64_t parts, bool eager) {
    int64_t steps_before = (parts > 1) == eager;
    task own = {.norm_calls = 1};
    make_task(&own);
    keel_assign(keel_select(own.batch[0], 0, ROWS - 1), keel_scalar(context, 1000));
    own.trainer = keel_trainer_new(own.job.model, own.job.optimizer, task_loss, &own);
    keel_trainer_add_optimizer(own.trainer, "second", keel_adam(own.job.model, NULL), risky_loss,
                               &own);
    keel_trainer_set_accumulation(own.trainer, parts);
    keel_trainer_set_eager(own.trainer, eager);
    assert_true(steps_before == 0 || train_to(&own, steps_before));
    keel_tensor *before = state_of(own.job.model);
    own.mishap = mishap;
    if (mishap)
        assert_fails(train_to(&own, 2), *mishap == 'i' ? KEEL_ERROR_INTERRUPTED : KEEL_ERROR_USER,
                     mishap);
    assert_same(state_of(own.job.model), before, 0);
    own.mishap = NULL;
    assert_true(train_to(&own, 3));
    return state_of(own.job.model);
}

static void a_failed_batch_takes_back_its_earlier_parts_and_optimizers(void **state) {
    for (int64_t parts = 1; parts <= 3; parts += 2) {
        for (int eager = 0; eager < 2; eager++) {
            keel_tensor *untroubled = state_after_mishap(NULL, parts, eager);
            assert_same(state_after_mishap("error", parts, eager), untroubled, 0);
            assert_same(state_after_mishap("interrupt", parts, eager), untroubled, 0);
        }
    }
}

static keel_tensor *loss_with_wrong_carry(keel_trainer *trainer, keel_module *model,
                                          keel_tensor *const *batch, void *user) {
    keel_report_carry(trainer, 0, batch[0]);
    return task_loss(trainer, model, batch, user);
}

static void a_carry_of_the_wrong_shape_fails_before_the_update(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        task own = {.norm_calls = 1};
        make_task(&own);
        own.trainer =
            keel_trainer_new(own.job.model, own.job.optimizer, loss_with_wrong_carry, &own);
        keel_trainer_carry(own.trainer, "state",
                           keel_zeros(context, KEEL_F32, KEEL_SHAPE(ROWS, 1)));
        keel_trainer_set_eager(own.trainer, eager);
        keel_tensor *before = state_of(own.job.model);
        assert_fails(train_to(&own, 1), KEEL_ERROR_SHAPE, "report_carry");
        assert_same(state_of(own.job.model), before, 0);
    }
}

RUN_TESTS(TEST(recomputing_changes_no_weight_even_in_parts_of_one_row),
          TEST(a_carry_of_the_wrong_shape_fails_before_the_update),
          TEST(a_failed_step_leaves_weights_and_statistics_as_they_were),
          TEST(statistics_follow_the_whole_batch_however_it_is_computed),
          TEST(a_failed_batch_takes_back_its_earlier_parts_and_optimizers))
