/* Sharded optimizers, against whole ones and against one process. */
#include "support/crowd.h"
#include "support/files.h"

/* No count of ranks divides the first weight evenly. */
enum {
    INPUTS = 131,
    HIDDEN = 257,
    LARGE = INPUTS * HIDDEN + HIDDEN * 128
};

typedef enum rule {
    ADAMW,
    SGD,
    RMSPROP,
    RULES
} rule;

typedef enum fault {
    NO_FAULT,
    NAN_LOSS,
    OVERFLOW,
    INTERRUPT
} fault;

typedef struct lesson {
    bool shards, eager, clips, thaws;
    rule rule;
    int64_t steps, parts;
    keel_dtype precision, weights, travels;
    const char *loads, *saves;
    fault fault; /* on the last rank, in one more step */
    int64_t fail_from;
} lesson;

typedef struct pupil {
    member *self;
    keel_module *model, *average;
    keel_optimizer *optimizer;
    keel_tensor *spoiler;
    keel_loader *data;
    keel_trainer *trainer;
} pupil;

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    const pupil *own = user;
    const lesson *plan = own->self->argument;
    keel_tensor *logits = keel_forward(model, keel_cast(batch[0], plan->weights));
    return keel_mul(keel_cross_entropy(logits, batch[1]), own->spoiler);
}

static keel_module *make_model(keel_context *mine) {
    keel_module *model = keel_sequential(mine);
    keel_append(model, keel_linear(mine, INPUTS, HIDDEN));
    keel_append(model, keel_activation(mine, keel_tanh));
    keel_append(model, keel_linear(mine, HIDDEN, 128));
    keel_append(model, keel_linear(mine, 128, 3));
    return model;
}

static keel_optimizer *make_optimizer(keel_module *model, rule kind) {
    keel_sgd_options sgd;
    keel_sgd_options_init(&sgd, sizeof sgd);
    sgd.learning_rate = sgd.momentum = 0.5;
    sgd.weight_decay = 0.1;
    keel_rmsprop_options rmsprop;
    keel_rmsprop_options_init(&rmsprop, sizeof rmsprop);
    rmsprop.momentum = 0.5;
    return kind == ADAMW ? keel_adamw(model, NULL)
           : kind == SGD ? keel_sgd(model, &sgd)
                         : keel_rmsprop(model, &rmsprop);
}

static void enroll(pupil *own, member *self) {
    const lesson *plan = self->argument;
    keel_context *mine = self->context;
    keel_seed(mine, 1);
    keel_set_precision(mine, plan->precision);
    keel_set_gradient_exchange(mine, plan->travels, 1000);
    keel_tensor *data[] = {keel_normal(mine, 0, 1, KEEL_F32, KEEL_SHAPE(15, INPUTS)),
                           keel_randint(mine, 0, 3, KEEL_SHAPE(15))};
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = 7;
    *own = (pupil){self, .spoiler = keel_ones(mine, KEEL_F32, KEEL_SCALAR_SHAPE),
                   .data = keel_loader_new(2, data, &options)};
    own->model = make_model(mine);
    own->average = make_model(mine);
    keel_module_cast(own->model, plan->weights);
    own->optimizer = make_optimizer(own->model, plan->rule);
    keel_optimizer_keep_average(own->optimizer, own->average, 0.5);
    keel_optimizer_set_clip_norm(own->optimizer, plan->clips ? 0.3 : 0);
    if (plan->precision == KEEL_F16)
        keel_optimizer_set_loss_scale(own->optimizer, 1024, 100);
    own->trainer = keel_trainer_new(own->model, own->optimizer, loss, own);
    keel_checkpoint_add_module(keel_trainer_checkpoint(own->trainer), "average", own->average);
    keel_trainer_set_eager(own->trainer, plan->eager);
    keel_trainer_set_recheck(own->trainer, false);
    keel_trainer_set_accumulation(own->trainer, plan->parts > 0 ? plan->parts : 1);
}

/* A sum to which every element adds, and some of them from each share. */
static void note_tensor(member *self, keel_tensor *tensor) {
    keel_tensor *all = keel_cast(keel_flatten(keel_detach(tensor), 0, -1), KEEL_F64);
    note_values(self, keel_mean(keel_abs(all), KEEL_ALL_AXES, false));
    note_values(self, keel_slice(all, 0, 0, keel_numel(all), 997));
}

