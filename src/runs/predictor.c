/* Making a predictor from a description, a folder or another predictor. */
#include "runs/predictor.h"

#include "encoders/encoder.h"
#include "formats/run_files.h"
#include "nn/module.h"
#include "os/lookup.h"
#include "os/replacement.h"

#define ENCODER "encoder" /* the architecture */
#define HUGGING_FACE_CONFIG "config.json"

static void clear_predictor(keel_object *object) {
    keel_predictor *predictor = (keel_predictor *)object;
    for (int kind = 0; kind < KEEL_ANSWER_KINDS; kind++)
        keel_object_release(predictor->steps[kind]);
    keel_storage_release(object->context, predictor->arena);
    keel_object_release(predictor->info.module);
    keel_object_release(predictor->info.encoder);
    keel_free(&object->context->memory, predictor->values.items);
    keel_free(&object->context->memory, predictor->tagged);
    keel_clear_transform(object->context, &predictor->inputs);
    keel_clear_scaling(&predictor->targets);
    keel_free(&object->context->memory, predictor->classes.items);
    keel_free(&object->context->memory, predictor->description_text.items);
    if (!predictor->borrows_description)
        json_decref(predictor->description);
}

void keel_predictor_free(keel_predictor *predictor) {
    keel_object_disown(predictor);
}

static bool read_outputs(keel_predictor *predictor, const char *source) {
    keel_context *context = predictor->object.context;
    const json_t *outputs = json_object_get(predictor->description, "outputs"),
                 *classes = json_object_get(outputs, "classes");
    keel_predictor_info *info = &predictor->info;
    info->output_count =
        (int64_t)json_array_size(classes ? classes : json_object_get(outputs, "mean"));
    if (info->output_count == 0)
        return KEEL_REFUSE(context, KEEL_ERROR_FORMAT,
                           "%s: the outputs need \"classes\" or a \"mean\"", source);
    if (!classes)
        return keel_read_scaling(context, source, outputs, info->output_count, info->format_version,
                                 &predictor->targets);
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        if (!name || !KEEL_PUSH(&context->memory, &predictor->classes, name))
            return KEEL_REFUSE(context, KEEL_ERROR_FORMAT, "%s: the classes must be strings",
                               source);
    }
    info->class_count = predictor->classes.count;
    info->class_names = predictor->classes.items;
    return true;
}

static bool read_transforms(keel_predictor *predictor, const char *source) {
    keel_predictor_info *info = &predictor->info;
    keel_transform *inputs = &predictor->inputs;
    bool takes_rows = keel_takes_rows(predictor->input_kind);
    if (((takes_rows || json_object_get(predictor->description, "outputs")) &&
         !read_outputs(predictor, source)) ||
        (takes_rows && !keel_read_transform(predictor->object.context, source,
                                            json_object_get(predictor->description, "inputs"),
                                            info->format_version, inputs)))
        return false;
    info->column_count = inputs->names.count;
    info->column_names = inputs->names.items;
    info->column_kinds = inputs->kinds.items;
    info->input_columns = inputs->input_columns.items;
    info->rank = inputs->shape.rank;
    memcpy(info->shape, inputs->shape.sizes, sizeof info->shape);
    info->feature_count = inputs->features;
    return true;
}

/* It always gets its first values, since it may hold tensors that no file has. */
static void build_own(keel_predictor *predictor, const char *source, keel_model_builder own) {
    keel_context *context = predictor->object.context;
    predictor->info.architecture = "";
    predictor->input_kind = KEEL_TAKES_SHAPED_ROWS;
    const json_t *inputs = json_object_get(predictor->description, "inputs");
    if (!json_object_get(inputs, "columns") && !json_object_get(inputs, "shape"))
        keel_raise(context, KEEL_ERROR_FORMAT,
                   "%s: has no transforms of a table, arrays or labelled images. A model of other "
                   "data needs no predictor: use keel_save_module and keel_load_module.",
                   source);
    if (!keel_usable(context) || !read_transforms(predictor, source))
        return;
    keel_module *module = own.function(context, &predictor->info, own.user);
    if (keel_module_context(module) == context)
        predictor->info.module = keel_object_take(module);
    else
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "predictor: the function gave no model, or one of another context");
}

