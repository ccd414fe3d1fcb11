/* A model's settings for generating: generation_config.json, or if there is none, config.json. Each
 * one that changes transformers' text is in the info, is applied by logits_processors.c, or is
 * listed as unapplied. */
#include "generate/language_model.h"
#include "models/format_1.h"
#include "os/json_file.h"

#include <math.h>

#define GENERATION "generation_config.json"

/* Those of transformers. */
enum {
    DEFAULT_TOP_K = 50,
    DEFAULT_MAX_LENGTH = 20
};

typedef bool (*check)(const keel_language_info *info, const json_t *value);

static bool is_token(const keel_language_info *info, const json_t *id) {
    return json_is_integer(id) && json_integer_value(id) >= 0 &&
           json_integer_value(id) < info->vocabulary;
}

static bool are_all(const keel_language_info *info, const json_t *list, check holds) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!holds(info, json_array_get(list, i)))
            return false;
    return json_is_array(list);
}

static bool is_count(const keel_language_info *info, const json_t *value) {
    double count = json_number_value(value);
    return json_is_number(value) && count >= 0 && count == floor(count);
}

static bool is_amount(const keel_language_info *info, const json_t *value) {
    return json_is_number(value) && json_number_value(value) >= 0;
}

static bool is_share(const keel_language_info *info, const json_t *value) {
    return is_amount(info, value) && json_number_value(value) <= 1;
}

static bool is_penalty(const keel_language_info *info, const json_t *value) {
    return json_number_value(value) >= 1e-6 && json_number_value(value) <= 1e6;
}

/* transformers passes over an id that the model lacks. */
static bool are_ids(const keel_language_info *info, const json_t *value) {
    return are_all(info, value, is_count);
}

static bool is_sequence(const keel_language_info *info, const json_t *value) {
    return json_array_size(value) > 0 && are_all(info, value, is_token);
}

static bool is_token_or_several(const keel_language_info *info, const json_t *value) {
    return is_token(info, value) || is_sequence(info, value);
}

static bool are_sequences(const keel_language_info *info, const json_t *value) {
    return are_all(info, value, is_sequence);
}

static bool is_bias(const keel_language_info *info, const json_t *value) {
    return is_sequence(info, json_array_get(value, 0)) && json_is_number(json_array_get(value, 1));
}

static bool are_biases(const keel_language_info *info, const json_t *value) {
    return are_all(info, value, is_bias);
}

static bool is_text(const keel_language_info *info, const json_t *value) {
    return json_string_length(value) > 0;
}

static bool is_text_or_several(const keel_language_info *info, const json_t *value) {
    return is_text(info, value) || are_all(info, value, is_text);
}

static bool is_exact_cache(const keel_language_info *info, const json_t *value) {
    return json_is_string(value) && !strstr(json_string_value(value), "quantized");
}

/* One with no check is applied only at the number that changes nothing. */
static const struct {
    const char *key;
    check can_apply;
    double neutral;
} settings[] = {{"bad_words_ids", are_sequences},
                {"begin_suppress_tokens", are_ids},
                {"cache_implementation", is_exact_cache},
                {"constraints"},
                {"dola_layers"},
                {"encoder_no_repeat_ngram_size", is_count},
                {"encoder_repetition_penalty", is_penalty},
                {"epsilon_cutoff"},
                {"eta_cutoff"},
                {"exponential_decay_length_penalty"},
                {"force_bos_token_to_be_generated"},
                {"force_words_ids"},
                {"forced_bos_token_id", is_token},
                {"forced_eos_token_id", is_token_or_several},
                {"guidance_scale", NULL, 1},
                {"max_length", is_count},
                {"max_new_tokens", is_count},
                {"max_time"},
                {"min_length", is_count},
                {"min_new_tokens", is_count},
                {"min_p", is_share},
                {"no_repeat_ngram_size", is_count},
                {"num_beams", NULL, 1},
                {"num_return_sequences", NULL, 1},
                {"penalty_alpha"},
                {"repetition_penalty", is_penalty},
                {"sequence_bias", are_biases},
                {"stop_strings", is_text_or_several},
                {"suppress_tokens", are_ids},
                {"temperature", is_amount},
                {"token_healing"},
                {"top_h"},
                {"top_k", is_count},
                {"top_p", is_share},
                {"typical_p", NULL, 1},
                {"watermarking_config"}};

