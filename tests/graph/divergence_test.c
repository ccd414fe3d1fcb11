/* Faults planted deep in a model, before and behind a causal mask of -inf, are named. */
#include "support/steps.h"

enum {
    WIDTH = 8,
    BLOCKS = 4,
    FAULTY_BLOCK = 2
};

typedef enum fault {
    NO_FAULT,
    LOG_OF_ZERO,
    OVERFLOW_INTO_MASK,
    OVERFLOW_AFTER_MASK,
    NAN_IN_DATA,
    ROOT_OF_ZERO,
    MASK_TIMES_ZERO,
    NAN_THAT_IS_DROPPED
} fault;

typedef struct block {
    fault planted;
    int mask_kind;
    keel_tensor *side; /* data that enters here */
} block;

/* The three ways that people write a mask. */
static keel_tensor *apply_mask(keel_module *self, keel_tensor *scores) {
    keel_tensor *position = keel_arange(context, 0, WIDTH, 1, KEEL_I64),
                *future = keel_lt(keel_unsqueeze(position, 1), position);
    switch (((block *)keel_module_state(self))->mask_kind) {
    case 0:
        return keel_masked_fill(scores, future, -INFINITY);
    case 1:
        return keel_add(scores, keel_find_tensor(self, "mask"));
    default:
        return keel_add(scores, keel_log(keel_logical_not(future)));
    }
}

static keel_tensor *run_block(keel_module *self, keel_tensor *x) {
    const block *own = keel_module_state(self);
    keel_tensor *h = keel_forward(keel_find_module(self, "project"), x);
    keel_tensor *query =
        own->planted == OVERFLOW_INTO_MASK ? keel_mul_scalar(keel_cast(h, KEEL_F32), 1e6) : h;
    keel_tensor *scores = keel_matmul(query, keel_transpose(h, 0, 1));
    if (own->planted == NAN_IN_DATA)
        scores = keel_sub(scores, own->side);
    keel_tensor *masked = apply_mask(self, scores), *attention = keel_softmax(masked, 1),
                *y = keel_matmul(attention, h);
    if (own->planted == LOG_OF_ZERO)
        y = keel_add(y, keel_mul(attention, keel_log(attention)));
    if (own->planted == OVERFLOW_AFTER_MASK)
        y = keel_sin(keel_mul_scalar(y, 1e6));
    if (own->planted == ROOT_OF_ZERO)
        y = keel_add(y, keel_sqrt(attention));
    if (own->planted == MASK_TIMES_ZERO)
        y = keel_add(y, keel_mul(attention, masked));
    if (own->planted == NAN_THAT_IS_DROPPED)
        y = keel_where(keel_isnan(keel_log(keel_detach(y))), y, h);
    return keel_add(x, keel_tanh(y));
}

static classifier make_model(fault planted, int mask_kind) {
    keel_seed(context, 1);
    classifier job = {keel_sequential(context)};
    keel_module *blocks = keel_add_module(job.model, "blocks", keel_sequential(context));
    keel_tensor *position = keel_arange(context, 0, WIDTH, 1, KEEL_I64),
                *zeros = keel_zeros(context, KEEL_F32, KEEL_SHAPE(WIDTH, WIDTH));
    for (int i = 0; i < BLOCKS; i++) {
        keel_module *made = keel_append(blocks, keel_module_new(context, run_block, sizeof(block)));
        keel_tensor *side = keel_clone(zeros);
        keel_assign(keel_select(keel_select(side, 0, 3), 0, 1), keel_scalar(context, NAN));
        *(block *)keel_module_state(made) = (block){i == FAULTY_BLOCK ? planted
                                                    : i == 0          ? NAN_THAT_IS_DROPPED
                                                                      : NO_FAULT,
                                                    mask_kind, side};
        keel_add_module(made, "project", keel_linear(context, WIDTH, WIDTH));
        keel_add_buffer(
            made, "mask",
            keel_masked_fill(zeros, keel_lt(keel_unsqueeze(position, 1), position), -INFINITY));
    }
    job.optimizer = keel_adamw(job.model, NULL);
    return job;
}

typedef struct expectation {
    const char *op, *module;
    bool backward;
    keel_cause cause;
} expectation;

static void check_report(const expectation *expected, int64_t step) {
    const keel_divergence *report = keel_divergence_report(context);
    if (!report || strcmp(report->op, expected->op) != 0 ||
        strcmp(report->module, expected->module) != 0 || !report->backward != !expected->backward ||
        report->cause != expected->cause || report->step != step)
        fail_msg("expected %s in %s, cause %d, at step %d, but: %s", expected->op, expected->module,
                 expected->cause, (int)step, keel_error_message(context));
    keel_clear_error(context);
    assert_null(keel_divergence_report(context));
}

