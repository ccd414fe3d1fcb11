/* An end-to-end memory network that answers questions about stories. */
#include "data/classes.h"
#include "data/messages.h"
#include "data/text/stories.h"
#include "encoding_flag.h"
#include "recipes/recipes.h"

#include <inttypes.h>

/* The share of the run that has no softmax, without which the hops seldom learn to work together.
 */
#define LINEAR_START 0.25

typedef struct memnn {
    int64_t hops, width, memories;
    const char *encoding;
} memnn;

static const keel_flag flags[] = {
    {"--hops", "N", KEEL_FLAG_COUNT, offsetof(memnn, hops),
     "times that it reads its memory; default 3"},
    {"--width", "N", KEEL_FLAG_COUNT, offsetof(memnn, width), "of the embeddings; default 32"},
    {"--memories", "N", KEEL_FLAG_COUNT, offsetof(memnn, memories),
     "the latest sentences that it keeps; default 50"},
    KEEL_ENCODING_FLAG(offsetof(memnn, encoding)),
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
    return keel_cross_entropy(logits, batch[1]);
}

static keel_loader *load(keel_context *context, const char *path,
                         const keel_story_settings *settings) {
    keel_memory *memory = keel_context_memory(context);
    keel_tensor *tensors[2];
    if (!*path || !keel_read_stories(context, path, settings, tensors) ||
        !keel_check_unknown_classes(memory, path, keel_data(tensors[1]), keel_numel(tensors[1])))
        return NULL;
    keel_add_note(memory, "%s: %" PRId64 " questions, on up to %" PRId64 " sentences", path,
                  keel_numel(tensors[1]), keel_size(tensors[0], 1) - 1);
    return keel_loader_new(2, tensors, NULL);
}

static void build(keel_training *training) {
    const memnn *self = training->user;
    keel_context *context = training->context;
    keel_vocabulary words = {0};
    keel_text_paths paths = keel_find_text_paths(training);
    keel_decoding decoding = {self->encoding, training->format_version};
    keel_story_settings settings = {&words, true, true, self->memories, &decoding};
    const char *device = keel_set_default_device(training->context, "cpu");
    keel_loader *data = load(context, paths.train.text, &settings);
    settings.adds_words = false;
    keel_use_data(training, data, load(context, paths.valid.text, &settings));
    training->test_data =
        keel_loader_in_order(load(context, paths.test.text, &settings), NULL, training->batch);
    keel_set_default_device(training->context, device);
    json_t *description = json_pack("{s{so}}", "outputs", "classes",
                                    keel_list_strings(keel_context_memory(context), &words));
    keel_store_decoding(keel_context_memory(context), &decoding, description);
    const keel_predictor_info *built = keel_build_described(
        training, description,
        json_pack("{ss sI sI sI}", "architecture", "memnn", "hops", (json_int_t)self->hops, "width",
                  (json_int_t)self->width, "memories", (json_int_t)self->memories));
    keel_vocabulary_free(keel_context_memory(context), &words);
    if (!built)
        return;
    keel_optimizer *optimizer = keel_usual_optimizer(training, built->module);
    keel_optimizer_set_clip_norm(optimizer, 1);
    training->trainer = keel_trainer_new(built->module, optimizer, loss, NULL);
}

void keel_memnn_recipe(keel_recipe *recipe) {
    static memnn state = {3, 32, 50};
    recipe->name = "memnn";
    recipe->summary =
        "An end-to-end memory network that answers questions about stories in bAbI's layout.\n"
        "It takes 20 epochs, a batch of 32 and a rate of 0.005 unless told otherwise.";
    recipe->example =
        "keel train memnn --data qa1_train.txt --test qa1_test.txt --out runs/stories";
    recipe->epochs = 20;
    recipe->batch = 32;
    recipe->learning_rate = 5e-3;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