static void note_module(member *self, keel_module *module) {
    for (int64_t i = 0; i < keel_parameter_count(module); i++)
        note_tensor(self, keel_parameter_at(module, i));
}

static void train_until(const pupil *own, int64_t steps) {
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = steps;
    options.shards = ((const lesson *)own->self->argument)->shards;
    keel_train(own->trainer, own->data, &options);
}

static void train(member *self) {
    const lesson *plan = self->argument;
    pupil own;
    enroll(&own, self);
    keel_checkpoint *checkpoint = keel_trainer_checkpoint(own.trainer);
    if (plan->loads)
        keel_checkpoint_load(checkpoint, plan->loads, NULL);
    if (plan->thaws) {
        keel_freeze(own.model, "2.weight", true);
        train_until(&own, 1);
        keel_freeze(own.model, "2.weight", false);
    }
    train_until(&own, plan->steps > 0 ? plan->steps : 3);
    if (plan->saves && keel_checkpoint_gather(checkpoint) && self->rank == 0)
        keel_checkpoint_save(checkpoint, plan->saves);
    note_module(self, own.model);
    note_module(self, own.average);
}

static member run_alike(int ranks, bool lazily, void (*function)(member *self), lesson plan) {
    const member *members = run_ranks(ranks, lazily, function, &plan);
    for (int rank = 0; rank < ranks; rank++) {
        assert_string_equal(members[rank].message, "");
        assert_true(members[rank].count > 0 && members[rank].count == members->count);
        assert_memory_equal(members[rank].values, members->values, sizeof members->values);
    }
    return *members;
}

static void assert_alike(member found, member expected, double tolerance) {
    assert_int_equal(found.count, expected.count);
    for (int i = 0; i < expected.count; i++)
        assert_close(found.values[i], expected.values[i], tolerance);
}

static void every_rule_gives_the_bits_and_the_file_of_a_whole_optimizer(void **state) {
    for (int way = 0; way < 2 * RULES; way++) {
        lesson plan = {.eager = way & 1, .rule = (rule)(way / 2), .thaws = way % 3 == 0};
        plan.saves = scratch_path("whole");
        member whole = run_alike(3, false, train, plan);
        plan.shards = true;
        plan.saves = scratch_path("sharded");
        assert_alike(run_alike(3, way & 2, train, plan), whole, 0);
        assert_same_files("sharded", "whole");
    }
}

static void clipped_and_scaled_steps_follow_one_process(void **state) {
    static const struct {
        lesson plan;
        double tolerance;
    } cases[] = {{{.parts = 1}, 2e-6},
                 {{.eager = true, .parts = 2}, 2e-6},
                 {{.weights = KEEL_F64}, 2e-6},
                 {{.weights = KEEL_BF16}, 4e-3},
                 {{.precision = KEEL_F16}, 5e-4},
                 {{.travels = KEEL_BF16}, 5e-4}};
    for (int i = 0; i < COUNT(cases); i++) {
        lesson plan = cases[i].plan;
        plan.shards = plan.clips = true;
        plan.rule = SGD;
        assert_alike(run_alike(2 + i % 3, false, train, plan), run_alike(1, false, train, plan),
                     cases[i].tolerance);
    }
}

static void a_run_resumes_exactly_and_on_any_count_of_ranks(void **state) {
    const char *path = scratch_path("checkpoint");
    lesson plan = {.shards = true, .clips = true, .steps = 4};
    member unbroken = run_alike(2, false, train, plan);
    plan.steps = 2;
    plan.saves = path;
    run_alike(2, false, train, plan);
    plan.steps = 4;
    plan.loads = path;
    plan.saves = NULL;
    assert_alike(run_alike(2, false, train, plan), unbroken, 0);
    plan.steps = 3;
    plan.saves = path;
    run_alike(3, false, train, plan);
    plan.steps = 4;
    assert_alike(run_alike(1, false, train, plan), unbroken, 2e-5);
}

