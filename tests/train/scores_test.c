/* The scores of what a loss function reports, on one rank and on several. */
#include "support/crowd.h"

enum {
    ROWS = 22
};

typedef struct task {
    bool regresses, overflows;
} task;

/* The batch holds the predictions, so the model is only there to be evaluated. */
static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    keel_report_predictions(trainer, batch[0], batch[1]);
    return keel_mean(keel_forward(model, batch[0]), KEEL_ALL_AXES, false);
}

static void make_rows(keel_context *mine, const task *plan, keel_tensor *rows[2]) {
    keel_seed(mine, 1);
    rows[0] = keel_softmax(keel_normal(mine, 0, 1, KEEL_F32, KEEL_SHAPE(ROWS, 2)), 1);
    rows[1] = plan->regresses ? keel_normal(mine, 0, 1, KEEL_F32, KEEL_SHAPE(ROWS, 2))
                              : keel_randint(mine, -2, 2, KEEL_SHAPE(ROWS));
    if (plan->overflows)
        keel_assign(keel_select(rows[0], 0, 6), keel_scalar(mine, INFINITY));
}

static keel_scorer_options options_for(const task *plan) {
    keel_scorer_options options;
    keel_scorer_options_init(&options, sizeof options);
    options.class_count = plan->regresses ? 0 : 2;
    options.output_count = 2;
    return options;
}

/* Batches of 7 leave one row for the last, and so some ranks none. */
static void score(member *self) {
    keel_context *mine = self->context;
    keel_tensor *rows[2];
    make_rows(mine, self->argument, rows);
    keel_loader_options batches;
    keel_loader_options_init(&batches, sizeof batches);
    batches.batch_size = 7;
    batches.shuffle = false;
    keel_loader *data = keel_loader_new(2, rows, &batches);
    keel_module *model = keel_linear(mine, 2, 1);
    keel_trainer *trainer = keel_trainer_new(model, keel_sgd(model, NULL), loss, NULL);
    keel_trainer_set_accumulation(trainer, 2);
    keel_trainer_set_recheck(trainer, false);
    keel_evaluate(trainer, data, "before");
    keel_scorer_options options = options_for(self->argument);
    keel_trainer_keep_scores(trainer, &options);
    keel_evaluate(trainer, data, "valid");
    keel_evaluate(trainer, data, "valid");
    const keel_scores *scores = keel_trainer_scores(trainer);
    self->count = scores ? (int)scores->rows : -1;
    if (scores)
        memcpy(self->values, scores->model, sizeof *scores->model);
}

static const keel_scores *score_directly(const task *plan) {
    keel_tensor *rows[2];
    make_rows(context, plan, rows);
    keel_scorer_options options = options_for(plan);
    keel_scorer *scorer = keel_scorer_new(context, &options);
    for (int64_t row = 0; row < ROWS; row++) {
        keel_tensor *target = keel_slice(rows[1], 0, row, row + 1, 1);
        double class = plan->regresses ? 0 : keel_item(target);
        if (class != -1)
            keel_scorer_add(scorer, keel_slice(rows[0], 0, row, row + 1, 1),
                            class < 0 ? INTEGERS(2) : target, NULL);
    }
    return keel_scorer_scores(scorer);
}

static void each_row_counts_once_on_any_number_of_ranks(void **state) {
    for (int turn = 0; turn < 4; turn++) {
        task plan = {.regresses = turn % 2};
        int ranks = turn < 2 ? 1 : 3;
        const keel_scores *wanted = score_directly(&plan);
        double figures[sizeof(keel_figures) / sizeof(double)];
        memcpy(figures, wanted->model, sizeof figures);
        const member *members = run_ranks(ranks, false, score, &plan);
        for (const member *each = members; each < members + ranks; each++) {
            assert_string_equal(each->message, "");
            assert_int_equal(each->count, wanted->rows);
            for (int i = 0; i < COUNT(figures); i++)
                assert_close(each->values[i], figures[i], 1e-12);
        }
    }
}

static void an_overflow_on_one_rank_leaves_no_scores_and_no_error(void **state) {
    const member *members =
        run_ranks(3, false, score, &(task){.regresses = true, .overflows = true});
    for (const member *each = members; each < members + 3; each++) {
        assert_string_equal(each->message, "");
        assert_int_equal(each->count, -1);
    }
}

RUN_TESTS(TEST(each_row_counts_once_on_any_number_of_ranks),
          TEST(an_overflow_on_one_rank_leaves_no_scores_and_no_error))
