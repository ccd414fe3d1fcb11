/* libkeel-app, as a program with a recipe of its own meets it. */
#include "app/runner.h"
#include "os/clock.h"
#include "support/command.h"
#include "support/files.h"

#include <signal.h>
#include <unistd.h>

enum {
    ROWS = 40
};

typedef struct toy {
    int64_t width, mode;
    double noise;
    bool loud;
    const char *label;
    keel_number_list sizes;

    void (*prepare)(keel_training *training); /* the start of the build function; or NULL */
    keel_training built;
    int64_t source;
} toy;

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    return keel_mse_loss(keel_forward(model, batch[0]), batch[0]);
}

static void build(keel_training *training) {
    toy *self = training->user;
    if (self->prepare)
        self->prepare(training);
    keel_tensor *rows = keel_unsqueeze(keel_linspace(training->context, 0, 1, ROWS, KEEL_F32), 1);
    keel_use_data(training, keel_loader_new(1, &rows, NULL), NULL);
    keel_module *model = keel_linear(training->context, 1, 1);
    keel_optimizer *optimizer = keel_sgd(model, NULL);
    keel_optimizer_set_learning_rate(optimizer, 0, training->learning_rate);
    training->trainer = keel_trainer_new(model, optimizer, loss, NULL);
    self->built = *training;
}

static keel_recipe recipe_of(toy *self, const keel_flag *flags) {
    keel_recipe recipe;
    keel_recipe_init(&recipe, sizeof recipe);
    recipe.needs_data = false;
    recipe.epochs = 1;
    recipe.flags = flags;
    recipe.user = self;
    recipe.build = build;
    return recipe;
}

/* Runs the recipe in the scratch folder. Expects that exit code, and `message` in the output that
 * it returns. */
static const char *check_main(const keel_recipe *recipe, const char *line, int status,
                              const char *message) {
    char words[256], *arguments[32], *rest = words;
    snprintf(words, sizeof words, "toy --threads 1 %s", line);
    int count = 0;
    while (rest)
        arguments[count++] = strsep(&rest, " ");
    assert_int_equal(chdir(scratch_folder()), 0);
    begin_capture();
    int actual = keel_app_main(recipe, count, arguments);
    const char *said = end_capture();
    if (actual != status)
        fail_msg("%s: ended with %d, and said: %s", line, actual, said);
    assert_holds(said, message);
    return said;
}

static void check_flag_is_refused(const char *name, int64_t kind, const char *message) {
    keel_flag flags[] = {{name, NULL, kind, 0, ""}, {0}};
    toy self = {0};
    keel_recipe recipe = recipe_of(&self, flags);
    check_main(&recipe, "--out never", 1, message);
    assert_false(file_exists("never"));
}

static void a_flag_named_help_or_of_an_unknown_kind_is_refused(void **state) {
    check_flag_is_refused("--help", KEEL_FLAG_SWITCH, "--help always asks for help");
    check_flag_is_refused("--stop", KEEL_FLAG_TEXTS, "--stop has a kind that a run cannot store");
    check_flag_is_refused("--mode", KEEL_FLAG_CHOICE, "--mode is a choice with no words");
    static const int64_t kinds[] = {-1, KEEL_FLAG_TEXTS + 1, (int64_t)1 << 32};
    for (int i = 0; i < COUNT(kinds); i++)
        check_flag_is_refused("--odd", kinds[i], "--odd has a kind that this keel does not know");
}

static void note_time_to_save(keel_training *training) {
    ((toy *)training->user)->noise = ((keel_runner *)training)->next_save - keel_seconds();
}

static void watch_timer(keel_training *training) {
    training->after_evaluation = note_time_to_save;
}

static void a_recipes_flag_wins_over_a_shared_one_of_its_name(void **state) {
    static const keel_flag flags[] = {
        {"--steps", "N", KEEL_FLAG_COUNT, offsetof(toy, width), "of denoising"},
        {"--device", "a|b", KEEL_FLAG_CHOICE, offsetof(toy, mode), ""},
        {"--data", "NAME", KEEL_FLAG_CHOICE, offsetof(toy, source), ""},
        {"--save-seconds", NULL, KEEL_FLAG_SWITCH, offsetof(toy, loud), ""},
        {0}};
    toy self = {.prepare = watch_timer};
    keel_recipe recipe = recipe_of(&self, flags);
    recipe.needs_data = true;
    assert_null(strstr(check_main(&recipe, "--help", 0, "of denoising"), "steps in all"));
    check_main(&recipe, "--out own", 2, "--data PATH is needed");
    check_main(&recipe, "--out own --data NAME --steps 7 --epochs 2 --device b --save-seconds", 0,
               "");
    assert_true(self.noise > 0);
    assert_true(self.width == 7 && self.mode == 1 && !self.built.data && self.built.steps == 0);

    self = (toy){0};
    check_main(&recipe, "--out own --resume --epochs 3", 0, "resuming");
    assert_true(self.width == 7 && self.mode == 1 && self.built.epochs == 3);
    check_main(&recipe, "--out own --resume --steps 9", 0, "");
    assert_true(self.width == 9 && self.built.epochs == 3);
}

