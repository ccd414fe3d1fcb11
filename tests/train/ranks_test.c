/* Several ranks against one process, and against each kind of failure. */
#include "support/crowd.h"

typedef enum fault {
    NO_FAULT,
    BAD_TARGET,
    NAN_INPUT,
    NAN_GRADIENT,
    INTERRUPT,
    OVERFLOW
} fault;

typedef struct lesson {
    bool eager, tied, recomputes;
    int64_t parts;
    keel_dtype precision, travels;
    fault fault; /* on the last rank, in the third step */
    int64_t fail_from;
} lesson;

typedef struct pupil {
    member *self;
    keel_module *model;
    keel_optimizer *optimizer;
    keel_tensor *spoiler, *target_shift;
} pupil;

static keel_tensor *run_block(keel_module *module, int count, keel_tensor *const *inputs) {
    return keel_forward(module, inputs[0]);
}

static keel_tensor *logits_of(const pupil *own, keel_tensor *x) {
    const lesson *plan = own->self->argument;
    keel_module *middle = keel_find_module(own->model, "middle");
    x = keel_forward(keel_find_module(own->model, "first"), x);
    x = keel_tanh(plan->recomputes ? keel_recompute(middle, run_block, 1, &x)
                                   : keel_forward(middle, x));
    x = plan->tied ? keel_forward(middle, x) : x;
    if (plan->fault == NAN_GRADIENT) /* The root of 0 has no finite slope. */
        x = keel_add(x, keel_sqrt(keel_mul(keel_square(x), own->spoiler)));
    else
        x = keel_mul(x, own->spoiler);
    return keel_forward(keel_find_module(own->model, "last"), x);
}

/* Rows have different numbers of targets that count. */
static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    const pupil *own = user;
    keel_tensor *count =
        keel_sum(keel_ge(batch[1], keel_zeros_like(batch[1])), KEEL_ALL_AXES, false);
    keel_report_count(trainer, count);
    keel_report_metric(trainer, "input",
                       keel_div(keel_sum(keel_mul(keel_select(batch[0], 2, 0),
                                                  keel_ge(batch[1], keel_zeros_like(batch[1]))),
                                         KEEL_ALL_AXES, false),
                                count));
    return keel_cross_entropy(logits_of(own, batch[0]), keel_add(batch[1], own->target_shift));
}

static void note_weights(const pupil *own) {
    for (int64_t i = 0; i < keel_parameter_count(own->model); i++)
        note_values(own->self, keel_parameter_at(own->model, i));
}

static bool spoil(keel_trainer *trainer, keel_train_event event, const keel_progress *progress,
                  void *user) {
    static const double spoilers[] = {1, 1, NAN, 0, 1, 1e4};
    const pupil *own = user;
    keel_context *mine = own->self->context;
    fault kind = ((const lesson *)own->self->argument)->fault;
    bool strikes = progress->step == 2 && own->self->rank == keel_rank_count(mine) - 1;
    keel_assign(own->spoiler, keel_scalar(mine, strikes ? spoilers[kind] : 1));
    keel_assign(own->target_shift, keel_integer(mine, strikes && kind == BAD_TARGET ? 9 : 0));
    if (strikes && kind == INTERRUPT)
        keel_interrupt(mine);
    if (kind != NO_FAULT && progress->step == 2)
        note_weights(own);
    return kind != OVERFLOW || progress->step < 3;
}

/* 22 rows in batches of 7, so that the last has one row. */
static keel_loader *make_data(keel_context *mine) {
    keel_seed(mine, 1);
    keel_tensor *data[] = {keel_normal(mine, 0, 1, KEEL_F32, KEEL_SHAPE(22, 5, 4)),
                           keel_randint(mine, 0, 3, KEEL_SHAPE(22, 5))};
    keel_tensor *lengths = keel_randint(mine, 1, 6, KEEL_SHAPE(22, 1));
    data[1] =
        keel_masked_fill(data[1], keel_ge(keel_arange(mine, 0, 5, 1, KEEL_I64), lengths), -100);
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = 7;
    return keel_loader_new(2, data, &options);
}

