/* The transformer of a run, whose description holds its config. */
#include "models/architectures.h"
#include "models/config.h"
#include "tensor/object.h"

keel_module *keel_build_gpt(const keel_blueprint *blueprint) {
    keel_transformer_spec spec;
    return keel_read_config(keel_context_memory(blueprint->context), blueprint->source,
                            json_object_get(blueprint->model, "config"),
                            blueprint->info->format_version == 1, &spec)
               ? keel_transformer_new(blueprint->context, &spec)
               : NULL;
}
