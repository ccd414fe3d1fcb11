/* What a GGUF holds beside the transformer: the tokenizer, the chat template, the end tokens and
 * the settings for sampling. */
#include "text/gguf_file.h"
#include "generate/language_model.h"
#include "models/gguf_model.h"
#include "text/tokenizer_gguf.h"

#define SAMPLING "general.sampling."
#define START_KEY "tokenizer.ggml.bos_token_id"

static const char *const end_keys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};

/* Most files name one end token, and count on llama.cpp to know the others by their text. */
static const char *const usual_ends[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",
                                         "<|eot_id|>",    "<|eom_id|>",      "<|end|>",
                                         "<end_of_turn>"};

static const struct {
    const char *key;
    const char *setting; /* in generation_config.json; NULL if keel lacks it */
    bool turns_sampling_on;
} sampling_keys[] = {
    {.key = SAMPLING "temp", .setting = "temperature", .turns_sampling_on = true},
    {.key = SAMPLING "top_k", .setting = "top_k", .turns_sampling_on = true},
    {.key = SAMPLING "top_p", .setting = "top_p", .turns_sampling_on = true},
    {.key = SAMPLING "min_p", .setting = "min_p", .turns_sampling_on = true},
    {.key = SAMPLING "penalty_repeat", .setting = "repetition_penalty"},
    {.key = SAMPLING "mirostat"},
    {.key = SAMPLING "xtc_probability"},
};

json_t *keel_read_gguf_config(keel_context *context, const char *path, json_t **metadata) {
    keel_dictionary *file = keel_read_gguf(context, path, metadata);
    json_t *config = keel_config_from_gguf(file, *metadata);
    keel_dictionary_free(file);
    if (!config)
        return NULL;
    /* Some families' defaults are the ids of their own tokenizers. */
    json_t *start = json_object_get(*metadata, START_KEY),
           *end = json_object_get(*metadata, end_keys[0]);
    keel_json_set(&context->error, config, "bos_token_id",
                  start ? json_incref(start) : json_null());
    keel_json_set(&context->error, config, "eos_token_id", end ? json_incref(end) : json_null());
    keel_json_set(&context->error, config, "pad_token_id", json_null());
    return config;
}

static void add_end(keel_error *error, json_t *ends, int64_t id) {
    for (size_t i = 0; i < json_array_size(ends); i++)
        if (json_integer_value(json_array_get(ends, i)) == id)
            return;
    keel_json_push(error, ends, json_integer(id));
}

static json_t *list_ends(const keel_language_model *model, const json_t *metadata) {
    keel_error *error = &model->object.context->error;
    const keel_tokenizer *tokenizer = model->info.tokenizer;
    json_t *ends = json_array();
    for (int i = 0; i < KEEL_COUNT(end_keys); i++)
        if (json_is_integer(json_object_get(metadata, end_keys[i])))
            add_end(error, ends, json_integer_value(json_object_get(metadata, end_keys[i])));
    for (int i = 0; i < KEEL_COUNT(usual_ends); i++) {
        int64_t id = keel_find_token(tokenizer, usual_ends[i]);
        if (id >= 0 && tokenizer->tokens.items[id].is_special)
            add_end(error, ends, id);
    }
    return ends;
}

static void read_generation(keel_language_model *model, const char *path, const json_t *metadata) {
    keel_memory *memory = &model->object.context->memory;
    json_t *settings = json_object(), *start = json_object_get(metadata, START_KEY);
    if (start)
        keel_json_set(memory->error, settings, "bos_token_id", json_incref(start));
    keel_json_set(memory->error, settings, "eos_token_id", list_ends(model, metadata));
    keel_text *unapplied = &model->generation_config.unapplied;
    for (int i = 0; i < KEEL_COUNT(sampling_keys); i++) {
        json_t *value = json_object_get(metadata, sampling_keys[i].key);
        if (value && sampling_keys[i].turns_sampling_on)
            keel_json_set(memory->error, settings, "do_sample", json_true());
        if (value && sampling_keys[i].setting)
            keel_json_set(memory->error, settings, sampling_keys[i].setting, json_incref(value));
        else if (keel_json_is_set(metadata, sampling_keys[i].key))
            keel_text_append(memory, unapplied, "%s%s", unapplied->count > 0 ? ", " : "",
                             sampling_keys[i].key);
    }
    if (memory->error->code == KEEL_OK &&
        keel_json_append(memory, keel_extra_file(model, "generation_config.json"), settings, true))
        keel_read_generation_config(model, path, settings);
    json_decref(settings);
}

