/* A PEFT folder, for a small model. The parts are adapter_config.json, and the header and the data
 * of its weights; with no header, the weights are those of an adapter of rank 2 on each layer. */
#include "fuzz.h"

static keel_module *make_model(keel_context *context) {
    keel_module *model = keel_sequential(context),
                *inner = keel_add_module(model, "layers", keel_sequential(context));
    keel_add_module(keel_append(inner, keel_sequential(context)), "q", keel_linear(context, 2, 3));
    keel_add_module(model, "norm", keel_layer_norm(context, 3, 1e-5));
    keel_add_module(model, "head", keel_linear(context, 3, 2));
    return model;
}

bool fuzz_adapter(keel_context *context, const fuzz_input *input) {
    keel_lora_options options;
    keel_lora_options_init(&options, sizeof options);
    options.rank = 2;
    keel_module *source = make_model(context), *model = make_model(context);
    keel_add_lora(source, &options);
    keel_save_safetensors(keel_adapter_state_dict(source), "adapter_model.safetensors");
    if (input->parts[1].length > 0)
        fuzz_write_safetensors("adapter_model.safetensors", input->parts[1], input->parts[2]);
    fuzz_write("adapter_config.json", input->parts[0]);
    if (input->variant % 2 == 1)
        keel_adapter_base(context, ".");
    if (!keel_load_adapter(model, "."))
        return false;
    keel_forward(model, keel_ones(context, KEEL_F32, KEEL_SHAPE(1, 2)));
    keel_adapter_state_dict(model);
    return keel_merge_lora(model) > 0;
}
