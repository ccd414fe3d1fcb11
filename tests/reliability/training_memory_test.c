/* Training while memory runs out. */
#include "support/shortage.h"
#include "support/steps.h"

static bool eager;
static keel_dtype precision;
static classifier job;
static keel_step *step;
static keel_tensor *batch[2];

static uint64_t weights(void) {
    return digest_weights(0, job.model);
}

static void prepare_step(void) {
    keel_set_precision(context, precision);
    job.model = keel_sequential(context);
    keel_append(job.model, keel_linear(context, 2, 2));
    keel_append(job.model, keel_dropout(context, 0.25));
    job.optimizer = keel_adamw(job.model, NULL);
    if (precision == KEEL_F16)
        keel_optimizer_set_loss_scale(job.optimizer, 8, 1);
    else
        keel_optimizer_set_clip_norm(job.optimizer, 0.01);
    step = new_step(run_classifier, &job, 2, 1, eager);
    make_batch(batch, 8, 2);
}

static void take_step(void) {
    keel_tensor *loss;
    keel_step_run(step, batch, &loss);
}

/* The step after it shows what the moments, the loss scale and the random numbers were left as. */
static uint64_t weights_a_step_later(void) {
    take_step();
    return weights();
}

static void check_step(const char *name, bool is_eager, keel_dtype dtype) {
    eager = is_eager;
    precision = dtype;
    refuse_each_request((shortage){name, prepare_step, take_step, weights, weights_a_step_later});
}

static void an_eager_step_that_fails_can_be_taken_again(void **state) {
    check_step("eager", true, KEEL_F32);
    check_step("eager in f16", true, KEEL_F16);
}

static void a_captured_step_that_fails_can_be_taken_again(void **state) {
    check_step("captured", false, KEEL_F32);
    check_step("captured in f16", false, KEEL_F16);
}

static keel_module *average;

static void prepare_average(void) {
    prepare_step();
    average = keel_linear(context, 2, 2);
    keel_optimizer_keep_average(job.optimizer, average, 0.5);
    take_step();
}

static uint64_t averages(void) {
    return digest_weights(weights(), average);
}

static void a_step_that_fails_leaves_the_average_alone(void **state) {
    precision = KEEL_F32;
    eager = true;
    refuse_each_request((shortage){"average", prepare_average, take_step, averages, averages});
}

static keel_trainer *trainer;
static keel_loader *loader;
static int64_t parts;

static keel_tensor *regress(keel_trainer *self, keel_module *model, keel_tensor *const *inputs,
                            void *user) {
    keel_tensor *y = keel_add(keel_apply_dropout(keel_forward(model, inputs[0]), 0.25), inputs[1]);
    keel_report_carry(self, 0, y);
    return keel_sum(y, KEEL_ALL_AXES, false);
}

static void prepare_trainer(void) {
    job.model = keel_linear(context, 2, 4);
    trainer = keel_trainer_new(job.model, keel_sgd(job.model, NULL), regress, NULL);
    keel_trainer_set_eager(trainer, eager);
    keel_trainer_set_accumulation(trainer, parts);
    keel_trainer_carry(trainer, "sum", keel_zeros(context, KEEL_F32, KEEL_SHAPE(2, 4)));
    make_batch(batch, 3, 2);
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = 2;
    loader = keel_loader_new(1, batch, &options);
}

static void train(void) {
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.valid = parts == 1 ? loader : NULL;
    keel_train(trainer, loader, &options);
}

static uint64_t weights_and_figures(void) {
    const keel_progress *progress = keel_trainer_progress(trainer);
    double figures[] = {(double)progress->samples, progress->train_loss,
                        keel_metric(trainer, "valid_loss")};
    return digest_bytes(weights(), figures, sizeof figures);
}

static void check_trainer(const char *name, bool is_eager, int64_t part_count) {
    eager = is_eager;
    parts = part_count;
    refuse_each_request((shortage){name, prepare_trainer, train, NULL, weights_and_figures});
}

static void a_trainer_that_fails_goes_on_and_takes_each_batch_once(void **state) {
    check_trainer("eager", true, 1);
    check_trainer("eager in parts", true, 2);
    check_trainer("captured", false, 1);
}

RUN_TESTS(cmocka_unit_test(an_eager_step_that_fails_can_be_taken_again),
          cmocka_unit_test(a_captured_step_that_fails_can_be_taken_again),
          cmocka_unit_test(a_step_that_fails_leaves_the_average_alone),
          cmocka_unit_test(a_trainer_that_fails_goes_on_and_takes_each_batch_once))
