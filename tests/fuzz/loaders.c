/* Taking data as far as a model's input, and leaving a model's weights. */
#include "app/runner.h"
#include "data/labelled.h"
#include "fuzz.h"
#include "os/json_file.h"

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

static json_t *describe_model(const keel_labelled *labelled) {
    return json_pack("{ss s[]}", "architecture", "mlp", "hidden");
}

bool fuzz_load_labelled(keel_context *context, const char *data, const char *valid,
                        const keel_data_settings *settings) {
    keel_runner runner = {.training = {context, .data = data, .valid = valid, .batch = 16}};
    keel_labelled labelled;
    keel_tensor *batch[2];
    if (keel_load_labelled(&runner.training, settings, describe_model, &labelled) &&
        keel_use_labelled(&labelled) && keel_loader_next(runner.training.train_data, batch)) {
        keel_prepare_inputs(labelled.predictor, batch[0]);
        fuzz_take_batches(runner.training.valid_data);
        json_t *run = json_pack("{si sO}", "format_version", KEEL_RUN_FORMAT, "description",
                                labelled.description);
        FUZZ_REQUIRE(keel_make_folders("run"));
        keel_json_save(labelled.memory, "run/run.json", run);
        keel_save_module(keel_predictor_describe(labelled.predictor)->module,
                         "run/model.safetensors");
        json_decref(run);
    }
    json_decref(labelled.description);
    json_decref(runner.description);
    return keel_ok(context);
}