static void build_described(keel_predictor *predictor, const char *source, bool skips_init) {
    keel_context *context = predictor->object.context;
    const json_t *model = json_object_get(predictor->description, "model");
    keel_predictor_info *info = &predictor->info;
    info->architecture = keel_json_text(model, "architecture");
    const keel_architecture *architecture = keel_find_architecture(info->architecture);
    if (!*info->architecture)
        keel_raise(
            context, KEEL_ERROR_FORMAT,
            "%s: names no architecture, as the run of a program's own model does not. %s", source,
            json_object_get(predictor->description, "inputs")
                ? "That program gives its model to keel_open_run_with or keel_predictor_new_with."
                : "Build that model, and give it the run's weights with keel_load_module.");
    if (!architecture) {
        keel_raise(context, KEEL_ERROR_FORMAT, "%s: this keel has no architecture \"%s\"", source,
                   info->architecture);
        return;
    }
    predictor->input_kind = architecture->input_kind;
    predictor->pads_rows = architecture->pads_rows;
    if (!read_transforms(predictor, source))
        return;
    bool skipped_init = keel_set_skip_init(context, skips_init);
    info->module = keel_object_take(architecture->build(
        &(keel_blueprint){.context = context,
                          .source = source,
                          .model = model,
                          .inputs = json_object_get(predictor->description, "inputs"),
                          .info = info,
                          .features = info->feature_count}));
    keel_set_skip_init(context, skipped_init);
    /* A build that fails may leave layers that never got a parent. */
    while (context->objects != &predictor->object)
        keel_object_disown(context->objects);
}

static keel_predictor *finish(keel_predictor *predictor) {
    if (keel_usable_predictor(predictor))
        return predictor;
    keel_predictor_free(predictor);
    return NULL;
}

static keel_predictor *new_predictor(keel_context *context, int64_t format_version) {
    keel_predictor *predictor =
        keel_usable(context) ? keel_object_new(context, sizeof *predictor, clear_predictor) : NULL;
    if (predictor)
        predictor->info.format_version = format_version;
    return predictor;
}

static void build_model(keel_predictor *predictor, const char *source, keel_model_builder own) {
    predictor->builder = own;
    if (own.function)
        build_own(predictor, source, own);
    else
        build_described(predictor, source, own.skips_init);
    keel_error_blame_file(&predictor->object.context->error, source);
}

static keel_predictor *from_description(keel_context *context, json_t *description,
                                        int64_t format_version, const char *source,
                                        keel_model_builder own) {
    keel_predictor *predictor = new_predictor(context, format_version);
    if (predictor) {
        predictor->description = json_incref(description);
        build_model(predictor, source, own);
    }
    return finish(predictor);
}

/* It may be NULL after an error. */
static void take_encoder(keel_predictor *predictor, keel_encoder *encoder) {
    const keel_encoder_info *model = keel_encoder_describe(encoder);
    if (!model)
        return;
    keel_object_hold(model->module);
    encoder->serves_predictor = true;
    const keel_picture_rules *rules = model->picture_rules;
    bool has_classes = model->head != KEEL_HEAD_VALUES;
    predictor->input_kind = KEEL_TAKES_ITS_OWN;
    predictor->info = (keel_predictor_info){
        .architecture = ENCODER,
        .module = model->module,
        .rank = rules ? 3 : 0,
        .shape = {rules ? rules->height : 0, rules ? rules->width : 0, rules ? 3 : 0},
        .class_count = has_classes ? model->label_count : 0,
        .class_names = has_classes ? model->labels : NULL,
        .output_count = model->label_count,
        .format_version = predictor->info.format_version,
        .encoder = keel_object_take(encoder)};
}

/* `run` is the folder's run.json; or NULL. */
static keel_predictor *from_encoder_folder(keel_context *context, const char *folder,
                                           const json_t *run, const keel_encoder_options *options) {
    keel_predictor *predictor =
        new_predictor(context, run ? keel_run_format(run) : KEEL_RUN_FORMAT);
    if (!predictor)
        return NULL;
    predictor->description = run ? json_incref(json_object_get(run, "description")) : json_object();
    if (!predictor->description)
        keel_raise(context, KEEL_ERROR_MEMORY, "out of memory for the run's description");
    take_encoder(predictor, keel_open_encoder(context, folder, options));
    return finish(predictor);
}

keel_predictor *keel_share_predictor(keel_context *context, const keel_predictor *original) {
    if (!original)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "share_predictor: the original is NULL");
    keel_predictor *predictor = new_predictor(context, original->info.format_version);
    if (!predictor)
        return NULL;
    predictor->description = original->description;
    predictor->borrows_description = true;
    keel_device *device = keel_work_on(context, context->cpu);
    if (original->info.encoder) {
        take_encoder(predictor, keel_share_encoder(context, original->info.encoder));
    } else {
        keel_model_builder own = original->builder;
        own.skips_init = true;
        build_model(predictor, "share_predictor", own);
        keel_lend_weights(predictor->info.module, original->info.module);
        keel_set_training(predictor->info.module, false);
    }
    context->device = device;
    return finish(predictor);
}

