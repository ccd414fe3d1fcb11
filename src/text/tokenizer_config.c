/* What the files beside a tokenizer.json add to it, in the order in which transformers 5 reads
 * them. The order matters, since a new token takes the next free id, whatever id its file gives it.
 */
#include "base/ascii.h"
#include "base/number.h"
#include "base/python_json.h"
#include "os/json_file.h"
#include "os/path.h"
#include "text/tokenizer.h"

#include <stdlib.h>

#define SETTINGS "tokenizer_config.json"
#define END_OF_TEXT "<|endoftext|>"

static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};

enum {
    ROLES_OF_GPT2 = 3
};

enum {
    LISTED = 1, /* with an id */
    NAMED,
    NAMED_BARE /* by a string, at least once */
};

typedef struct reading {
    keel_memory *memory;
    const char *folder;
    json_t *file, *settings;
    json_t *named;    /* the special tokens of the model's own, by their keys */
    json_t *added;    /* the list in the file */
    json_t *contents; /* how each token so far was declared */
} reading;

static bool lack(const reading *self, const char *kind, const char *name) {
    return keel_error_set_lack(self->memory->error, KEEL_PATH(self->folder, SETTINGS), kind, name);
}

static const char *content_of(const json_t *token) {
    return json_is_string(token) ? json_string_value(token) : keel_json_text(token, "content");
}

static bool is_role(const char *key) {
    for (int i = 0; i < KEEL_COUNT(roles); i++)
        if (strcmp(roles[i], key) == 0)
            return true;
    return false;
}

static bool has_role(const reading *self, const char *content) {
    for (int i = 0; i < KEEL_COUNT(roles); i++)
        if (strcmp(content_of(json_object_get(self->settings, roles[i])), content) == 0)
            return true;
    return false;
}

static bool has_any_name(const reading *self, const char *content) {
    const char *key;
    json_t *token;
    json_object_foreach(self->named, key, token) {
        if (strcmp(content_of(token), content) == 0)
            return true;
    }
    return has_role(self, content);
}

static void set(const reading *self, json_t *object, const char *key, json_t *value) {
    keel_json_set(self->memory->error, object, key, value);
}

static void set_unless_there(const reading *self, const char *key, json_t *value) {
    if (json_object_get(self->settings, key))
        json_decref(value);
    else
        set(self, self->settings, key, value);
}

/* It takes over the token, which is a string or an object. */
static void add(const reading *self, json_t *token, bool is_special) {
    json_t *entry = json_is_object(token) ? token : json_pack("{so}", "content", token);
    is_special |= keel_json_is_set(entry, "special");
    set(self, entry, "special", json_boolean(is_special));
    if (!json_is_boolean(json_object_get(entry, "normalized")))
        set(self, entry, "normalized", json_boolean(!is_special));
    set(self, self->contents, content_of(entry), json_integer(LISTED));
    keel_json_push(self->memory->error, self->added, entry);
}

/* Of those that are not listed, the last to name a content sets its options. */
static void add_if_new(const reading *self, json_t *token, bool has_name) {
    const char *content = content_of(token);
    const json_t *known = json_object_get(self->contents, content);
    bool is_bare = json_is_string(token), was_bare = json_integer_value(known) == NAMED_BARE;
    if (!*content || json_integer_value(known) == LISTED || (is_bare && was_bare))
        return;
    add(self, json_deep_copy(token), has_name || is_bare || has_any_name(self, content));
    set(self, self->contents, content, json_integer(is_bare || was_bare ? NAMED_BARE : NAMED));
}

/* Moves the members of an object of extra tokens among the named ones. */
static void name_extras(const reading *self) {
    json_t *extras = json_object_get(self->settings, "extra_special_tokens"), *token;
    const char *key;
    json_object_foreach(extras, key, token) {
        set(self, self->named, key, json_incref(token));
    }
    if (json_is_object(extras))
        json_object_del(self->settings, "extra_special_tokens");
}

static void name_strings(const reading *self) {
    json_t *older = json_object_get(self->settings, "additional_special_tokens"), *token;
    if (older)
        set_unless_there(self, "extra_special_tokens", json_incref(older));
    json_object_del(self->settings, "additional_special_tokens");
    const char *key;
    void *next;
    json_object_foreach_safe(self->settings, next, key, token) {
        if (json_is_string(token) && keel_has_ending(key, "_token") && !is_role(key)) {
            set(self, self->named, key, json_incref(token));
            json_object_del(self->settings, key);
        }
    }
    name_extras(self);
}

