/* A Hugging Face model's folder: reading the files beside the weights, and writing it all. */
#include "base/path.h"
#include "base/python_json.h"
#include "base/replacement.h"
#include "base/run_files.h"
#include "language/model.h"

static const char *const companions[KEEL_COMPANIONS] = {"tokenizer.json",
                                                        "tokenizer_config.json",
                                                        "vocab.json",
                                                        "merges.txt",
                                                        "special_tokens_map.json",
                                                        "added_tokens.json",
                                                        "generation_config.json",
                                                        "chat_template.jinja"};

keel_text *keel_companion(keel_language_model *model, const char *name) {
    int i = 0;
    while (i + 1 < KEEL_COMPANIONS && strcmp(companions[i], name) != 0)
        i++;
    return &model->companions[i];
}

/* A setting of generation_config.json, or else of config.json. */
static const json_t *advice(const json_t *const files[2], const char *key) {
    const json_t *value = json_object_get(files[0], key);
    return value && !json_is_null(value) ? value : json_object_get(files[1], key);
}

static double advised_real(const json_t *const files[2], const char *key, double usual) {
    return json_is_number(advice(files, key)) ? json_number_value(advice(files, key)) : usual;
}

static bool is_token(const keel_language_info *info, const json_t *id) {
    return json_is_integer(id) && json_integer_value(id) >= 0 &&
           json_integer_value(id) < info->vocabulary;
}

static void list_unapplied(keel_language_model *model, const json_t *const files[2]) {
    /* Each with the value at which it changes nothing. */
    static const struct {
        const char *key;
        double neutral;
    } settings[] = {{"bad_words_ids"},
                    {"begin_suppress_tokens"},
                    {"dola_layers"},
                    {"epsilon_cutoff"},
                    {"eta_cutoff"},
                    {"exponential_decay_length_penalty"},
                    {"force_words_ids"},
                    {"forced_bos_token_id", -1},
                    {"forced_eos_token_id", -1},
                    {"guidance_scale", 1},
                    {"min_length"},
                    {"min_new_tokens"},
                    {"min_p"},
                    {"no_repeat_ngram_size"},
                    {"num_beams", 1},
                    {"penalty_alpha"},
                    {"sequence_bias"},
                    {"stop_strings"},
                    {"suppress_tokens"},
                    {"top_h"},
                    {"typical_p", 1},
                    {"watermarking_config"}};
    keel_text *list = &model->unapplied;
    for (int i = 0; i < KEEL_COUNT(settings); i++) {
        const char *key = settings[i].key;
        if (json_is_number(advice(files, key))
                ? json_number_value(advice(files, key)) != settings[i].neutral
                : keel_json_is_set(files[0], key) || keel_json_is_set(files[1], key))
            keel_text_append(&model->object.context->memory, list, "%s%s",
                             list->count > 0 ? ", " : "", key);
    }
    model->info.unapplied = list->items;
}

static void read_advice(keel_language_model *model, const json_t *const files[2]) {
    keel_language_info *info = &model->info;
    const json_t *ends = advice(files, "eos_token_id"), *start = advice(files, "bos_token_id");
    for (size_t i = 0; i < (json_is_array(ends) ? json_array_size(ends) : 1); i++) {
        const json_t *id = json_is_array(ends) ? json_array_get(ends, i) : ends;
        if (is_token(info, id))
            (void)KEEL_PUSH(&model->object.context->memory, &model->end_tokens,
                            json_integer_value(id));
    }
    /* A ChatML model's first token opens a turn, and is no start for plain text. */
    int64_t separator = keel_find_token(info->tokenizer, "<|endoftext|>");
    info->start_token = separator >= 0 && separator < info->vocabulary ? separator
                        : is_token(info, start)
                            ? json_integer_value(start)
                            : keel_larger(keel_find_token(info->tokenizer, "\n"), 0);
    info->end_count = model->end_tokens.count;
    info->end_tokens = model->end_tokens.items;
    info->temperature = advised_real(files, "temperature", 1);
    info->top_p = advised_real(files, "top_p", 1);
    info->repetition_penalty = advised_real(files, "repetition_penalty", 1);
    info->top_k = json_integer_value(advice(files, "top_k"));
    list_unapplied(model, files);
}

bool keel_read_companions(keel_language_model *model, const char *folder, const json_t *config) {
    keel_memory *memory = &model->object.context->memory;
    for (int i = 0; i < KEEL_COMPANIONS; i++) {
        keel_path path = keel_join_path(folder, companions[i]);
        keel_contents *file = keel_exists(path.text)
                                  ? keel_contents_open(memory, path.text, KEEL_MOST_JSON_BYTES)
                                  : NULL;
        if (file && file->size > 0)
            keel_text_add(memory, &model->companions[i], (const char *)file->data, file->size);
        keel_contents_release(file);
    }
    keel_restate_class(model->info.tokenizer, keel_companion(model, "tokenizer_config.json"));
    json_t *generation = keel_python_json_load(memory, folder, "generation_config.json"),
           *settings = keel_python_json_load(memory, folder, "tokenizer_config.json");
    read_advice(model, (const json_t *[]){generation, config});
    const keel_text *template = keel_companion(model, "chat_template.jinja");
    keel_read_chat_template(model, template->count > 0 ? template->items
                                                       : keel_json_text(settings, "chat_template"));
    json_decref(generation);
    json_decref(settings);
    return memory->error->code == KEEL_OK;
}

static void save_config(keel_language_model *model, keel_replacement *files) {
    static const char *const dtypes[] = {"float32", "bfloat16", "float16", "float64"};
    keel_context *context = model->object.context;
    const char *dtype = dtypes[keel_tensor_dtype(keel_parameter_at(model->info.module, 0))];
    json_t *config = keel_json_parse(&context->error, "the config", model->config_text.items,
                                     (size_t)model->config_text.count);
    keel_json_set(
        &context->error, config, "architectures",
        json_pack("[s]", model->config.is_llama ? "LlamaForCausalLM" : "GPT2LMHeadModel"));
    /* Version 5 of transformers renamed it. */
    keel_json_set(&context->error, config, "torch_dtype", json_string(dtype));
    keel_json_set(&context->error, config, "dtype", json_string(dtype));
    keel_text text = {0};
    if (keel_usable(context) && keel_json_append(&context->memory, &text, config, true) &&
        keel_text_append(&context->memory, &text, "\n"))
        keel_replacement_put(files, files->key, text.items, (size_t)text.count);
    keel_free(&context->memory, text.items);
    json_decref(config);
}

bool keel_save_language_model(keel_language_model *model, const char *folder, bool with_weights) {
    keel_context *context = keel_usable_language_model(model);
    if (!context || !folder || !keel_is_transformer(model))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "save_language_model: takes a transformer and a folder");
    keel_replacement files;
    if (keel_replacement_begin(&files, &context->memory, folder, "config.json") && with_weights)
        keel_save_module(model->info.module, KEEL_PATH(files.staging.text, KEEL_RUN_MODEL));
    /* With the weights goes the earlier model, and so each of its files that this one lacks. */
    for (int i = 0; i < KEEL_COMPANIONS; i++)
        if (model->companions[i].count > 0 || with_weights)
            keel_replacement_put(&files, companions[i], model->companions[i].items,
                                 (size_t)model->companions[i].count);
    save_config(model, &files);
    return keel_replacement_end(&files);
}