static void go_back(member *self) {
    const lesson *plan = self->argument;
    pupil own;
    enroll(&own, self);
    keel_checkpoint *checkpoint = keel_trainer_checkpoint(own.trainer);
    train_until(&own, 1);
    keel_checkpoint_gather(checkpoint);
    keel_checkpoint_save(checkpoint, plan->saves);
    train_until(&own, 2);
    keel_checkpoint_load(checkpoint, plan->saves, NULL);
    train_until(&own, 3);
    note_module(self, own.model);
}

static void a_sharded_optimizer_loads_its_shares(void **state) {
    lesson plan = {.saves = scratch_path("checkpoint")};
    member whole = run_alike(3, false, go_back, plan);
    plan.shards = true;
    assert_alike(run_alike(3, false, go_back, plan), whole, 0);
}

static keel_tensor *next_loss(pupil *own) {
    keel_tensor *batch[2];
    return keel_loader_next(own->data, batch) ? loss(NULL, own->model, batch, own) : NULL;
}

static void take_step(keel_tensor *const *inputs, keel_tensor **outputs, void *optimizer) {
    keel_optimizer_step(optimizer);
}

/* The replay does not call the optimizer, so the gathered copy is still there. */
static void save_stale_state(member *self) {
    const lesson *plan = self->argument;
    pupil own;
    enroll(&own, self);
    keel_checkpoint *checkpoint = keel_trainer_checkpoint(own.trainer);
    keel_distribute(own.optimizer, own.data);
    keel_shard_optimizer(own.optimizer);
    keel_step_options options;
    keel_step_options_init(&options, sizeof options);
    options.recheck = false;
    keel_step *step = keel_step_new(self->context, take_step, own.optimizer, 0, 0, &options);
    keel_optimizer_backward(own.optimizer, next_loss(&own));
    keel_step_run(step, NULL, NULL);
    if (plan->steps > 1 && keel_checkpoint_gather(checkpoint))
        keel_step_run(step, NULL, NULL);
    keel_checkpoint_save(checkpoint, plan->saves);
}

static void a_save_with_no_fresh_gathering_is_refused(void **state) {
    for (int64_t steps = 1; steps <= 2; steps++) {
        lesson plan = {.steps = steps, .saves = scratch_path("stale")};
        const member *members = run_ranks(2, false, save_stale_state, &plan);
        assert_int_equal(members->code, KEEL_ERROR_STATE);
        assert_non_null(strstr(members->message, "call keel_checkpoint_gather"));
        assert_false(file_exists("stale"));
    }
}

static void step_and_look(member *self) {
    pupil own;
    enroll(&own, self);
    keel_distribute(own.optimizer, own.data);
    keel_shard_optimizer(own.optimizer);
    keel_optimizer_backward(own.optimizer, next_loss(&own));
    keel_optimizer_step(own.optimizer);
    for (int64_t i = 0; i < keel_parameter_count(own.model); i++)
        note_tensor(self, keel_grad(keel_parameter_at(own.model, i)));
    note_module(self, own.model);
}

static void gradients_that_stay_are_whole_means(void **state) {
    lesson plan = {.clips = true, .rule = SGD};
    assert_alike(run_alike(3, false, step_and_look, plan), run_alike(1, false, step_and_look, plan),
                 2e-6);
}

/* The values are the bytes in use: before sharding, after it, after gathering, and a step later. */
static void measure(member *self) {
    pupil own;
    enroll(&own, self);
    keel_distribute(own.optimizer, own.data);
    for (int stage = 0; stage < 4; stage++) {
        keel_scope scope = keel_scope_begin(self->context);
        if (stage == 1)
            keel_shard_optimizer(own.optimizer);
        else if (stage == 2)
            keel_checkpoint_gather(keel_trainer_checkpoint(own.trainer));
        else
            keel_minimize(own.optimizer, next_loss(&own));
        keel_scope_end(scope);
        self->values[stage] = (double)keel_memory_used(self->context, NULL);
    }
}

static void each_rank_holds_only_its_share_of_the_state(void **state) {
    const double whole = 2 * sizeof(float) * LARGE;
    const member *members = run_ranks(4, false, measure, &(lesson){0});
    for (int rank = 0; rank < 4; rank++) {
        const double *used = members[rank].values;
        assert_string_equal(members[rank].message, "");
        assert_true(used[0] - used[1] > 0.7 * whole);
        assert_true(rank == 0 ? used[2] - used[1] >= whole : used[2] - used[1] < 0.05 * whole);
        assert_close((used[3] - used[1]) / whole, 0, 0.05);
    }
}

