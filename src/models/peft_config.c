/* Reading adapter_config.json. */
#include "base/number.h"
#include "models/peft.h"
#include "os/json_file.h"
#include "os/lookup.h"

enum {
    USUAL_RANK = 8,
    USUAL_ALPHA = 8,
    MOST_PATTERNS = 4096,
    LONGEST_PATTERN = 1 << 14
};

/* Those that are read, and those that change no result once the weights are there. Any other key
 * that is set asks for a variant of LoRA. */
static const char *const known_keys[] = {"alpha_pattern",
                                         "auto_mapping",
                                         "base_model_name_or_path",
                                         "bias",
                                         "eva_config",
                                         "exclude_modules",
                                         "fan_in_fan_out",
                                         "inference_mode",
                                         "init_lora_weights",
                                         "layers_pattern",
                                         "layers_to_transform",
                                         "lora_alpha",
                                         "lora_dropout",
                                         "megatron_core",
                                         "merge_weights",
                                         "modules_to_save",
                                         "peft_type",
                                         "peft_version",
                                         "qalora_group_size",
                                         "r",
                                         "rank_pattern",
                                         "revision",
                                         "runtime_config",
                                         "target_modules",
                                         "task_type",
                                         "unsloth_fixed",
                                         "use_rslora"};

/* The others, such as PiSSA, also change the base's weights. */
static const char *const plain_initializations[] = {"", "gaussian", "eva", "orthogonal"};

static bool is_among(const char *text, int count, const char *const *texts) {
    for (int i = 0; i < count; i++)
        if (strcmp(texts[i], text) == 0)
            return true;
    return false;
}

static bool refuse(const keel_peft_config *self, const char *key, const char *need) {
    return keel_error_set(self->memory->error, KEEL_ERROR_FORMAT, "%s: \"%s\" must be %s",
                          self->source.text, key, need);
}

static void check_variant(const keel_peft_config *self) {
    keel_error *error = self->memory->error;
    const char *source = self->source.text, *key;
    const char *type = keel_json_text(self->file, "peft_type"),
               *bias = keel_json_text(self->file, "bias"),
               *initialization = keel_json_text(self->file, "init_lora_weights");
    if (!*type)
        refuse(self, "peft_type", "\"LORA\"");
    if (strcmp(type, "LORA") != 0)
        keel_error_set_lack(error, source, "the peft_type", type);
    if (*bias && strcmp(bias, "none") != 0)
        keel_error_set_lack(error, source, "LoRA with the bias", bias);
    if (!is_among(initialization, KEEL_COUNT(plain_initializations), plain_initializations))
        keel_error_set_lack(error, source, "LoRA with the init_lora_weights", initialization);
    json_t *value;
    json_object_foreach(self->file, key, value) {
        if (keel_json_is_set(self->file, key) && !is_among(key, KEEL_COUNT(known_keys), known_keys))
            keel_error_set_lack(error, source, "LoRA with the option", key);
    }
}

static int64_t read_rank(const keel_peft_config *self, const char *key, const json_t *value) {
    json_int_t rank = json_integer_value(value);
    if (rank < 1 || rank > KEEL_LARGEST_LORA_RANK)
        keel_error_set(self->memory->error, KEEL_ERROR_FORMAT,
                       "%s: \"%s\" must have a whole number from 1 to %d", self->source.text, key,
                       KEEL_LARGEST_LORA_RANK);
    return rank;
}

static double read_number(const keel_peft_config *self, const char *key, double usual) {
    const json_t *value = json_object_get(self->file, key);
    if (value && !json_is_number(value))
        refuse(self, key, "a number");
    return value ? json_number_value(value) : usual;
}

static void add_pattern(keel_peft_config *self, keel_peft_patterns *list, const char *key,
                        const char *pattern, bool takes_ending, double value) {
    keel_memory *memory = self->memory;
    if (list->count == MOST_PATTERNS || strlen(pattern) > LONGEST_PATTERN)
        refuse(self, key, "at most 4096 patterns of at most 16384 bytes");
    keel_text whole = {0};
    if (memory->error->code == KEEL_OK &&
        keel_text_append(memory, &whole, "^%s(?:%s)$", takes_ending ? "(?:.*\\.)?" : "", pattern) &&
        KEEL_PUSH(memory, list, (keel_peft_pattern){.value = value})) {
        keel_regex *regex = &list->items[list->count - 1].regex;
        if (!keel_regex_compile(regex, memory, KEEL_REGEX_ANY_BYTES, whole.items))
            keel_error_set(memory->error, KEEL_ERROR_FORMAT,
                           "%s: \"%s\": \"%.200s\" is no regular expression: %s", self->source.text,
                           key, pattern, regex->failure);
    }
    keel_free(memory, whole.items);
}

static void check_names(const keel_peft_config *self, const char *key) {
    const json_t *names = json_object_get(self->file, key);
    bool sound = !names || json_is_null(names) || json_is_array(names);
    for (size_t i = 0; i < json_array_size(names); i++)
        sound = sound && json_is_string(json_array_get(names, i));
    if (!sound || json_array_size(names) > MOST_PATTERNS)
        refuse(self, key, "a list of at most 4096 names");
}

static void read_selection(keel_peft_config *self, keel_peft_patterns *list, const char *key) {
    const char *pattern = keel_json_text(self->file, key);
    if (*pattern)
        add_pattern(self, list, key, strcmp(pattern, "all-linear") == 0 ? ".*" : pattern, false, 0);
    else
        check_names(self, key);
}