static void check_fault(fault planted, keel_dtype precision, int mask_kinds, expectation expected) {
    keel_set_precision(context, precision);
    for (int way = 0; way < 2 * mask_kinds; way++) {
        classifier job = make_model(planted, way / 2);
        keel_step *step = new_step(run_classifier, &job, 2, 1, way % 2);
        keel_tensor *batch[2], *loss, *weights = all_weights(job.model);
        make_batch(batch, WIDTH, WIDTH);
        int64_t steps = 1;
        while (keel_step_run(step, batch, &loss) && steps < 30)
            steps++;
        /* In f16, a bad gradient first takes the scale from 65536 down to 1. */
        check_report(&expected, expected.backward && precision == KEEL_F16 ? 17 : 1);
        assert_same(all_weights(job.model), weights, 0);
        assert_null(keel_grad(keel_parameter_at(job.model, 0)));
    }
}

static void a_log_of_zero_is_named(void **state) {
    for (keel_dtype precision = KEEL_F32; precision <= KEEL_F16; precision++)
        check_fault(LOG_OF_ZERO, precision, 3,
                    (expectation){"log", "blocks.2", false, KEEL_CAUSE_LOG_OF_ZERO});
}

static void an_f16_overflow_is_named(void **state) {
    check_fault(OVERFLOW_INTO_MASK, KEEL_F16, 3,
                (expectation){"matmul", "blocks.2", false, KEEL_CAUSE_F16_OVERFLOW});
    check_fault(OVERFLOW_AFTER_MASK, KEEL_F16, 3,
                (expectation){"mul", "blocks.2", false, KEEL_CAUSE_F16_OVERFLOW});
}

static void nan_in_the_data_is_named_where_it_enters(void **state) {
    check_fault(NAN_IN_DATA, KEEL_F32, 3,
                (expectation){"sub", "blocks.2", false, KEEL_CAUSE_BAD_DATA});
    for (int eager = 0; eager < 2; eager++) {
        classifier job = make_model(NO_FAULT, 0);
        keel_step *step = new_step(run_classifier, &job, 2, 1, eager);
        keel_tensor *batch[2], *loss;
        make_batch(batch, WIDTH, WIDTH);
        for (int i = 0; i < 4; i++)
            assert_true(keel_step_run(step, batch, &loss));
        keel_assign(batch[0], FLOATS(-3, 0, 0, NAN, 0, 0, 0, 2));
        assert_false(keel_step_run(step, batch, &loss));
        const keel_tensor_summary *data = keel_divergence_input(context, 0),
                                  *weight = keel_divergence_input(context, 1);
        assert_true(data->min == -3 && data->max == 2 && data->nans == WIDTH && data->rank == 2 &&
                    data->shape[1] == WIDTH);
        assert_string_equal(weight->name, "blocks.0.project.weight");
        assert_true(weight->nans == 0 &&
                    keel_divergence_output(context)->nans == (int64_t)WIDTH * WIDTH &&
                    !keel_divergence_input(context, 2));
        assert_non_null(
            strstr(keel_error_message(context), "input:  f32 [8, 8], from -3 to 2, 8 NaN"));
        check_report(&(expectation){"linear", "blocks.0.project", false, KEEL_CAUSE_BAD_DATA}, 5);
    }
}

static void a_fault_in_the_backward_pass_alone_is_named(void **state) {
    for (keel_dtype precision = KEEL_F32; precision <= KEEL_F16; precision++)
        check_fault(ROOT_OF_ZERO, precision, 3,
                    (expectation){"sqrt", "blocks.2", true, KEEL_CAUSE_DIVISION_BY_ZERO});
}

static void a_mask_is_blamed_only_where_it_turns_into_nan(void **state) {
    check_fault(MASK_TIMES_ZERO, KEEL_F32, 2,
                (expectation){"mul", "blocks.2", false, KEEL_CAUSE_MASK});
}

static void weights_that_grew_are_the_cause(void **state) {
    classifier job = {keel_sequential(context)};
    for (int layer = 0; layer < 3; layer++)
        keel_append(job.model, keel_linear(context, 4, 4));
    job.optimizer = keel_sgd(job.model, NULL);
    keel_optimizer_set_learning_rate(job.optimizer, 0, 30);
    keel_step *step = new_step(run_classifier, &job, 2, 1, false);
    keel_tensor *batch[2], *loss;
    for (int i = 0; i < 200 && keel_ok(context); i++) {
        make_batch(batch, 8, 4);
        keel_step_run(step, batch, &loss);
    }
    const keel_divergence *report = keel_divergence_report(context);
    assert_true(report && report->cause == KEEL_CAUSE_GROWING_WEIGHTS && report->step > 2);
    check_error(HERE, context, KEEL_ERROR_DIVERGED, "\" went from 0.");
}

static void a_bad_gradient_from_a_plain_backward_pass_stops_the_step(void **state) {
    keel_module *model = keel_linear(context, 1, 1);
    keel_optimizer *optimizer = keel_sgd(model, NULL);
    keel_backward(keel_forward(model, FLOATS(INFINITY)));
    assert_fails(keel_optimizer_step(optimizer), KEEL_ERROR_DIVERGED, "for \"weight\"");
    assert_true(keel_set_divergence_check(context, false));
    keel_optimizer_step(optimizer);
    assert_values(keel_find_tensor(model, "weight"), -INFINITY);
}