/* Each rank starts from other weights. */
static pupil make_pupil(member *self) {
    const lesson *plan = self->argument;
    keel_context *mine = self->context;
    keel_seed(mine, 2 + (uint64_t)self->rank);
    keel_set_precision(mine, plan->precision);
    keel_set_gradient_exchange(mine, plan->travels, 64);
    keel_module *model = keel_module_new(mine, NULL, 0);
    keel_add_module(model, "first", keel_linear(mine, 4, 6));
    keel_add_module(model, "middle", keel_linear(mine, 6, 6));
    keel_add_module(model, "unused", keel_linear(mine, 2, 2));
    keel_add_module(model, "last", keel_linear(mine, 6, 3));
    keel_sgd_options options;
    keel_sgd_options_init(&options, sizeof options);
    options.learning_rate = options.momentum = 0.5;
    options.weight_decay = 0.1;
    keel_optimizer *optimizer = keel_sgd(model, &options);
    keel_optimizer_set_clip_norm(optimizer, 0.3);
    if (plan->precision == KEEL_F16)
        keel_optimizer_set_loss_scale(optimizer, 1024, 100);
    return (pupil){self, model, optimizer, keel_ones(mine, KEEL_F32, KEEL_SCALAR_SHAPE),
                   keel_zeros(mine, KEEL_I64, KEEL_SCALAR_SHAPE)};
}

static void train(member *self) {
    const lesson *plan = self->argument;
    keel_loader *data = make_data(self->context);
    pupil own = make_pupil(self);
    keel_trainer *trainer = keel_trainer_new(own.model, own.optimizer, loss, &own);
    keel_trainer_set_eager(trainer, plan->eager);
    keel_trainer_set_accumulation(trainer, plan->parts > 0 ? plan->parts : 1);
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = plan->fail_from > 0 ? 1 : 8;
    options.valid = keel_loader_over(data, NULL);
    options.hook = spoil;
    options.hook_user = &own;
    if (self->rank == 1 && plan->fail_from > 0)
        self->allocator.fail_from = self->allocator.requests + plan->fail_from;
    keel_train(trainer, data, &options);
    self->allocator.fail_from = 0;
    keel_status code = keel_error_code(self->context);
    snprintf(self->message, sizeof self->message, "%s", keel_error_message(self->context));
    keel_clear_error(self->context);
    note_weights(&own);
    const keel_progress *progress = keel_trainer_progress(trainer);
    double figures[] = {keel_metric(trainer, "valid_loss"), keel_metric(trainer, "valid_input"),
                        progress->train_loss, (double)progress->samples,
                        (double)progress->skipped_steps};
    if (plan->fault == NO_FAULT)
        note_values(self,
                    keel_from_data(self->context, figures, KEEL_F64, KEEL_SHAPE(COUNT(figures))));
    if (plan->fault == OVERFLOW)
        note_values(self, keel_scalar(self->context, progress->loss_scale));
    if (code != KEEL_OK)
        keel_set_error(self->context, code, self->message);
}

static void assert_same_bits(const member *members, int ranks) {
    for (int rank = 0; rank < ranks; rank++) {
        assert_true(members[rank].count > 0 && members[rank].count == members->count);
        assert_memory_equal(members[rank].values, members->values,
                            (size_t)members->count * sizeof(double));
    }
}

static void assert_like_one_process(void (*function)(member *self), lesson plan, double tolerance) {
    member alone = *run_ranks(1, false, function, &plan);
    for (int ranks = 2; ranks <= MOST_MEMBERS; ranks++) {
        const member *members = run_ranks(ranks, ranks == 3, function, &plan);
        assert_string_equal(members->message, "");
        assert_same_bits(members, ranks);
        assert_int_equal(members->count, alone.count);
        for (int i = 0; i < alone.count; i++)
            assert_close(members->values[i], alone.values[i], tolerance);
    }
}

static void uneven_ranks_train_and_score_as_one_process(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        assert_like_one_process(train, (lesson){eager}, 2e-6);
        assert_like_one_process(train, (lesson){eager, .tied = true, .recomputes = true}, 2e-6);
        assert_like_one_process(train, (lesson){eager, .parts = 2}, 2e-6);
        assert_like_one_process(train, (lesson){eager, .precision = KEEL_F16}, 2e-3);
        assert_like_one_process(train, (lesson){eager, .travels = KEEL_BF16}, 1e-2);
    }
}

static void minimize(keel_tensor *const *batch, keel_tensor **outputs, void *user) {
    const pupil *own = user;
    keel_minimize(own->optimizer,
                  keel_mean(keel_square(logits_of(own, batch[0])), KEEL_ALL_AXES, false));
}

