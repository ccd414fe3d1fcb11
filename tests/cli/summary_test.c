/* The scores that end the run of a program's own recipe. */
#include "support/command.h"
#include "support/files.h"

#include <keel/app.h>

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    if (keel_is_training(model))
        return keel_mse_loss(keel_forward(model, batch[0]), batch[0]);
    keel_report_predictions(trainer, batch[0], batch[1]);
    return keel_cross_entropy(keel_log(batch[0]), batch[1]);
}

/* The validation rows are the predictions themselves. */
static void build(keel_training *training) {
    keel_context *own = training->context;
    keel_tensor *rows = keel_unsqueeze(keel_linspace(own, 0, 1, 20, KEEL_F32), 1);
    keel_tensor *valid[] = {
        keel_from_data(own, (float[]){0.9f, 0.1f, 0.6f, 0.4f, 0.65f, 0.35f, 0.2f, 0.8f}, KEEL_F32,
                       KEEL_SHAPE(4, 2)),
        keel_from_data(own, (int64_t[]){0, 0, 1, 1}, KEEL_I64, KEEL_SHAPE(4))};
    keel_use_data(training, keel_loader_new(1, &rows, NULL), keel_loader_new(2, valid, NULL));
    keel_module *model = keel_linear(training->context, 1, 1);
    training->trainer = keel_trainer_new(model, keel_sgd(model, NULL), loss, NULL);
    keel_describe_run(training, "{\"outputs\": {\"classes\": [\"a\", \"b\"], \"counts\": [3, 1]}}");
}

/* The figures are scikit-learn's. */
static void reported_predictions_give_the_held_out_figures(void **state) {
    keel_recipe recipe;
    keel_recipe_init(&recipe, sizeof recipe);
    recipe.needs_data = false;
    recipe.build = build;
    char *arguments[] = {"toy", "--epochs=2", "--json", "--out", (char *)scratch_path("run")};
    begin_capture();
    int status = keel_app_main(&recipe, COUNT(arguments), arguments);
    const char *said = end_capture();
    assert_int_equal(status, 0);
    assert_holds(said, "\"valid_loss\": 0.47228");
    assert_holds(said, "\"valid_baseline_loss\": 0.836988");
    assert_holds(said, "\"valid_auc\": 0.75,");
    assert_holds(said, "\nbalanced accuracy       0.75        0.5\n");
    assert_null(strstr(said, "keel evaluate"));
}

RUN_TESTS(TEST(reported_predictions_give_the_held_out_figures))