static void run_weighted(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    const classifier *job = user;
    keel_minimize(job->optimizer, keel_sum(keel_mul(keel_forward(job->model, inputs[0]), inputs[1]),
                                           KEEL_ALL_AXES, false));
}

/* The weights are 0, so only their gradient, which the product checks itself, can overflow. */
static void one_overflow_anywhere_in_a_product_is_caught_and_huge_sums_are_not(void **state) {
    for (int64_t outputs = 3; outputs < 200; outputs *= 7) {
        classifier job = {keel_linear_without_bias(context, 150, outputs)};
        keel_assign(keel_find_tensor(job.model, "weight"), keel_scalar(context, 0));
        job.optimizer = keel_sgd(job.model, NULL);
        keel_optimizer_set_learning_rate(job.optimizer, 0, 0);
        keel_step *step = new_step(run_weighted, &job, 2, 0, false);
        uint64_t seed = 1;
        for (int trial = 0; trial < 20; trial++) {
            keel_tensor *inputs[] = {keel_full(context, 1e19, KEEL_F32, KEEL_SHAPE(1, 150)),
                                     keel_full(context, 2e19, KEEL_F32, KEEL_SHAPE(outputs))};
            keel_assign(keel_select(inputs[0], 1, draw(&seed, 150)), keel_scalar(context, 1.5e19));
            assert_true(keel_step_run(step, inputs, NULL));
            keel_assign(keel_select(inputs[1], 0, draw(&seed, outputs)),
                        keel_scalar(context, 3e19));
            assert_false(keel_step_run(step, inputs, NULL));
            assert_int_equal(keel_divergence_output(context)->positive_infinities, 1);
            check_report(&(expectation){"linear", "", true, KEEL_CAUSE_OVERFLOW}, trial + 2);
        }
    }
}

static const char *flaky_kernel(void *output, int64_t count, const void *const *inputs,
                                const int64_t *counts, void *calls) {
    *(float *)output = ++*(int *)calls % 2 ? NAN : 1;
    return NULL;
}

static int flaky_calls;

static void run_flaky(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    const classifier *job = user;
    keel_tensor *x =
        keel_run_kernel("flaky", flaky_kernel, &flaky_calls, 1, inputs, KEEL_F32, KEEL_SHAPE(1));
    keel_minimize(job->optimizer, keel_forward(job->model, keel_tanh(keel_exp(x))));
}

static void a_clean_second_run_falls_back_to_the_fused_kernels(void **state) {
    classifier job = {keel_linear(context, 1, 1)};
    job.optimizer = keel_sgd(job.model, NULL);
    keel_tensor *x = FLOATS(1), *weights = all_weights(job.model);
    keel_step_run(new_step(run_flaky, &job, 1, 0, false), &x, NULL);
    assert_int_equal(flaky_calls, 3);
    check_report(&(expectation){"flaky", "", false, KEEL_CAUSE_UNKNOWN}, 1);
    assert_same(all_weights(job.model), weights, 0);
}

static void a_diagnosis_survives_every_failed_allocation(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        classifier job = make_model(ROOT_OF_ZERO, 0);
        keel_step *step = new_step(run_classifier, &job, 2, 1, eager);
        keel_tensor *batch[2], *loss, *weights = all_weights(job.model);
        make_batch(batch, WIDTH, WIDTH);
        for (int allowed = 0; !keel_divergence_report(context); allowed++) {
            keel_clear_error(context);
            keel_trim_memory(context);
            context_allocator.fail_from = context_allocator.requests + 1 + allowed;
            assert_false(keel_step_run(step, batch, &loss));
            context_allocator.fail_from = 0;
            assert_true(keel_divergence_report(context) ||
                        strstr(keel_error_message(context), "memory"));
        }
        check_report(&(expectation){"sqrt", "blocks.2", true, KEEL_CAUSE_DIVISION_BY_ZERO}, 1);
        assert_same(all_weights(job.model), weights, 0);
    }
}

RUN_TESTS(TEST(a_log_of_zero_is_named), TEST(an_f16_overflow_is_named),
          TEST(nan_in_the_data_is_named_where_it_enters),
          TEST(a_fault_in_the_backward_pass_alone_is_named),
          TEST(a_mask_is_blamed_only_where_it_turns_into_nan),
          TEST(weights_that_grew_are_the_cause),
          TEST(a_bad_gradient_from_a_plain_backward_pass_stops_the_step),
          TEST(one_overflow_anywhere_in_a_product_is_caught_and_huge_sums_are_not),
          TEST(a_clean_second_run_falls_back_to_the_fused_kernels),
          TEST(a_diagnosis_survives_every_failed_allocation))
