/* run.json, with its description and its transforms, and then the data to predict for. The target
 * makes weights that fit the description. */
#include "base/json.h"
#include "fuzz.h"
#include "os/json_file.h"
#include "tensor/object.h"

enum {
    PREDICT,
    PREDICT_JSON,
    GRAPH,
    GENERATE,
    VARIANTS
};

static bool make_weights(keel_context *context, unsigned style) {
    keel_memory *memory = keel_context_memory(context);
    json_t *run = keel_json_load(memory, "run/run.json");
    keel_text text = {0};
    keel_predictor *predictor =
        run && keel_json_append(memory, &text, json_object_get(run, "description"), false)
            ? keel_predictor_new(context, text.items)
            : NULL;
    if (predictor)
        fuzz_save_weights(keel_predictor_describe(predictor)->module, style,
                          "run/model.safetensors");
    keel_predictor_free(predictor);
    keel_free(memory, text.items);
    keel_trim_memory(context);
    json_decref(run);
    return keel_ok(context);
}

bool fuzz_run(keel_context *context, const fuzz_input *input) {
    fuzz_write("run/run.json", input->parts[0]);
    fuzz_write("data", input->parts[1]);
    if (!make_weights(context, input->variant / VARIANTS))
        return false;
    switch (input->variant % VARIANTS) {
    case PREDICT:
        return FUZZ_KEEL("predict", "run", "--data", "data");
    case PREDICT_JSON:
        return FUZZ_KEEL("predict", "run", "--data", "data", "--json");
    case GRAPH:
        return FUZZ_KEEL("inspect", "run", "--graph");
    default:
        return FUZZ_KEEL("generate", "./run", "--max-tokens", "3", "--samples", "1", "--prompt",
                         (char *)input->parts[1].text);
    }
}