static void fail_if_called(keel_training *training) {
    fail();
}

static void the_hook_passes_over_an_event_that_it_does_not_know(void **state) {
    keel_runner runner = {.training = {context, .after_evaluation = fail_if_called}};
    assert_true(keel_on_event(NULL, (keel_train_event)99, &(keel_progress){0}, &runner));
}

/* Each row's value is its number, and the later rows are the shorter. */
static keel_loader *numbered(int64_t first, int64_t end) {
    keel_tensor *numbers = keel_arange(context, 0, ROWS, 1, KEEL_I64);
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.rows = keel_arange(context, first, end, 1, KEEL_I64);
    options.lengths = keel_arange(context, ROWS, 0, -1, KEEL_I64);
    return keel_loader_new(1, &numbers, &options);
}

static keel_tensor *first_batch(keel_loader *loader) {
    keel_tensor *batch = NULL;
    assert_true(keel_loader_next(loader, &batch));
    return batch;
}

static void use_data_keeps_each_loaders_rows_and_lengths(void **state) {
    keel_training training = {context, .batch = ROWS};
    assert_true(keel_use_data(&training, numbered(0, 5), numbered(5, 8)));
    assert_values(first_batch(training.train_data), 4, 3, 2, 1, 0);
    assert_values(first_batch(training.valid_data), 7, 6, 5);

    assert_true(keel_use_data(&training, numbered(10, 30), NULL));
    for (int held_out = 0; held_out < 2; held_out++)
        assert_same(
            first_batch(held_out ? training.valid_data : training.train_data),
            keel_sort(keel_add(keel_split_rows(&training, 20, held_out), INTEGERS(10)), 0, true),
            0);
    assert_fails(keel_use_data(&training, NULL, NULL), KEEL_ERROR_ARGUMENT, "the loader is NULL");
}

static const char *data_fact;

static void build_with_facts(keel_training *training) {
    build(training);
    keel_checkpoint_require(keel_trainer_checkpoint(training->trainer), "data", data_fact);
    keel_checkpoint_require(keel_trainer_checkpoint(training->trainer), "recipe", "soup");
}

static void a_programs_own_facts_are_kept(void **state) {
    toy self = {0};
    keel_recipe recipe = recipe_of(&self, NULL);
    recipe.build = build_with_facts;
    data_fact = "old";
    check_main(&recipe, "--out facts", 0, "");
    check_main(&recipe, "--out facts --resume --epochs 2", 0, "resuming");
    data_fact = "new";
    check_main(&recipe, "--out facts --resume", 1, "\"data\" is old there, and new here");
}

static const char *description;

static void describe(keel_training *training) {
    keel_describe_run(training, description);
}

/* In the texts, ' stands for ". A resume must be refused at `place`, or if that is NULL go on. */
static void check_descriptions(const char *first, const char *second, const char *place) {
    static int runs;
    runs++;
    toy self = {.prepare = describe};
    keel_recipe recipe = recipe_of(&self, NULL);
    for (int resumes = 0; resumes < 2; resumes++) {
        char json[256];
        snprintf(json, sizeof json, "%s", resumes ? second : first);
        for (char *quote = json; (quote = strchr(quote, '\''));)
            *quote = '"';
        description = json;
        bool is_refused = resumes && place;
        check_main(&recipe, line_of("--out described-%d --resume", runs), is_refused,
                   is_refused ? place : "");
    }
    description = NULL;
}

static void a_description_may_differ_only_in_its_inputs_and_outputs(void **state) {
    check_descriptions(
        "{'inputs': {'columns': [{'mean': 1}]}, 'outputs': {'deviation': 1}}",
        "{'inputs': {'columns': [{'mean': 2, 'unit': 1}]}, 'outputs': {'deviation': 2}}", NULL);
    check_descriptions("{'mean': 1}", "{'mean': 2}", "description.mean was 1");
    check_descriptions("{'model': {'deviation': 1}}", "{'model': {'deviation': 2}}",
                       "model.deviation was 1");
    check_descriptions("{'a': {'inputs': {'mean': 1}}}", "{'a': {'inputs': {'mean': 2}}}",
                       "a.inputs.mean was 1");
    check_descriptions("{'model': {}}", "{'model': {'gated': true}}", "model.gated was absent");
    check_descriptions("{}", "{'noise': 1}", "noise was absent");
    check_descriptions("{'inputs': {'columns': [{'name': 'mean', 'kind': 1}]}}",
                       "{'inputs': {'columns': [{'name': 'mean', 'kind': 2}]}}",
                       "columns.mean.kind was 1");
}

