/* A multilayer perceptron that classifies standardised inputs, with AdamW and cosine decay. */
#include "datasets/labelled.h"
#include "recipes/recipes.h"

static keel_number_list hidden = {2, {1000, 1000}};
static keel_labelled_data data;

static const keel_flag flags[] = {
    {"--hidden", "N,N", KEEL_FLAG_COUNTS, 0, "the widths of the hidden layers; default 1000,1000"},
    {0},
};

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    keel_tensor *inputs =
        keel_standardize(user, keel_reshape(batch[0], KEEL_SHAPE(keel_size(batch[0], 0), -1)));
    keel_tensor *logits = keel_forward(model, inputs);
    keel_tensor *correct = keel_eq(keel_argmax(logits, KEEL_AXES(-1), false), batch[1]);
    keel_report_metric(trainer, "accuracy", keel_mean(correct, KEEL_ALL_AXES, false));
    return keel_cross_entropy(logits, batch[1]);
}

static void build(keel_context *context, const keel_run_settings *settings, keel_job_parts *parts) {
    if (!keel_load_labelled(context, settings, &data, parts))
        return;
    int64_t widths[KEEL_MAX_LIST + 2] = {data.features};
    for (int layer = 0; layer < hidden.count; layer++)
        widths[layer + 1] = hidden.values[layer];
    widths[hidden.count + 1] = data.classes;
    parts->model = keel_mlp(context, hidden.count + 2, widths);

    keel_adam_options options;
    keel_adamw_options_init(&options, sizeof options);
    options.learning_rate = settings->learning_rate;
    parts->optimizer = keel_adamw(parts->model, &options);
    keel_schedule_cosine(parts->optimizer, keel_run_total_steps(settings, parts->train), 0);
    parts->loss = loss;
    parts->user = &data;
}

const keel_recipe keel_mlp_recipe = {
    .name = "mlp",
    .summary = "A multilayer perceptron that classifies the images of an IDX folder.\n"
               "It takes 10 epochs, a batch of 100 and a rate of 0.001 unless told otherwise.",
    .example = "keel train mlp --data /usr/share/datasets/fashion-mnist --epochs 1",
    .epochs = 10,
    .batch = 100,
    .learning_rate = 1e-3,
    .own_flags = {flags, &hidden},
    .build = build,
};