keel_predictor *keel_predictor_new(keel_context *context, const char *description) {
    return keel_predictor_new_with(context, description, NULL, NULL);
}

keel_predictor *keel_predictor_new_with(keel_context *context, const char *description,
                                        keel_model_function build, void *user) {
    if (!keel_usable(context) || !description)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "predictor: the description is NULL");
    const char *source = "the description";
    json_t *parsed = keel_json_parse(&context->error, source, description, strlen(description));
    bool is_old = json_integer_value(json_object_get(parsed, "format_version")) == 1;
    keel_predictor *predictor =
        from_description(context, parsed, is_old ? 1 : KEEL_RUN_FORMAT, source,
                         (keel_model_builder){.function = build, .user = user});
    json_decref(parsed);
    return predictor;
}

static bool has_file(keel_context *context, const char *folder, const char *name) {
    return keel_finds(&context->memory, KEEL_PATH(folder, name));
}

static void check_weights(keel_context *context, const char *folder) {
    if (!has_file(context, folder, KEEL_RUN_MODEL))
        keel_raise(context, KEEL_ERROR_FILE,
                   "%s: the run has saved no weights yet; train it with --resume", folder);
}

static bool check_folder(keel_context *context, const char *folder) {
    if (!keel_usable(context) || !folder)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "open_run: the folder is NULL");
    if (!keel_finish_replacement(&context->error, folder, KEEL_RUN_JSON))
        return false;
    return !has_file(context, folder, KEEL_ADAPTER_CONFIG) ||
           has_file(context, folder, KEEL_RUN_MODEL) ||
           KEEL_REFUSE(context, KEEL_ERROR_FORMAT,
                       "%s: holds only a LoRA adapter. Use keel generate; or from C, "
                       "keel_open_language_model or keel_load_adapter.",
                       folder);
}

static bool is_run_of_encoder(const json_t *run) {
    return keel_json_text_is(json_object_get(json_object_get(run, "description"), "model"),
                             "architecture", ENCODER);
}

static keel_predictor *from_run(keel_context *context, const char *folder, const json_t *run,
                                keel_model_builder own) {
    keel_predictor *predictor =
        from_description(context, json_object_get(run, "description"), keel_run_format(run),
                         KEEL_PATH(folder, KEEL_RUN_JSON), own);
    if (!predictor)
        return NULL;
    check_weights(context, folder);
    keel_load_module(predictor->info.module, KEEL_PATH(folder, KEEL_RUN_MODEL));
    keel_set_training(predictor->info.module, false);
    return finish(predictor);
}

/* With no builder, only an encoder will do. */
static keel_predictor *open_folder(keel_context *context, const char *folder,
                                   const keel_model_builder *own,
                                   const keel_encoder_options *options) {
    if (!check_folder(context, folder))
        return NULL;
    bool may_be_encoder = !own || !own->function;
    if (may_be_encoder && !has_file(context, folder, KEEL_RUN_JSON) &&
        has_file(context, folder, HUGGING_FACE_CONFIG))
        return from_encoder_folder(context, folder, NULL, options);
    json_t *run = keel_load_run_json(&context->memory, folder);
    keel_predictor *predictor = NULL;
    if (may_be_encoder && is_run_of_encoder(run)) {
        check_weights(context, folder);
        predictor = from_encoder_folder(context, folder, run, options);
    } else if (own) {
        predictor = from_run(context, folder, run, *own);
    } else {
        keel_raise(context, KEEL_ERROR_FORMAT,
                   "%s: is not a run of an encoder, as those of text, image and tagger --from are",
                   folder);
    }
    json_decref(run);
    return predictor;
}

keel_predictor *keel_open_run(keel_context *context, const char *folder) {
    return keel_open_run_with(context, folder, NULL, NULL);
}

keel_predictor *keel_open_run_with(keel_context *context, const char *folder,
                                   keel_model_function build, void *user) {
    return open_folder(context, folder,
                       &(keel_model_builder){.function = build, .user = user, .skips_init = true},
                       NULL);
}

keel_predictor *keel_open_encoder_run(keel_context *context, const char *folder,
                                      const keel_encoder_options *options) {
    return open_folder(context, folder, NULL, options);
}

const keel_predictor_info *keel_predictor_describe(const keel_predictor *predictor) {
    return predictor ? &predictor->info : NULL;
}

const char *keel_predictor_description(keel_predictor *predictor) {
    keel_context *context = keel_usable_predictor(predictor);
    if (!context)
        return NULL;
    keel_text *text = &predictor->description_text;
    if (text->count > 0 ||
        keel_json_append_exactly(&context->memory, text, predictor->description, false))
        return text->items;
    text->count = 0;
    return NULL;
}