static const keel_flag every_kind[] = {
    {"--width", "N", KEEL_FLAG_COUNT, offsetof(toy, width), ""},
    {"--breadth", "N", KEEL_FLAG_COUNT, offsetof(toy, width), ""},
    {"--mode", "a|b|c", KEEL_FLAG_CHOICE, offsetof(toy, mode), ""},
    {"--noise", "X", KEEL_FLAG_RATE, offsetof(toy, noise), ""},
    {"--loud", NULL, KEEL_FLAG_SWITCH, offsetof(toy, loud), ""},
    {"--label", "TEXT", KEEL_FLAG_TEXT, offsetof(toy, label), ""},
    {"--sizes", "N,N", KEEL_FLAG_COUNTS, offsetof(toy, sizes), ""},
    {0}};

static void choose_early_defaults(keel_training *training) {
    training->batch = 6;
    ((toy *)training->user)->sizes = (keel_number_list){2, {3, 4}};
}

static char label[16];

static void choose_later_defaults(keel_training *training) {
    toy *self = training->user;
    if (!keel_flag_settled(training, "--batch"))
        training->batch = 9;
    if (!keel_flag_settled(training, "--steps"))
        training->steps = 50;
    if (!keel_flag_settled(training, "--sizes"))
        self->sizes = (keel_number_list){1, {8}};
    if (keel_flag_given(training, "--batch") || keel_flag_given(training, "--sizes"))
        keel_refuse_flags(training, "a stored value counts as given");
    snprintf(label, sizeof label, "%s", self->label);
}

static toy run_later_program(const char *line) {
    toy self = {9, 0, 0.5, true, "new", .prepare = choose_later_defaults};
    keel_recipe recipe = recipe_of(&self, every_kind);
    recipe.epochs = 7;
    recipe.learning_rate = 0.5;
    check_main(&recipe, line, 0, "");
    return self;
}

static void a_resume_keeps_the_defaults_that_the_run_began_with(void **state) {
    toy early = {5, 2, 1.0 / 3, false, "old", .prepare = choose_early_defaults};
    keel_recipe recipe = recipe_of(&early, every_kind);
    recipe.epochs = 2;
    recipe.learning_rate = 0.01 / 3;
    check_main(&recipe, "--out defaults", 0, "");
    for (int again = 0; again < 2; again++) {
        toy later = run_later_program("--out defaults --resume");
        assert_true(later.built.batch == 6 && later.built.epochs == 2 && later.built.steps == 0 &&
                    later.built.learning_rate == recipe.learning_rate);
        assert_true(later.width == 5 && later.mode == 2 && later.noise == early.noise &&
                    !later.loud && later.sizes.count == 2 && later.sizes.values[1] == 4);
        assert_string_equal(label, "old");
    }
    toy later = run_later_program("--out defaults --resume --width 6 --steps 20");
    assert_true(later.width == 6 && later.built.steps == 20);

    assert_int_equal(unlink("defaults/checkpoint.safetensors"), 0);
    later = run_later_program("--out defaults --resume");
    assert_true(later.width == 6 && later.built.batch == 9 && later.mode == 0);
}

static void a_stored_value_that_the_flag_does_not_take_is_refused(void **state) {
    toy self = {.mode = 2};
    keel_recipe recipe = recipe_of(&self, every_kind);
    check_main(&recipe, "--out narrowed", 0, "");
    recipe.flags =
        (const keel_flag[]){{"--mode", "a|b", KEEL_FLAG_CHOICE, offsetof(toy, mode), ""}, {0}};
    check_main(&recipe, "--out narrowed --resume", 1, "was trained with a --mode that");
    check_main(&recipe, "--out narrowed --resume --mode a", 0, "");
}

/* `width` is the call of the kernel at which the signal comes. */
static const char *signal_in_kernel(void *output, int64_t count, const void *const *inputs,
                                    const int64_t *counts, void *user) {
    toy *self = user;
    *(float *)output = 0;
    if (--self->width == 0)
        raise(SIGTERM);
    return NULL;
}

static keel_tensor *signalling_loss(keel_trainer *trainer, keel_module *model,
                                    keel_tensor *const *batch, void *user) {
    keel_tensor *zero =
        keel_run_kernel("signal", signal_in_kernel, user, 1, batch, KEEL_F32, KEEL_SCALAR_SHAPE);
    return keel_mse_loss(keel_forward(model, keel_add(batch[0], zero)), batch[0]);
}