static void read_patterns(keel_peft_config *self, keel_peft_patterns *list, const char *key) {
    json_t *patterns = json_object_get(self->file, key), *value;
    if (keel_json_is_set(self->file, key) && !json_is_object(patterns))
        refuse(self, key, "an object of numbers");
    const char *pattern;
    json_object_foreach(patterns, pattern, value) {
        if (list == &self->ranks)
            read_rank(self, key, value);
        if (!json_is_number(value))
            refuse(self, key, "an object of numbers");
        add_pattern(self, list, key, pattern, true, json_number_value(value));
    }
}

bool keel_read_peft_config(keel_peft_config *self, keel_memory *memory, const char *folder) {
    *self =
        (keel_peft_config){.memory = memory, .source = keel_join_path(folder, KEEL_ADAPTER_CONFIG)};
    if (!keel_finish_replacement(memory->error, folder, KEEL_ADAPTER_CONFIG))
        return false;
    self->file = keel_python_json_load(memory, folder, KEEL_ADAPTER_CONFIG);
    if (!self->file)
        return keel_error_set(
            memory->error, KEEL_ERROR_FILE, "%s: is not an adapter's folder: %s", folder,
            keel_finds_folder(memory, folder) ? "it has no " KEEL_ADAPTER_CONFIG
            : keel_finds(memory, folder)      ? "it is a file; name the folder that holds it"
                                              : "there is no such folder");
    check_variant(self);
    const json_t *rank = json_object_get(self->file, "r");
    self->settings =
        (keel_lora_settings){.rank = rank ? read_rank(self, "r", rank) : USUAL_RANK,
                             .alpha = read_number(self, "lora_alpha", USUAL_ALPHA),
                             .dropout = read_number(self, "lora_dropout", 0),
                             .is_stabilized = keel_json_is_set(self->file, "use_rslora")};
    if (self->settings.dropout < 0 || self->settings.dropout >= 1)
        refuse(self, "lora_dropout", "from 0 to below 1");
    check_names(self, "modules_to_save");
    read_selection(self, &self->targets, "target_modules");
    read_selection(self, &self->exclusions, "exclude_modules");
    read_patterns(self, &self->ranks, "rank_pattern");
    read_patterns(self, &self->alphas, "alpha_pattern");
    return memory->error->code == KEEL_OK;
}

void keel_clear_peft_config(keel_peft_config *self) {
    keel_peft_patterns *lists[] = {&self->targets, &self->exclusions, &self->ranks, &self->alphas};
    for (int i = 0; i < KEEL_COUNT(lists); i++) {
        for (int64_t j = 0; j < lists[i]->count; j++)
            keel_regex_clear(&lists[i]->items[j].regex);
        keel_free(self->memory, lists[i]->items);
    }
    json_decref(self->file);
}

bool keel_path_ends_with(const char *path, const char *name) {
    size_t length = strlen(path), tail = strlen(name);
    return length >= tail && strcmp(path + length - tail, name) == 0 &&
           (length == tail || path[length - tail - 1] == '.');
}

static const keel_peft_pattern *first_match(const keel_peft_config *self, keel_peft_patterns *list,
                                            const char *path) {
    for (int64_t i = 0; i < list->count && self->memory->error->code == KEEL_OK; i++) {
        keel_regex *regex = &list->items[i].regex;
        if (keel_regex_find(regex, keel_span_of(path)))
            return &list->items[i];
        if (*regex->failure)
            keel_error_set(self->memory->error, KEEL_ERROR_FORMAT,
                           "%s: a pattern cannot be matched with \"%s\": %s", self->source.text,
                           path, regex->failure);
    }
    return NULL;
}

static bool selects(keel_peft_config *self, keel_peft_patterns *patterns, const char *key,
                    const char *path) {
    const json_t *names = json_object_get(self->file, key);
    for (size_t i = 0; i < json_array_size(names); i++)
        if (keel_path_ends_with(path, json_string_value(json_array_get(names, i))))
            return true;
    return first_match(self, patterns, path) != NULL;
}

/* Whether a number in the path is among "layers_to_transform". */
static bool is_in_chosen_layer(const keel_peft_config *self, const char *path) {
    const json_t *layers = json_object_get(self->file, "layers_to_transform");
    size_t count = json_is_integer(layers) ? 1 : json_array_size(layers);
    for (size_t i = 0; i < count; i++) {
        char part[32];
        keel_format(part, sizeof part, ".%lld.",
                    json_integer_value(json_is_array(layers) ? json_array_get(layers, i) : layers));
        if (strstr(path, part))
            return true;
    }
    return count == 0;
}

bool keel_peft_settings_for(keel_peft_config *self, const char *path,
                            keel_lora_settings *settings) {
    bool is_targeted = !keel_json_is_set(self->file, "target_modules") ||
                       selects(self, &self->targets, "target_modules", path);
    const char *key = !is_targeted ? "target_modules"
                      : selects(self, &self->exclusions, "exclude_modules", path)
                          ? "exclude_modules"
                      : !is_in_chosen_layer(self, path) ? "layers_to_transform"
                                                        : NULL;
    if (key)
        keel_error_set(self->memory->error, KEEL_ERROR_FORMAT,
                       "%s: \"%s\" leaves out \"%s\", but the weights have an adapter for it",
                       self->source.text, key, path);
    const keel_peft_pattern *rank = first_match(self, &self->ranks, path),
                            *alpha = first_match(self, &self->alphas, path);
    *settings = self->settings;
    settings->rank = rank ? (int64_t)rank->value : settings->rank;
    settings->alpha = alpha ? alpha->value : settings->alpha;
    return self->memory->error->code == KEEL_OK;
}