static void read_special_map(const reading *self) {
    json_t *map = keel_python_json_load(self->memory, self->folder, "special_tokens_map.json"),
           *value;
    const char *key;
    json_object_foreach(map, key, value) {
        json_t *earlier = json_object_get(self->settings, key);
        bool is_extra = strcmp(key, "extra_special_tokens") == 0;
        for (size_t i = 0; is_extra && i < json_array_size(value); i++) {
            json_t *token = json_array_get(value, i);
            if (json_is_object(token))
                set(self, token, "special", json_true());
            if (json_is_array(earlier))
                keel_json_push(self->memory->error, earlier, json_incref(token));
        }
        if (!(is_extra && json_is_array(value) && json_is_array(earlier)))
            set(self, self->settings, key, json_incref(value));
    }
    name_extras(self);
    json_decref(map);
}

static bool is_among_extras(const reading *self, const char *content) {
    const json_t *extras = json_object_get(self->settings, "extra_special_tokens");
    for (size_t i = 0; i < json_array_size(extras); i++)
        if (strcmp(content_of(json_array_get(extras, i)), content) == 0)
            return true;
    return false;
}

/* What tokenizer_config.json's "added_tokens_decoder" would be, from the files that it replaced. */
static json_t *list_older(const reading *self) {
    json_t *listed = json_object(), *id,
           *plain = keel_python_json_load(self->memory, self->folder, "added_tokens.json");
    const char *content;
    char key[32];
    json_object_foreach(plain, content, id) {
        keel_format(key, sizeof key, "%lld", json_is_integer(id) ? json_integer_value(id) : -1);
        bool is_special = has_role(self, content) || is_among_extras(self, content);
        set(self, listed, key,
            json_pack("{ss sb sb}", "content", content, "special", is_special, "normalized",
                      !is_special));
    }
    for (size_t i = 0; i < json_array_size(self->added); i++) {
        json_t *token = json_array_get(self->added, i);
        keel_format(key, sizeof key, "%lld", json_integer_value(json_object_get(token, "id")));
        set(self, listed, key, json_deep_copy(token));
    }
    json_decref(plain);
    return listed;
}

static int by_id(const void *first, const void *second) {
    json_int_t a = json_integer_value(json_object_get(*(json_t *const *)first, "id")),
               b = json_integer_value(json_object_get(*(json_t *const *)second, "id"));
    return (a > b) - (a < b);
}

static void add_listed(const reading *self, json_t *listed) {
    KEEL_ARRAY(json_t *) tokens = {0};
    const char *key;
    json_t *token;
    json_object_foreach(listed, key, token) {
        int64_t id;
        if (!keel_parse_integer(key, &id) || id < 0 ||
            !json_is_string(json_object_get(token, "content")))
            keel_error_set(self->memory->error, KEEL_ERROR_FORMAT,
                           "%s: the added token \"%.100s\" lacks an id or a content", self->folder,
                           *content_of(token) ? content_of(token) : key);
        else if (KEEL_PUSH(self->memory, &tokens, token))
            set(self, token, "id", json_integer(id));
    }
    if (tokens.count > 0)
        qsort(tokens.items, (size_t)tokens.count, sizeof(json_t *), by_id);
    for (int64_t i = 0; i < tokens.count; i++)
        add(self, json_incref(tokens.items[i]), has_any_name(self, content_of(tokens.items[i])));
    keel_free(self->memory, tokens.items);
}

/* Those that are objects come before the others. */
static void name_objects(reading *self) {
    json_t *named = json_object(), *token;
    const char *key;
    json_object_foreach(self->settings, key, token) {
        if (*content_of(token) && keel_has_ending(key, "_token") && !is_role(key))
            set(self, named, key, json_incref(token));
    }
    json_object_foreach(self->named, key, token) {
        set(self, named, key, json_incref(token));
    }
    json_decref(self->named);
    self->named = named;
}

