/* A Hugging Face model's folder: reading the files beside the weights, and writing it all. */
#include "formats/run_files.h"
#include "generate/language_model.h"
#include "models/pretrained.h"
#include "os/contents.h"
#include "os/json_file.h"
#include "os/lookup.h"
#include "os/path.h"
#include "os/replacement.h"

static const char *const file_names[KEEL_EXTRA_FILES] = {"tokenizer.json",
                                                         "tokenizer_config.json",
                                                         "vocab.json",
                                                         "merges.txt",
                                                         "special_tokens_map.json",
                                                         "added_tokens.json",
                                                         "generation_config.json",
                                                         "chat_template.jinja"};

keel_text *keel_extra_file(keel_language_model *model, const char *name) {
    int i = 0;
    while (i + 1 < KEEL_EXTRA_FILES && strcmp(file_names[i], name) != 0)
        i++;
    return &model->extra_files[i];
}

bool keel_read_extra_files(keel_language_model *model, const char *folder, json_t *config) {
    keel_memory *memory = &model->object.context->memory;
    for (int i = 0; i < KEEL_EXTRA_FILES; i++) {
        keel_path path = keel_join_path(folder, file_names[i]);
        keel_contents *file = keel_finds(memory, path.text)
                                  ? keel_contents_open(memory, path.text, KEEL_MOST_JSON_BYTES)
                                  : NULL;
        if (file && file->size > 0)
            keel_text_add(memory, &model->extra_files[i], (const char *)file->data, file->size);
        keel_contents_release(file);
    }
    keel_restate_class(model->info.tokenizer, keel_extra_file(model, "tokenizer_config.json"));
    keel_read_generation_config(model, folder, config);
    json_t *settings = keel_python_json_load(memory, folder, "tokenizer_config.json");
    const keel_text *template = keel_extra_file(model, "chat_template.jinja");
    keel_read_chat_template(model, template->count > 0 ? template->items
                                                       : keel_json_text(settings, "chat_template"));
    json_decref(settings);
    return memory->error->code == KEEL_OK;
}

static void save_config(keel_language_model *model, keel_replacement *files) {
    static const char *const dtypes[] = {"float32", "bfloat16", "float16", "float64"};
    keel_context *context = model->object.context;
    const char *dtype = dtypes[keel_tensor_dtype(keel_parameter_at(model->info.module, 0))];
    json_t *config = keel_json_parse(&context->error, "the config", model->config.items,
                                     (size_t)model->config.count);
    keel_json_set(&context->error, config, "architectures",
                  json_pack("[s]", model->family->class_name));
    /* Version 5 of transformers renamed it. */
    keel_json_set(&context->error, config, "torch_dtype", json_string(dtype));
    keel_json_set(&context->error, config, "dtype", json_string(dtype));
    if (keel_has_untied_head(model->info.module))
        keel_json_set(&context->error, config, "tie_word_embeddings", json_false());
    keel_text text = {0};
    if (keel_usable(context) && keel_json_append(&context->memory, &text, config, true) &&
        keel_text_append(&context->memory, &text, "\n"))
        keel_replacement_put(files, files->key, text.items, (size_t)text.count);
    keel_free(&context->memory, text.items);
    json_decref(config);
}

bool keel_save_language_model(keel_language_model *model, const char *folder, bool with_weights) {
    keel_context *context = keel_usable_language_model(model);
    if (!context || !folder || !model->family)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "save_language_model: takes a transformer and a folder");
    keel_replacement files;
    if (keel_replacement_begin(&files, &context->memory, folder, "config.json") && with_weights)
        keel_save_transformer(model->info.module, KEEL_PATH(files.staging.text, KEEL_RUN_MODEL));
    /* With the weights goes the earlier model, and so each of its files that this one lacks. */
    for (int i = 0; i < KEEL_EXTRA_FILES; i++)
        if (model->extra_files[i].count > 0 || with_weights)
            keel_replacement_put(&files, file_names[i], model->extra_files[i].items,
                                 (size_t)model->extra_files[i].count);
    save_config(model, &files);
    return keel_replacement_end(&files);
}