/* The settings that are left are sound. */
static void list_unapplied(keel_language_model *model) {
    keel_text *list = &model->generation_config.unapplied;
    for (int i = 0; i < KEEL_COUNT(settings); i++) {
        const char *key = settings[i].key;
        const json_t *value = json_object_get(model->generation_config.settings, key);
        if (!value || (settings[i].can_apply && settings[i].can_apply(&model->info, value)))
            continue;
        if (json_is_number(value)
                ? settings[i].can_apply || json_number_value(value) != settings[i].neutral
                : keel_json_is_set(model->generation_config.settings, key))
            keel_text_append(&model->object.context->memory, list, "%s%s",
                             list->count > 0 ? ", " : "", key);
        json_object_del(model->generation_config.settings, key);
    }
    model->info.unapplied = list->items;
}

double keel_generation_number(const keel_language_model *model, const char *key, double usual) {
    const json_t *value = json_object_get(model->generation_config.settings, key);
    return json_is_number(value) ? fmin(json_number_value(value), INT32_MAX) : usual;
}

const json_t *keel_generation_item(const keel_language_model *model, const char *key,
                                   size_t index) {
    const json_t *value = json_object_get(model->generation_config.settings, key);
    return json_is_array(value) ? json_array_get(value, index) : index == 0 ? value : NULL;
}

void keel_add_end_token(keel_language_model *model, int64_t id) {
    keel_ids *tokens = &model->generation_config.end_tokens;
    (void)KEEL_PUSH(&model->object.context->memory, tokens, id);
    model->info.end_count = tokens->count;
    model->info.end_tokens = tokens->items;
}

/* A ChatML model's first token opens a turn, and is no start for plain text. */
static void read_tokens(keel_language_model *model, bool is_format_1) {
    keel_language_info *info = &model->info;
    keel_memory *memory = &model->object.context->memory;
    const json_t *start = json_object_get(model->generation_config.settings, "bos_token_id"), *one;
    for (size_t i = 0; (one = keel_generation_item(model, "eos_token_id", i)); i++)
        if (is_token(info, one))
            keel_add_end_token(model, json_integer_value(one));
    int64_t separator = keel_find_token(info->tokenizer, "<|endoftext|>");
    bool starts = is_token(info, start) && !is_format_1 &&
                  json_integer_value(start) != keel_find_token(info->tokenizer, "<|im_start|>");
    info->start_token = !starts && separator >= 0 && separator < info->vocabulary ? separator
                        : is_token(info, start)
                            ? json_integer_value(start)
                            : keel_larger(keel_find_token(info->tokenizer, "\n"), 0);
    for (size_t i = 0; (one = keel_generation_item(model, "stop_strings", i)); i++)
        (void)KEEL_PUSH(memory, &model->generation_config.stops, json_string_value(one));
}

void keel_read_generation_config(keel_language_model *model, const char *folder, json_t *config) {
    keel_memory *memory = &model->object.context->memory;
    keel_language_info *info = &model->info;
    json_t *generation = keel_python_json_load(memory, folder, GENERATION);
    bool is_format_1 = keel_is_format_1_run(memory, folder);
    model->generation_config.settings =
        is_format_1 ? keel_generation_config_of_format_1(memory->error, generation, config)
                    : json_copy(generation ? generation : config);
    if (!model->generation_config.settings)
        keel_error_set(memory->error, KEEL_ERROR_MEMORY, "out of memory for JSON");
    else if (is_format_1 && !generation)
        keel_json_append(memory, keel_extra_file(model, GENERATION),
                         model->generation_config.settings, true);
    /* Old versions of transformers wrote all their defaults into config.json. */
    if (!generation && keel_generation_number(model, "max_length", 0) == DEFAULT_MAX_LENGTH)
        json_object_del(model->generation_config.settings, "max_length");
    json_decref(generation);
    list_unapplied(model);
    read_tokens(model, is_format_1);
    info->samples = keel_json_is_set(model->generation_config.settings, "do_sample");
    info->temperature = keel_generation_number(model, "temperature", 1);
    info->top_p = keel_generation_number(model, "top_p", 1);
    info->repetition_penalty = keel_generation_number(model, "repetition_penalty", 1);
    info->top_k =
        (int64_t)keel_generation_number(model, "top_k", info->samples ? DEFAULT_TOP_K : 0);
    info->max_new_tokens = (int64_t)keel_generation_number(model, "max_new_tokens", 0);
    info->max_length = (int64_t)keel_generation_number(model, "max_length", 0);
}