static void add_named(const reading *self) {
    for (int i = 0; i < KEEL_COUNT(roles); i++)
        add_if_new(self, json_object_get(self->settings, roles[i]), true);
    const char *key;
    json_t *token, *extras = json_object_get(self->settings, "extra_special_tokens");
    json_object_foreach(self->named, key, token) {
        add_if_new(self, token, true);
    }
    extras = extras ? extras : json_object_get(self->settings, "additional_special_tokens");
    for (size_t i = 0; i < json_array_size(extras); i++)
        add_if_new(self, json_array_get(extras, i), false);
}

/* GPT-2's class starts from no added tokens in version 5, and from the file's in version 4. */
static void add_tokens(reading *self, bool is_gpt2) {
    size_t own = json_array_size(self->added);
    name_strings(self);
    json_t *listed = json_incref(json_object_get(self->settings, "added_tokens_decoder"));
    if (!listed) {
        read_special_map(self);
        listed = list_older(self);
    }
    name_objects(self);
    const json_t *padding = json_object_get(self->file, "padding");
    if (!is_gpt2 && keel_json_is_set(padding, "pad_token"))
        set_unless_there(self, "pad_token", json_incref(json_object_get(padding, "pad_token")));
    for (int i = 0; is_gpt2 && i < ROLES_OF_GPT2; i++)
        set_unless_there(self, roles[i], json_string(END_OF_TEXT));
    for (size_t i = 0; !is_gpt2 && i < own; i++)
        set(self, self->contents, content_of(json_array_get(self->added, i)), json_integer(LISTED));
    add_listed(self, listed);
    json_decref(listed);
    add_named(self);
    for (size_t i = 0; i < own; i++) {
        const char *content = content_of(json_array_get(self->added, i));
        if (!json_object_get(self->contents, content))
            keel_error_set(self->memory->error, KEEL_ERROR_FORMAT,
                           "%s: \"added_tokens_decoder\" lacks \"%.100s\", which tokenizer.json "
                           "adds. Put it in both or in neither.",
                           KEEL_PATH(self->folder, SETTINGS), content);
    }
}

static bool is_class(const char *kind, const char *name) {
    size_t length = strlen(name);
    return strncmp(kind, name, length) == 0 &&
           (!kind[length] || strcmp(kind + length, "Fast") == 0);
}

static const char *class_name(const reading *self, const json_t *config) {
    return keel_json_text(keel_json_is_set(self->settings, "tokenizer_class") ? self->settings
                                                                              : config,
                          "tokenizer_class");
}

/* Most classes build steps of their own in place of the file's. transformers knows by their names
 * some models whose class is wrong. */
static keel_tokenizer_class find_class(const reading *self, const json_t *config) {
    static const char *const plain[] = {"PreTrainedTokenizer", "TokenizersBackend",
                                        "BloomTokenizer"};
    static const char *const misnamed[] = {"deepseek-coder-", "deepseek-r1-distill-llama-"};
    const char *kind = class_name(self, config);
    if (is_class(kind, "GPT2Tokenizer") || is_class(kind, "CodeGenTokenizer") ||
        (!*kind && keel_json_text_is(config, "model_type", "gpt2")))
        return KEEL_CLASS_GPT2;
    for (int i = 0; i < KEEL_COUNT(plain); i++)
        if (!*kind || is_class(kind, plain[i]))
            return KEEL_CLASS_PLAIN;
    for (int i = 0; i < KEEL_COUNT(misnamed); i++)
        if (is_class(kind, "LlamaTokenizer") && keel_strcasestr(self->folder, misnamed[i]))
            return KEEL_CLASS_MISNAMED;
    return KEEL_CLASS_OTHER;
}

/* GPT-2's class has one step, by the setting. A file with others was trained with them, and keeps
 * them as in version 4; version 5 would drop them. */
static keel_tokenizer_class apply_gpt2_class(const reading *self) {
    json_t *step = json_object_get(self->file, "pre_tokenizer");
    bool add_prefix_space = keel_json_is_set(self->settings, "add_prefix_space");
    if (keel_json_text_is(step, "type", "ByteLevel") &&
        !json_is_false(json_object_get(step, "use_regex")) &&
        !keel_json_is_set(json_object_get(self->file, "model"), "ignore_merges")) {
        set(self, step, "add_prefix_space", json_boolean(add_prefix_space));
        return KEEL_CLASS_GPT2;
    }
    if (add_prefix_space)
        lack(self, "for steps other than GPT-2's, the option", "add_prefix_space");
    return KEEL_CLASS_GPT2_WITH_STEPS;
}

