/* A resume. The parts are run.json, the checkpoint's header and data, and metrics.jsonl. */
#include "fuzz.h"

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    return keel_mse_loss(keel_forward(model, batch[0]), batch[0]);
}

static void build(keel_training *training) {
    keel_tensor *rows = keel_full(training->context, 1, KEEL_F32, KEEL_SHAPE(6, 1));
    keel_use_data(training, keel_loader_new(1, &rows, NULL), NULL);
    keel_describe_run(training, "{\"inputs\": {\"columns\": [{\"name\": \"a\", \"mean\": 1}]}}");
    keel_module *model = keel_linear(training->context, 1, 1);
    keel_optimizer *optimizer = keel_adamw(model, NULL);
    keel_schedule_cosine(optimizer, keel_total_steps(training), 0);
    training->trainer = keel_trainer_new(model, optimizer, loss, NULL);
}

static int train(int count, char **arguments) {
    keel_recipe recipe;
    keel_recipe_init(&recipe, sizeof recipe);
    recipe.needs_data = false;
    recipe.batch = 3;
    recipe.build = build;
    return keel_app_main(&recipe, count, arguments);
}

bool fuzz_checkpoint(keel_context *context, const fuzz_input *input) {
    const keel_span *parts = input->parts;
    fuzz_write_parts(parts, (const char *[]){"run/run.json", NULL});
    fuzz_write_parts(parts + 3, (const char *[]){"run/metrics.jsonl", NULL});
    if (parts[1].length > 0)
        fuzz_write_safetensors("run/checkpoint.safetensors", parts[1], parts[2]);
    /* The seed's checkpoint is at step 3. */
    return FUZZ_MAIN(train, "--out", "run", "--resume", "--eager", "--steps",
                     input->variant % 2 ? "4" : "3");
}
