/* An end-to-end memory network that answers questions about stories. */
#include "encoding_flag.h"
#include "recipes/recipes.h"

/* The share of the run that has no softmax, without which the hops seldom learn to work together.
 */
#define LINEAR_START 0.25

typedef struct memnn {
    int64_t hops, width;
    keel_dataset_options data;
} memnn;

static const keel_flag flags[] = {
    {"--hops", "N", KEEL_FLAG_COUNT, offsetof(memnn, hops),
     "times that it reads its memory; default 3"},
    {"--width", "N", KEEL_FLAG_COUNT, offsetof(memnn, width), "of the embeddings; default 32"},
    {"--memories", "N", KEEL_FLAG_COUNT, offsetof(memnn, data.memories),
     "the latest sentences that it keeps; default 50"},
    KEEL_ENCODING_FLAG(offsetof(memnn, data.encoding)),
    {0},
};

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    keel_assign(keel_find_tensor(model, "linear"),
                keel_lt(keel_trainer_fraction(trainer),
                        keel_scalar(keel_module_context(model), LINEAR_START)));
    keel_tensor *logits = keel_forward(model, batch[0]);
    keel_report_metric(trainer, "accuracy",
                       keel_mean(keel_eq(keel_argmax(logits, KEEL_AXES(1), false), batch[1]),
                                 KEEL_ALL_AXES, false));
    keel_report_logits(trainer, logits, batch[1]);
    return keel_cross_entropy(logits, batch[1]);
}

static void build(keel_training *training) {
    const memnn *self = training->user;
    keel_dataset *data = keel_open_training_data(training, self->data);
    const keel_predictor_info *built = keel_predictor_describe(keel_build_model(
        training, data,
        json_pack("{ss sI sI sI}", "architecture", "memnn", "hops", (json_int_t)self->hops, "width",
                  (json_int_t)self->width, "memories", (json_int_t)self->data.memories)));
    if (!built)
        return;
    keel_use_dataset(training, data);
    keel_dataset_free(data);
    keel_optimizer *optimizer = keel_usual_optimizer(training, built->module);
    keel_optimizer_set_clip_norm(optimizer, 1);
    training->trainer = keel_trainer_new(built->module, optimizer, loss, NULL);
}

void keel_memnn_recipe(keel_recipe *recipe) {
    static memnn state = {.hops = 3, .width = 32};
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_STORIES;
    state.data.memories = 50;
    recipe->name = "memnn";
    recipe->summary =
        "An end-to-end memory network that answers questions about stories in bAbI's layout.\n"
        "It takes 20 epochs, a batch of 32 and a learning rate of 0.005 unless told otherwise.";
    recipe->example =
        "keel train memnn --data qa1_train.txt --test qa1_test.txt --out runs/stories";
    recipe->epochs = 20;
    recipe->batch = 32;
    recipe->learning_rate = 5e-3;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