static void loop(member *self) {
    keel_loader *data = make_data(self->context);
    pupil own = make_pupil(self);
    keel_distribute(own.optimizer, data);
    keel_step *step = keel_step_new(self->context, minimize, &own, 1, 0, NULL);
    for (keel_tensor *batch[2]; keel_loader_next(data, batch);) {
        if (((const lesson *)self->argument)->eager)
            minimize(batch, NULL, &own);
        else
            keel_step_run(step, batch, NULL);
    }
    note_weights(&own);
}

static void a_bare_loop_follows_the_whole_batch(void **state) {
    assert_like_one_process(loop, (lesson){false}, 2e-6);
    assert_like_one_process(loop, (lesson){true}, 2e-6);
}

static const char *count_sums(void *output, int64_t count, const void *const *inputs,
                              const int64_t *counts, void *user) {
    member *self = user;
    self->values[0] = (double)self->sums_started;
    memcpy(output, inputs[0], (size_t)count * sizeof(float));
    return NULL;
}

static keel_tensor *pass_forward(keel_tensor *const *inputs, void *user) {
    return keel_clone(inputs[0]);
}

static keel_tensor *pass_backward(int input, keel_tensor *const *inputs, keel_tensor *output,
                                  keel_tensor *gradient, void *user) {
    return keel_run_kernel("count_sums", count_sums, user, 1, &gradient, KEEL_F32,
                           keel_rank(gradient), keel_sizes(gradient));
}

static void watched_step(keel_tensor *const *batch, keel_tensor **outputs, void *user) {
    const pupil *own = user;
    keel_tensor *x = keel_forward(keel_find_module(own->model, "first"), batch[0]);
    x = keel_custom_op("pass", pass_forward, pass_backward, own->self, 1, &x);
    x = keel_forward(keel_find_module(own->model, "last"), x);
    keel_minimize(own->optimizer, keel_mean(x, KEEL_ALL_AXES, false));
}

static void watch(member *self) {
    pupil own = make_pupil(self);
    keel_distribute(own.optimizer, NULL);
    keel_tensor *x = keel_ones(self->context, KEEL_F32, KEEL_SHAPE(2, 4));
    keel_step_run(keel_step_new(self->context, watched_step, &own, 1, 0, NULL), &x, NULL);
}

static void buckets_leave_while_the_backward_pass_runs(void **state) {
    const member *members = run_ranks(2, false, watch, &(lesson){0});
    assert_string_equal(members->message, "");
    assert_true(members->values[0] >= 4 && members->values[0] < (double)members->sums_started - 1);
}

static void branch(member *self) {
    pupil own = make_pupil(self);
    keel_optimizer *adam = keel_adamw(own.model, NULL);
    keel_distribute(adam, NULL);
    keel_tensor *bias = keel_find_tensor(own.model, self->rank == 0 ? "first.bias" : "last.bias"),
                *last = keel_find_tensor(own.model, "last.bias"),
                *before = keel_clone(keel_detach(last));
    keel_minimize(adam, keel_sum(bias, KEEL_ALL_AXES, false));
    note_values(self, keel_sub(last, before));
    note_weights(&own);
}

static void a_parameter_that_one_rank_uses_moves_on_all(void **state) {
    const member *members = run_ranks(2, false, branch, &(lesson){0});
    assert_same_bits(members, 2);
    assert_close(members->values[0], -1e-3, 1e-5);
}

/* The values are the weights before the third step, and after it. */
static const member *assert_third_step_undone(lesson plan, bool lazily) {
    const member *members = run_ranks(3, lazily, train, &plan);
    int half = members->count / 2;
    assert_same_bits(members, 3);
    assert_memory_equal(members->values, members->values + half, (size_t)half * sizeof(double));
    return members;
}

static void an_overflow_on_one_rank_skips_the_step_on_all(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        const member *members = assert_third_step_undone(
            (lesson){eager, .precision = KEEL_F16, .fault = OVERFLOW}, false);
        assert_string_equal(members->message, "");
        assert_close(members->values[members->count - 1], 512, 0);
    }
}

