/* What the recipes share. */
#include "recipes/recipes.h"

#include "base/integer.h"

#include <math.h>

enum {
    STEPS_FOR_SMALL_SET = 1000,
    FEWEST_EPOCHS = 30,
    MOST_EPOCHS = 200
};

const keel_predictor_info *keel_build_described(keel_training *training, json_t *description,
                                                json_t *model) {
    keel_memory *memory = keel_context_memory(training->context);
    keel_text text = {0};
    keel_predictor *predictor = NULL;
    if (keel_json_set(memory->error, description, "model", model) &&
        keel_json_append(memory, &text, description, false) &&
        keel_describe_run(training, text.items))
        predictor = keel_predictor_new(training->context, text.items);
    keel_free(memory, text.items);
    json_decref(description);
    return keel_predictor_describe(predictor);
}

keel_optimizer *keel_usual_optimizer(const keel_training *training, keel_module *model) {
    keel_adamw_options options;
    keel_adamw_options_init(&options, sizeof options);
    options.learning_rate = training->learning_rate;
    keel_optimizer *optimizer = keel_adamw(model, &options);
    keel_schedule_cosine(optimizer, keel_total_steps(training), 0);
    return optimizer;
}

/* Ten epochs of a few hundred rows would be too few steps to learn in. */
void keel_suit_small_set(keel_training *training, int64_t rows) {
    if (rows > KEEL_MOST_ROWS_OF_SMALL_SET)
        return;
    if (!keel_flag_settled(training, "--batch"))
        training->batch = 32;
    int64_t epochs = STEPS_FOR_SMALL_SET / keel_divide_up(rows, training->batch);
    if (!keel_flag_settled(training, "--epochs"))
        training->epochs = keel_smaller(keel_larger(epochs, FEWEST_EPOCHS), MOST_EPOCHS);
}

double keel_perplexity(const keel_trainer *trainer, void *user) {
    return exp(keel_metric(trainer, "loss"));
}
