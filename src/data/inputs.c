/* Reading new rows for a predictor. */
#include "base/number.h"
#include "data/dataset.h"
#include "data/images/picture_inputs.h"
#include "data/messages.h"

enum {
    ROWS_AT_ONCE = 1024
};

static void clear_inputs(keel_object *object) {
    keel_inputs *inputs = (keel_inputs *)object;
    if (inputs->release)
        inputs->release(inputs->state);
    keel_drop(inputs->batch);
    keel_object_release(inputs->loader);
    keel_vocabulary_free(inputs->memory, &inputs->names);
    keel_keeper_clear(&inputs->keeper);
    keel_free(inputs->memory, inputs->encoding.items);
    json_decref(inputs->description);
    keel_object_release(inputs->predictor);
}

void keel_inputs_free(keel_inputs *inputs) {
    keel_object_disown(inputs);
}

static void open_reader(keel_inputs *inputs, const keel_dataset_options *options) {
    keel_memory *memory = inputs->memory;
    inputs->description = keel_read_description(memory, inputs->predictor);
    if (options->encoding)
        keel_text_append(memory, &inputs->encoding, "%s", options->encoding);
    inputs->decoding.encoding = inputs->encoding.items;
    inputs->decoding.sheet = options->sheet;
    keel_recall_decoding(inputs->description, inputs->model->format_version, &inputs->decoding);
    const keel_encoder_info *encoder = keel_encoder_describe(inputs->model->encoder);
    if (encoder && encoder->picture_rules) {
        keel_open_picture_inputs(inputs, encoder->picture_rules, options);
        return;
    }
    if (encoder)
        keel_set_error(inputs->context, KEEL_ERROR_STATE,
                       "open_inputs: the model takes texts; use keel_open_texts");
    bool takes_stories = strcmp(inputs->model->architecture, "memnn") == 0;
    if (inputs->model->rank == 0 && !takes_stories)
        keel_set_errorf(inputs->context, KEEL_ERROR_STATE, "open_inputs: a run of %s takes no rows",
                        inputs->model->architecture);
    const keel_data_reader *reader =
        takes_stories
            ? &keel_story_reader
            : keel_find_reader_for(memory, inputs->description, inputs->path.text, options->kind);
    if (reader && reader->open_inputs)
        reader->open_inputs(inputs, options);
    else if (reader)
        keel_set_errorf(inputs->context, KEEL_ERROR_ARGUMENT,
                        "open_inputs: %s are only for training", reader->name);
}

keel_inputs *keel_open_inputs(keel_predictor *predictor, const char *path,
                              const keel_dataset_options *given) {
    const keel_predictor_info *model = keel_predictor_describe(predictor);
    keel_context *context = model ? keel_module_context(model->module) : NULL;
    if (!path)
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "open_inputs: the path is NULL");
    keel_dataset_options options;
    keel_inputs *inputs = model && keel_read_dataset_options(context, given, &options)
                              ? keel_object_new(context, sizeof *inputs, clear_inputs)
                              : NULL;
    if (!inputs)
        return NULL;
    keel_object_hold(predictor);
    inputs->context = context;
    inputs->memory = keel_context_memory(context);
    inputs->predictor = predictor;
    inputs->model = model;
    inputs->keeper = (keel_keeper){.memory = inputs->memory, .list = options.keep};
    keel_format(inputs->path.text, sizeof inputs->path.text, "%s", path);

    keel_scope scope = keel_scope_begin(context);
    const char *device = keel_set_default_device(context, "cpu");
    open_reader(inputs, &options);
    keel_check_keeper(&inputs->keeper, path);
    keel_loader *all = inputs->loader;
    inputs->loader = keel_take_over(keel_loader_in_order(all, NULL, ROWS_AT_ONCE));
    keel_loader_free(all);
    keel_set_default_device(context, device);
    keel_scope_end(scope);
    if (keel_ok(context))
        return inputs;
    keel_inputs_free(inputs);
    return NULL;
}

keel_tensor *keel_inputs_next(keel_inputs *inputs) {
    if (!inputs || inputs->has_ended || !keel_ok(inputs->context))
        return NULL;
    keel_drop(inputs->batch);
    keel_scope scope = keel_scope_begin(inputs->context);
    const char *device = keel_set_default_device(inputs->context, "cpu");
    keel_tensor *batch = NULL;
    if (inputs->loader)
        keel_loader_next(inputs->loader, &batch);
    else
        batch = inputs->next(inputs->state);
    inputs->batch = keel_retain(batch);
    inputs->has_ended = !inputs->batch;
    keel_set_default_device(inputs->context, device);
    keel_scope_end(scope);
    return inputs->batch;
}

const char *keel_inputs_name(const keel_inputs *inputs, int64_t row) {
    if (inputs && inputs->name && row >= 0)
        return inputs->name(inputs->state, row);
    return inputs && row >= 0 && row < keel_vocabulary_count(&inputs->names)
               ? keel_vocabulary_text(&inputs->names, row)
               : NULL;
}

const keel_kept_cells *keel_inputs_kept(keel_inputs *inputs) {
    return inputs ? keel_list_kept_cells(&inputs->keeper) : NULL;
}