bool keel_read_gguf_extras(keel_language_model *model, const char *path, const json_t *metadata) {
    keel_context *context = model->object.context;
    keel_memory *memory = &context->memory;
    json_t *settings;
    model->info.tokenizer = keel_object_take(keel_tokenizer_of_gguf(
        context, path, metadata, &settings, keel_extra_file(model, "tokenizer.json")));
    if (keel_usable(context) &&
        keel_json_append(memory, keel_extra_file(model, "tokenizer_config.json"), settings, true))
        read_generation(model, path, metadata);
    if (keel_usable(context))
        keel_read_chat_template(model, path, settings);
    json_decref(settings);
    return keel_usable(context);
}

/* The tokenizer's own end token comes first, since a template writes it; then that of a turn. */
static void describe_ends(const keel_language_model *model, json_t *metadata) {
    keel_error *error = &model->object.context->error;
    const keel_language_info *info = &model->info;
    const json_t *own = json_object_get(metadata, end_keys[0]);
    json_t *ends = json_array();
    if (own)
        add_end(error, ends, json_integer_value(own));
    if (own && model->chat_template && model->chat_template->end_of_turn >= 0)
        add_end(error, ends, model->chat_template->end_of_turn);
    for (int64_t i = 0; i < info->end_count; i++)
        add_end(error, ends, info->end_tokens[i]);
    for (size_t i = 0; i < json_array_size(ends) && i < (size_t)KEEL_COUNT(end_keys); i++)
        keel_json_set(error, metadata, end_keys[i], json_incref(json_array_get(ends, i)));
    json_decref(ends);
}

/* keel's defaults are stated too, since llama.cpp has others. */
static void describe_sampling(const keel_language_model *model, json_t *metadata) {
    keel_error *error = &model->object.context->error;
    const keel_language_info *info = &model->info;
    if (info->repetition_penalty != 1)
        keel_json_set(error, metadata, SAMPLING "penalty_repeat",
                      json_real(info->repetition_penalty));
    if (!info->samples)
        return;
    keel_json_set(error, metadata, SAMPLING "temp", json_real(info->temperature));
    keel_json_set(error, metadata, SAMPLING "top_k", json_integer(info->top_k));
    keel_json_set(error, metadata, SAMPLING "top_p", json_real(info->top_p));
    keel_json_set(error, metadata, SAMPLING "min_p",
                  json_real(keel_generation_number(model, "min_p", 0)));
}

static void describe_generation(const keel_language_model *model, json_t *metadata) {
    keel_error *error = &model->object.context->error;
    const char *template = keel_chat_template_text(model->chat_template);
    if (template)
        keel_json_set(error, metadata, KEEL_GGUF_TEMPLATE_KEY, keel_json_string(template));
    if (template && model->chat_template->for_tools.text)
        keel_json_set(error, metadata, KEEL_GGUF_TEMPLATE_KEY ".tool_use",
                      json_deep_copy(model->chat_template->for_tools.text));
    if (!json_object_get(metadata, START_KEY))
        keel_json_set(error, metadata, START_KEY, json_integer(model->info.start_token));
    describe_ends(model, metadata);
    describe_sampling(model, metadata);
}

bool keel_export_gguf(keel_language_model *model, const char *path, int64_t weights) {
    keel_context *context = keel_usable_language_model(model);
    if (!context || !path || !model->family || !model->info.tokenizer)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "export_gguf: takes a transformer that has a tokenizer, and a path");
    const keel_block_format *format = keel_block_format_of(weights);
    if (format ? !format->pack : weights < -1 || weights > KEEL_F16)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "export_gguf: the weights must be f32, bf16, f16, q8_0, q4_0 or -1");
    json_t *metadata = json_object();
    json_t *tokenizer =
        keel_describe_for_gguf(context, path, model->family,
                               keel_transformer_spec_of(model->info.module), metadata)
            ? keel_tokenizer_to_gguf(model->info.tokenizer, path, model->info.vocabulary)
            : NULL;
    if (tokenizer && json_object_update(metadata, tokenizer) != 0)
        keel_raise(context, KEEL_ERROR_MEMORY, "out of memory for JSON");
    json_decref(tokenizer);
    if (keel_usable(context))
        describe_generation(model, metadata);
    if (keel_usable(context))
        keel_save_transformer_gguf(model->info.module, model->family, metadata, path, weights);
    json_decref(metadata);
    return keel_usable(context);
}
