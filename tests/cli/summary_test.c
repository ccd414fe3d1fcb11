/* The scores that end the run of a program's own recipe. */
#include "support/command.h"
#include "support/files.h"

#include <keel/app.h>

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    return keel_mse_loss(keel_forward(model, batch[0]), batch[0]);
}

static void score_folds(keel_training *training) {
    keel_context *own = training->context;
    keel_score_held_out(training,
                        keel_from_data(own, (double[]){0.9, 0.1, 0.6, 0.4, 0.65, 0.35, 0.2, 0.8},
                                       KEEL_F64, KEEL_SHAPE(4, 2)),
                        keel_from_data(own, (int64_t[]){0, 0, 1, 1}, KEEL_I64, KEEL_SHAPE(4)));
}

static void build(keel_training *training) {
    keel_tensor *rows = keel_unsqueeze(keel_linspace(training->context, 0, 1, 20, KEEL_F32), 1);
    keel_use_data(training, keel_loader_new(1, &rows, NULL), NULL);
    keel_module *model = keel_linear(training->context, 1, 1);
    training->trainer = keel_trainer_new(model, keel_sgd(model, NULL), loss, NULL);
    keel_describe_run(training, "{\"outputs\": {\"classes\": [\"a\", \"b\"], \"counts\": [3, 1]}}");
    training->after_evaluation = score_folds;
}

/* The figures are scikit-learn's. */
static void predictions_from_folds_give_the_held_out_figures(void **state) {
    keel_recipe recipe;
    keel_recipe_init(&recipe, sizeof recipe);
    recipe.needs_data = false;
    recipe.build = build;
    char *arguments[] = {"toy", "--epochs=2", "--json", "--out", (char *)scratch_path("run")};
    begin_capture();
    int status = keel_app_main(&recipe, COUNT(arguments), arguments);
    const char *said = end_capture();
    assert_int_equal(status, 0);
    assert_holds(said, "\"valid_loss\": 0.472287");
    assert_holds(said, "\"valid_baseline_loss\": 0.836988");
    assert_holds(said, "\"valid_auc\": 0.75,");
    assert_holds(said, "\nbalanced accuracy       0.75        0.5\n");
    assert_null(strstr(said, "keel evaluate"));
}

RUN_TESTS(TEST(predictions_from_folds_give_the_held_out_figures))
