/* What the recipes share. */
#include "recipes/recipes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    STEPS_FOR_SMALL_SET = 1000,
    FEWEST_EPOCHS = 30,
    MOST_EPOCHS = 200
};

keel_dataset *keel_open_training_data(const keel_training *training, keel_dataset_options options) {
    options.valid = training->valid;
    options.test = training->test;
    options.seed = (uint64_t)training->seed;
    options.run_format = training->format_version;
    return keel_open_dataset(training->context, training->data, &options);
}

keel_loader_options keel_batch_options(const keel_training *training) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = training->batch;
    options.seed = (uint64_t)training->seed;
    return options;
}

void keel_use_dataset(keel_training *training, keel_dataset *data) {
    keel_loader_options options = keel_batch_options(training);
    training->train_data = keel_dataset_loader(data, KEEL_SPLIT_TRAIN, &options);
    training->valid_data = keel_dataset_loader(data, KEEL_SPLIT_VALID, &options);
    training->test_data = keel_dataset_loader(data, KEEL_SPLIT_TEST, &options);
    const keel_dataset_info *info = keel_dataset_describe(data);
    training->train_digest = info ? info->digests[KEEL_SPLIT_TRAIN] : 0;
    training->valid_digest = info ? info->digests[KEEL_SPLIT_VALID] : 0;
}

/* The text of a JSON object with one more member, for the caller to free; or NULL. */
static char *with_member(const char *object, const char *key, json_t *value) {
    char *dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9)), *text = NULL;
    if (object && dumped &&
        asprintf(&text, "%.*s%s\"%s\": %s}", (int)strlen(object) - 1, object,
                 strcmp(object, "{}") == 0 ? "" : ", ", key, dumped) < 0)
        text = NULL;
    free(dumped);
    json_decref(value);
    return text;
}

static void check_allocated(const keel_training *training, const char *description) {
    if (!description)
        keel_set_error(training->context, KEEL_ERROR_MEMORY,
                       "out of memory for the run's description");
}

void keel_describe_model(keel_training *training, const keel_dataset *data, json_t *model) {
    char *description = with_member(keel_dataset_transforms(data), "model", model);
    check_allocated(training, description);
    keel_describe_run(training, description);
    free(description);
}

/* A run has its format beside its description, and the predictor needs to be told. */
keel_predictor *keel_build_model(keel_training *training, const keel_dataset *data, json_t *model) {
    keel_describe_model(training, data, json_incref(model));
    char *description = with_member(keel_dataset_transforms(data), "model", model),
         *versioned =
             with_member(description, "format_version", json_integer(training->format_version));
    free(description);
    check_allocated(training, versioned);
    keel_predictor *predictor = keel_predictor_new(training->context, versioned);
    free(versioned);
    return predictor;
}

keel_head_options keel_head_for_data(const keel_dataset_info *data) {
    static const char *const value_name[] = {"value"};
    keel_head_options head;
    keel_head_options_init(&head, sizeof head);
    head.label_count = data->output_count;
    head.labels = data->class_names;
    if (data->class_count == 0) {
        head.kind = KEEL_HEAD_VALUES;
        head.labels = value_name;
        head.mean = data->means[0];
        head.deviation = data->deviations[0];
    }
    return head;
}

json_t *keel_json_list(const keel_number_list *list) {
    json_t *array = json_array();
    for (int64_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_integer(list->values[i]));
    return array;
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
    int64_t epochs = STEPS_FOR_SMALL_SET / ((rows - 1) / training->batch + 1);
    if (!keel_flag_settled(training, "--epochs"))
        training->epochs = (int64_t)fmin(fmax((double)epochs, FEWEST_EPOCHS), MOST_EPOCHS);
}

void keel_report_logits(keel_trainer *trainer, keel_tensor *logits, keel_tensor *classes) {
    if (!keel_is_training(keel_trainer_model(trainer)))
        keel_report_predictions(trainer, keel_softmax(keel_cast(logits, KEEL_F32), -1), classes);
}

double keel_clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double keel_perplexity(const keel_trainer *trainer, void *user) {
    return exp(keel_metric(trainer, "loss"));
}