/* The values are the weights before the step that is spoiled, and after it. */
static void spoil(member *self) {
    static const double spoilers[] = {1, NAN, 1e6, 1};
    const lesson *plan = self->argument;
    keel_context *mine = self->context;
    bool strikes = self->rank == keel_rank_count(mine) - 1;
    pupil own;
    enroll(&own, self);
    train_until(&own, plan->steps);
    note_module(self, own.model);
    keel_assign(own.spoiler, keel_scalar(mine, strikes ? spoilers[plan->fault] : 1));
    if (strikes && plan->fault == INTERRUPT)
        keel_interrupt(mine);
    train_until(&own, plan->steps + 1);
    keel_status code = keel_error_code(mine);
    keel_clear_error(mine);
    note_module(self, own.model);
    note_values(self, keel_scalar(mine, code));
    keel_checkpoint_gather(keel_trainer_checkpoint(own.trainer));
    keel_checkpoint_save(keel_trainer_checkpoint(own.trainer), plan->saves);
}

static bool has_moved(const member *found) {
    size_t half = (size_t)found->count / 2;
    return memcmp(found->values, found->values + half, half * sizeof(double)) != 0;
}

static void a_fault_on_one_rank_changes_no_weight_and_the_run_can_be_saved(void **state) {
    static const keel_status codes[] = {
        [NAN_LOSS] = KEEL_ERROR_DIVERGED, [INTERRUPT] = KEEL_ERROR_INTERRUPTED};
    for (fault kind = NAN_LOSS; kind <= INTERRUPT; kind++) {
        for (int eager = 0; eager < 2; eager++) {
            lesson plan = {true,
                           eager,
                           .clips = true,
                           .steps = 1,
                           .fault = kind,
                           .precision = kind == OVERFLOW ? KEEL_F16 : KEEL_F32,
                           .saves = scratch_path("after")};
            member found = run_alike(3, eager, spoil, plan);
            assert_false(has_moved(&found));
            assert_int_equal(found.values[found.count - 1], codes[kind]);
        }
    }
}

/* The state is made after the gradients have been summed. */
static void starve(member *self) {
    const lesson *plan = self->argument;
    keel_context *mine = self->context;
    keel_module *model = keel_module_new(mine, NULL, 0);
    keel_tensor *weight =
        keel_add_parameter(model, "weight", keel_ones(mine, KEEL_F32, KEEL_SHAPE(1 << 15)));
    keel_optimizer *optimizer = make_optimizer(model, SGD);
    keel_distribute(optimizer, NULL);
    keel_shard_optimizer(optimizer);
    keel_tensor *total = keel_sum(weight, KEEL_ALL_AXES, false);
    stop_reusing_memory(mine);
    if (self->rank == 1)
        self->allocator.fail_from = self->allocator.requests + plan->fail_from;
    keel_minimize(optimizer, total);
    self->allocator.fail_from = 0;
    bool has_stepped = keel_barrier(mine);
    keel_clear_error(mine);
    note_values(self, keel_scalar(mine, has_stepped));
    note_values(self, keel_mean(weight, KEEL_ALL_AXES, false));
}

static void no_failed_allocation_leaves_a_share_moved(void **state) {
    lesson plan = {.fail_from = 1};
    member found;
    for (; (found = run_alike(2, false, starve, plan)).values[0] == 0; plan.fail_from++)
        assert_close(found.values[1], 1, 0);
    assert_close(found.values[1], 1 - 0.5 * 1.1, 1e-6);
    assert_true(plan.fail_from > 20);
}

RUN_TESTS(TEST(every_rule_gives_the_bits_and_the_file_of_a_whole_optimizer),
          TEST(clipped_and_scaled_steps_follow_one_process),
          TEST(a_run_resumes_exactly_and_on_any_count_of_ranks),
          TEST(a_sharded_optimizer_loads_its_shares),
          TEST(a_save_with_no_fresh_gathering_is_refused),
          TEST(gradients_that_stay_are_whole_means),
          TEST(each_rank_holds_only_its_share_of_the_state),
          TEST(a_fault_on_one_rank_changes_no_weight_and_the_run_can_be_saved),
          TEST(no_failed_allocation_leaves_a_share_moved))
