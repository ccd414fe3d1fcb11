/* What a run's folder says of itself, with no model built. */
#include "formats/run_files.h"
#include "tensor/context.h"
#include "tensor/object.h"

#include <keel/predict.h>

typedef struct run_record {
    keel_object object;
    keel_run_info info;
    char texts[];
} run_record;

const keel_run_info *keel_read_run_info(keel_context *context, const char *folder) {
    if (!folder)
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "read_run_info: the folder is NULL");
    json_t *run = folder && keel_ok(context) ? keel_load_run_json(&context->memory, folder) : NULL;
    const char *recipe = keel_json_text(run, "recipe");
    const char *architecture = keel_json_text(
        json_object_get(json_object_get(run, "description"), "model"), "architecture");
    size_t recipe_size = strlen(recipe) + 1, architecture_size = strlen(architecture) + 1;
    run_record *self =
        run ? keel_object_new(context, sizeof *self + recipe_size + architecture_size, NULL) : NULL;
    if (self)
        self->info = (keel_run_info){
            .recipe = memcpy(self->texts, recipe, recipe_size),
            .architecture = memcpy(self->texts + recipe_size, architecture, architecture_size)};
    json_decref(run);
    return self ? &self->info : NULL;
}