static void a_fault_on_one_rank_ends_all_with_its_message(void **state) {
    static const struct {
        keel_status code;
        const char *text;
    } errors[] = {[BAD_TARGET] = {KEEL_ERROR_INDEX, "is out of range"},
                  [NAN_INPUT] = {KEEL_ERROR_DIVERGED, "diverged at step 3"},
                  [NAN_GRADIENT] = {KEEL_ERROR_DIVERGED, "sqrt"},
                  [INTERRUPT] = {KEEL_ERROR_INTERRUPTED, "interrupted"}};
    for (fault kind = BAD_TARGET; kind <= INTERRUPT; kind++) {
        for (int way = 0; way < 4; way++) {
            const member *members =
                assert_third_step_undone((lesson){way & 1, .fault = kind}, way & 2);
            assert_non_null(strstr(members[2].message, errors[kind].text));
            for (int rank = 0; rank < 2; rank++) {
                assert_int_equal(members[rank].code, errors[kind].code);
                assert_memory_equal(members[rank].message, "rank 2: ", 8);
                assert_string_equal(members[rank].message + 8, members[2].message);
            }
        }
    }
}

static void each_failed_allocation_ends_all_ranks(void **state) {
    for (int eager = 0; eager < 2; eager++) {
        lesson plan = {eager, .fail_from = 1};
        for (const member *members;
             (members = run_ranks(2, plan.fail_from % 2, train, &plan))[1].code != KEEL_OK;
             plan.fail_from++) {
            assert_int_equal(members->code, KEEL_ERROR_MEMORY);
            assert_memory_equal(members->message, "rank 1: ", 8);
        }
        assert_true(plan.fail_from > 20);
    }
}

static void collect(member *self) {
    keel_tensor *own = keel_add(keel_arange(self->context, 0, 2, 1, KEEL_I32),
                                keel_integer(self->context, 10 * (int64_t)self->rank));
    for (keel_combination how = KEEL_COMBINE_SUM; how <= KEEL_COMBINE_MIN; how++)
        note_values(self, keel_all_reduce(own, how));
    note_values(self, keel_broadcast(own, 1));
    note_values(self, keel_all_gather(own));
}

static void tensors_are_reduced_sent_and_gathered(void **state) {
    static const double expected[] = {30, 33, 20, 21, 0, 1, 10, 11, 0, 1, 10, 11, 20, 21};
    const member *members = run_ranks(3, true, collect, NULL);
    assert_same_bits(members, 3);
    assert_memory_equal(members->values, expected, sizeof expected);
    assert_values(
        keel_all_gather(keel_all_reduce(keel_broadcast(FLOATS(1, 2), 0), KEEL_COMBINE_SUM)), 1, 2);
    assert_fails(keel_broadcast(FLOATS(1), 1), KEEL_ERROR_ARGUMENT, "out of range for 1 ranks");
}

static void stray(member *self) {
    keel_all_reduce(keel_ones(self->context, KEEL_F32, KEEL_SHAPE(1 + self->rank)),
                    KEEL_COMBINE_SUM);
    self->values[0] = keel_error_code(self->context);
    keel_clear_error(self->context);
    self->values[1] = keel_barrier(self->context);
    if (self->rank == 0)
        keel_barrier(self->context);
}

static void ranks_out_of_step_get_an_error(void **state) {
    const member *members = run_ranks(2, false, stray, NULL);
    for (int rank = 0; rank < 2; rank++)
        assert_true(members[rank].values[0] == KEEL_ERROR_RANKS && members[rank].values[1] == 1);
    assert_string_equal(members->message, "barrier: another rank has ended");
}

static void draw_noise(member *self) {
    pupil own = make_pupil(self);
    keel_distribute(own.optimizer, NULL);
    keel_seed(self->context, 5);
    note_values(self, keel_uniform(self->context, 0, 1, KEEL_F32, KEEL_SHAPE(1)));
}

static void ranks_draw_their_own_random_numbers(void **state) {
    const member *members = run_ranks(2, false, draw_noise, &(lesson){0});
    keel_seed(context, 5);
    assert_values(keel_uniform(context, 0, 1, KEEL_F32, KEEL_SHAPE(1)), members->values[0]);
    assert_true(members[1].values[0] != members->values[0]);
}

RUN_TESTS(TEST(uneven_ranks_train_and_score_as_one_process),
          TEST(a_bare_loop_follows_the_whole_batch),
          TEST(buckets_leave_while_the_backward_pass_runs),
          TEST(a_parameter_that_one_rank_uses_moves_on_all),
          TEST(an_overflow_on_one_rank_skips_the_step_on_all),
          TEST(a_fault_on_one_rank_ends_all_with_its_message),
          TEST(each_failed_allocation_ends_all_ranks), TEST(tensors_are_reduced_sent_and_gathered),
          TEST(ranks_out_of_step_get_an_error), TEST(ranks_draw_their_own_random_numbers))