static void check_options(const reading *self) {
    static const char *const options[] = {
        "auto_map",
        "fast_tokenizer_files",
        "fix_mistral_regex",
        "gguf_file",
        "init_inputs",
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"};
    for (int i = 0; i < KEEL_COUNT(options); i++)
        if (keel_json_is_set(self->settings, options[i]))
            lack(self, "the option", options[i]);
}

/* transformers heeds these only where there is no tokenizer.json. */
static void add_frame(const reading *self, keel_tokenizer *tokenizer, const char *option,
                      const char *role, keel_ids *frame) {
    int64_t id = keel_find_token(tokenizer, content_of(json_object_get(self->settings, role)));
    if (id >= 0 && keel_json_is_set(self->settings, option))
        (void)KEEL_PUSH(self->memory, frame, id);
}

void keel_read_tokenizer_config(keel_tokenizer *tokenizer, const char *folder, const char *source,
                                json_t *file, bool is_pair) {
    keel_memory *memory = &tokenizer->object.context->memory;
    json_t *settings = keel_python_json_load(memory, folder, SETTINGS),
           *config = keel_python_json_load(memory, folder, "config.json");
    if (!json_is_array(json_object_get(file, "added_tokens")))
        keel_json_set(memory->error, file, "added_tokens", json_array());
    reading self = {.memory = memory,
                    .folder = folder,
                    .file = file,
                    .settings = settings ? settings : json_object(),
                    .named = json_object(),
                    .added = json_object_get(file, "added_tokens"),
                    .contents = json_object()};
    if (is_pair && !keel_json_is_set(self.settings, "tokenizer_class"))
        set(&self, self.settings, "tokenizer_class", json_string("GPT2Tokenizer"));
    tokenizer->kind = find_class(&self, config);
    bool is_gpt2 = tokenizer->kind == KEEL_CLASS_GPT2;
    if (is_gpt2)
        tokenizer->kind = apply_gpt2_class(&self);
    else if (is_pair)
        lack(&self, "a way to read vocab.json for the class", class_name(&self, config));
    keel_read_pipeline(tokenizer, source, file);
    if (tokenizer->kind == KEEL_CLASS_OTHER)
        keel_error_set(memory->error, KEEL_ERROR_FORMAT,
                       "%s: keel lacks the tokenizer_class \"%.100s\", which has steps of its own. "
                       "To use tokenizer.json as it is, make it \"PreTrainedTokenizerFast\".",
                       KEEL_PATH(folder, SETTINGS), class_name(&self, config));
    check_options(&self);
    add_tokens(&self, is_gpt2);
    tokenizer->split_special_tokens = keel_json_is_set(self.settings, "split_special_tokens");
    if (memory->error->code == KEEL_OK && keel_read_bpe_model(tokenizer, source, file) && is_pair) {
        add_frame(&self, tokenizer, "add_bos_token", "bos_token", &tokenizer->before);
        add_frame(&self, tokenizer, "add_eos_token", "eos_token", &tokenizer->after);
    }
    json_t *values[] = {self.settings, self.named, self.contents, config};
    for (int i = 0; i < KEEL_COUNT(values); i++)
        json_decref(values[i]);
}

bool keel_restate_class(const keel_tokenizer *tokenizer, keel_text *settings) {
    if (tokenizer->kind == KEEL_CLASS_PLAIN || tokenizer->kind == KEEL_CLASS_GPT2)
        return true;
    keel_memory *memory = &tokenizer->object.context->memory;
    reading self = {memory, .settings = keel_python_json_parse(
                                memory, SETTINGS, settings->count ? settings->items : "{}")};
    set(&self, self.settings, "tokenizer_class", json_string("PreTrainedTokenizerFast"));
    set_unless_there(&self, "model_input_names", json_pack("[ss]", "input_ids", "attention_mask"));
    for (int i = 0; tokenizer->kind != KEEL_CLASS_MISNAMED && i < ROLES_OF_GPT2; i++)
        set_unless_there(&self, roles[i], json_string(END_OF_TEXT));
    settings->count = 0;
    bool restated =
        memory->error->code == KEEL_OK && keel_json_append(memory, settings, self.settings, true);
    json_decref(self.settings);
    return restated;
}