static void build_signalling(keel_training *training) {
    build(training);
    keel_module *model = keel_trainer_model(training->trainer);
    training->trainer =
        keel_trainer_new(model, keel_adam(model, NULL), signalling_loss, training->user);
}

/* An epoch is three steps and one batch of evaluation. */
static void a_signal_drops_the_step_under_way_and_saves_the_one_before(void **state) {
    toy own = {0};
    keel_recipe recipe = recipe_of(&own, NULL);
    recipe.build = build_signalling;
    for (int eager = 0; eager < 2; eager++) {
        const char *flags = eager ? "--epochs 2 --batch 12 --eager" : "--epochs 2 --batch 12";
        check_main(&recipe, line_of("%s --out calm-%d", flags, eager), 0, "");
        for (int call = 2; call <= 7; call++) {
            own.width = call;
            check_main(&recipe, line_of("%s --out cut-%d-%d", flags, eager, call), 128 + SIGTERM,
                       line_of("step %d is saved", call - 1 - (call > 4)));
            check_main(&recipe, line_of("%s --out cut-%d-%d --resume", flags, eager, call), 0, "");
            assert_same_files(line_of("cut-%d-%d/checkpoint.safetensors", eager, call),
                              line_of("calm-%d/checkpoint.safetensors", eager));
        }
    }
}

static void spoil_second_epoch(keel_training *training) {
    if (keel_trainer_progress(training->trainer)->epoch == 2)
        keel_assign(keel_parameter_at(keel_trainer_model(training->trainer), 0),
                    keel_scalar(training->context, INFINITY));
}

static void diverge_later(keel_training *training) {
    training->after_evaluation = spoil_second_epoch;
}

static void a_run_that_diverges_before_any_checkpoint_keeps_its_best_weights(void **state) {
    keel_recipe recipe = recipe_of(&(toy){.prepare = diverge_later}, NULL);
    check_main(&recipe, "--epochs 3 --out spoilt", KEEL_EXIT_DIVERGED, "diverged");
    assert_same_files("spoilt/model.safetensors", "spoilt/best/model.safetensors");
}

/* `width` is the value of the very last row. */
static void build_long(keel_training *training) {
    build(training);
    keel_tensor *rows = keel_zeros(training->context, KEEL_F32, KEEL_SHAPE((1 << 22) + 200000, 1));
    keel_assign(keel_select(rows, 0, -1),
                keel_integer(training->context, ((const toy *)training->user)->width));
    keel_use_data(training, keel_loader_new(1, &rows, NULL), training->valid_data);
}

static void a_change_in_the_last_of_millions_of_rows_is_noticed(void **state) {
    toy own = {0};
    keel_recipe recipe = recipe_of(&own, NULL);
    recipe.build = build_long;
    check_main(&recipe, "--steps 1 --batch 50000 --out long", 0, "");
    own.width = 1;
    check_main(&recipe, "--steps 2 --out long --resume", 1, "other data: train.checksum was");
}

static void the_shell_of_an_interactive_slurm_job_is_no_launcher(void **state) {
    static const char *const variables[][2] = {
        {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PTY_PORT", "4000"},
        {"SLURM_PROCID", "0"},         {"PMIX_RANK", "0"},
        {"SLURM_TASK_PID", "0"},       {"KEEL_MPI_LIBRARY", "./absent"}};
    toy own = {0};
    keel_recipe recipe = recipe_of(&own, NULL);
    for (int i = 0; i < COUNT(variables); i++)
        setenv(variables[i][0], variables[i][1], 1);
    check_main(&recipe, "--out shell", 0, "");
    setenv("SLURM_TASK_PID", line_of("%d", (int)getpid()), 1);
    check_main(&recipe, "--out task", 1, "a launcher has started several processes");
    for (int i = 0; i < COUNT(variables); i++)
        unsetenv(variables[i][0]);
}

RUN_TESTS(TEST(a_signal_drops_the_step_under_way_and_saves_the_one_before),
          TEST(a_run_that_diverges_before_any_checkpoint_keeps_its_best_weights),
          TEST(a_change_in_the_last_of_millions_of_rows_is_noticed),
          TEST(the_shell_of_an_interactive_slurm_job_is_no_launcher),
          TEST(a_flag_named_help_or_of_an_unknown_kind_is_refused),
          TEST(a_recipes_flag_wins_over_a_shared_one_of_its_name),
          TEST(the_hook_passes_over_an_event_that_it_does_not_know),
          TEST(use_data_keeps_each_loaders_rows_and_lengths), TEST(a_programs_own_facts_are_kept),
          TEST(a_description_may_differ_only_in_its_inputs_and_outputs),
          TEST(a_resume_keeps_the_defaults_that_the_run_began_with),
          TEST(a_stored_value_that_the_flag_does_not_take_is_refused))
