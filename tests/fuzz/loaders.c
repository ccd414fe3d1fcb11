/* Taking data as far as a model's input, and leaving a model's weights. */
#include "fuzz.h"
#include "tensor/object.h"

#include <keel/dataset.h>

#include <math.h>

enum {
    BATCHES = 3,
    MOST_TENSORS = 16
};

void fuzz_take_batches(keel_loader *loader) {
    keel_tensor *batch[MOST_TENSORS];
    for (int i = 0; i < BATCHES && keel_loader_next(loader, batch); i++)
        continue;
}

bool fuzz_save_weights(keel_module *model, unsigned style, const char *path) {
    static const double values[] = {NAN, INFINITY, -3e38, 0};
    keel_context *context = keel_module_context(model);
    keel_set_grad_enabled(context, false);
    for (int64_t i = 0;
         style >= 1 && style <= KEEL_COUNT(values) && i < keel_parameter_count(model); i++)
        keel_assign(keel_parameter_at(model, i), keel_scalar(context, values[style - 1]));
    return keel_save_module(model, path);
}

static keel_predictor *new_predictor(keel_context *context, const char *transforms) {
    keel_memory *memory = keel_context_memory(context);
    keel_text text = {0};
    keel_text_append(memory, &text, "{\"model\": {\"architecture\": \"mlp\", \"hidden\": []}, %s",
                     transforms + 1);
    keel_predictor *predictor = keel_predictor_new(context, text.items);
    keel_free(memory, text.items);
    return predictor;
}

keel_dataset_options fuzz_dataset_options(void) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    return options;
}

bool fuzz_load_dataset(keel_context *context, const char *path,
                       const keel_dataset_options *options) {
    keel_dataset *data = keel_open_dataset(context, path, options);
    keel_loader_options batches;
    keel_loader_options_init(&batches, sizeof batches);
    batches.batch_size = 16;
    keel_tensor *batch[2];
    if (!keel_loader_next(keel_dataset_loader(data, KEEL_SPLIT_TRAIN, &batches), batch))
        return false;
    fuzz_take_batches(keel_dataset_loader(data, KEEL_SPLIT_VALID, &batches));
    if (keel_dataset_describe(data)->output_count == 0)
        return keel_ok(context);
    keel_predictor *predictor = new_predictor(context, keel_dataset_transforms(data));
    keel_prepare_inputs(predictor, batch[0]);
    return keel_save_predictor(predictor, "run");
}
