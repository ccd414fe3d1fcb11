/* The files of a tokenizer. All lead to the content of a tokenizer.json. */
#include "base/contents.h"
#include "base/escape.h"
#include "base/number.h"
#include "base/replacement.h"
#include "text/tokenizer.h"

#define END_OF_TEXT "<|endoftext|>"

enum {
    CODE_POINTS = 0x110000
};

keel_tokenizer *keel_read_tokenizer(keel_context *context, const char *source, const json_t *file) {
    if (!file)
        keel_raise(context, KEEL_ERROR_MEMORY, "out of memory for JSON");
    keel_tokenizer *tokenizer = keel_tokenizer_new(context);
    if (tokenizer && keel_read_steps(tokenizer, source, file))
        keel_read_vocabulary(tokenizer, source, file);
    return keel_finish_tokenizer(tokenizer);
}

static json_t *byte_level(bool adds_space, bool splits) {
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", adds_space,
                     "trim_offsets", true, "use_regex", splits);
}

json_t *keel_describe_characters(keel_context *context, keel_span text) {
    keel_memory *memory = &context->memory;
    bool *seen = keel_check_utf8(context, "the text", text)
                     ? keel_allocate_zeroed(memory, CODE_POINTS, 1)
                     : NULL;
    for (const char *at = text.text; seen && at < text.text + text.length;)
        seen[keel_read_character(&at)] = true;
    json_t *vocabulary = json_object();
    keel_text letters = {0};
    for (uint32_t point = 0; seen && point < CODE_POINTS; point++, letters.count = 0) {
        char bytes[4];
        if (seen[point] &&
            keel_append_printable(memory, &letters,
                                  (keel_span){bytes, (size_t)keel_write_character(point, bytes)}))
            keel_json_set(memory->error, vocabulary, letters.items,
                          json_integer((json_int_t)json_object_size(vocabulary)));
    }
    keel_free(memory, letters.items);
    keel_free(memory, seen);
    return json_pack("{ss s[] s{ss s[{ss s{ss} ss sb} o]} so s{ss sb so s[]}}", "version", "1.0",
                     "added_tokens", "pre_tokenizer", "type", "Sequence", "pretokenizers", "type",
                     "Split", "pattern", "Regex", "[\\s\\S]", "behavior", "Isolated", "invert",
                     false, byte_level(false, false), "decoder", byte_level(false, false), "model",
                     "type", "BPE", "ignore_merges", true, "vocab", vocabulary, "merges");
}

static json_t *load_merges(keel_memory *memory, const char *path) {
    keel_contents *file = keel_contents_open(memory, path, KEEL_MOST_JSON_BYTES);
    json_t *merges = json_array();
    const char *at = file ? (const char *)file->data : NULL;
    size_t left = file ? file->size : 0;
    for (int64_t line = 1; left > 0 && memory->error->code == KEEL_OK; line++) {
        const char *end = memchr(at, '\n', left);
        size_t taken = end ? (size_t)(end - at) + 1 : left, length = taken;
        size_t mark = line == 1 && left >= 3 && memcmp(at, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
        while (length > mark && (unsigned char)at[length - 1] <= ' ')
            length--;
        if (length > mark && !(line == 1 && memmem(at, length, "#version", strlen("#version")))) {
            json_t *pair = json_stringn(at + mark, length - mark);
            if (!pair)
                keel_error_set(memory->error, KEEL_ERROR_FORMAT, "%s:%" PRId64 ": is not UTF-8",
                               path, line);
            keel_json_push(memory->error, merges, pair);
        }
        at += taken;
        left -= taken;
    }
    keel_contents_release(file);
    return merges;
}

/* A setting such as "eos_token" is a string, or an object with that as its "content". */
static const char *token_named(const json_t *settings, const char *key) {
    const json_t *value = json_object_get(settings, key);
    return json_is_string(value)   ? json_string_value(value)
           : json_is_object(value) ? keel_json_text(value, "content")
                                   : END_OF_TEXT;
}

/* A later entry for an id overrides an earlier one. */
static json_t *list_added(keel_memory *memory, const char *folder, const json_t *settings,
                          const json_t *vocabulary) {
    static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "pad_token"};
    json_t *added = json_array(), *value,
           *listed = json_object_get(settings, "added_tokens_decoder");
    json_t *plain = listed ? NULL : keel_json_load_if_there(memory, folder, "added_tokens.json");
    const char *key;
    json_object_foreach(plain, key, value) {
        keel_json_push(memory->error, added, json_pack("{ss sO}", "content", key, "id", value));
    }
    for (int i = 0; !listed && i < KEEL_COUNT(roles); i++) {
        const char *content = token_named(settings, roles[i]);
        value = json_object_get(json_object_get(plain, content) ? plain : vocabulary, content);
        if (value)
            keel_json_push(
                memory->error, added,
                json_pack("{ss sO sb}", "content", content, "id", value, "special", true));
    }
    json_object_foreach(listed, key, value) {
        int64_t id;
        json_object_set_new(value, "id", json_integer(keel_parse_integer(key, &id) ? id : -1));
        keel_json_push(memory->error, added, json_incref(value));
    }
    json_decref(plain);
    return added;
}

static keel_tokenizer *load_pair(keel_context *context, const char *folder) {
    keel_memory *memory = &context->memory;
    json_t *settings = keel_json_load_if_there(memory, folder, "tokenizer_config.json"),
           *vocabulary = keel_json_load_if_there(memory, folder, "vocab.json");
    const char *kind = keel_json_text(settings, "tokenizer_class");
    if (*kind && strncmp(kind, "GPT2Tokenizer", strlen("GPT2Tokenizer")) != 0)
        keel_error_set_lack(&context->error, KEEL_PATH(folder, "tokenizer_config.json"),
                            "a way to read vocab.json for the class", kind);
    json_t *added = list_added(memory, folder, settings, vocabulary);
    json_t *file = json_pack("{so so s{so so}}", "added_tokens", added, "pre_tokenizer",
                             byte_level(keel_json_is_set(settings, "add_prefix_space"), true),
                             "model", "vocab", vocabulary, "merges",
                             load_merges(memory, KEEL_PATH(folder, "merges.txt")));
    keel_tokenizer *tokenizer =
        keel_read_tokenizer(context, KEEL_PATH(folder, "vocab.json and merges.txt"), file);
    int64_t start = keel_find_token(tokenizer, token_named(settings, "bos_token"));
    if (start >= 0 && keel_json_is_set(settings, "add_bos_token"))
        (void)KEEL_PUSH(memory, &tokenizer->before, start);
    json_decref(file);
    json_decref(settings);
    return keel_finish_tokenizer(tokenizer);
}

/* In transformers, a model's own class of tokenizer puts this setting above tokenizer.json's. */
static void apply_prefix_space(keel_context *context, const char *folder, json_t *file) {
    json_t *settings = keel_json_load_if_there(&context->memory, folder, "tokenizer_config.json"),
           *wanted = json_object_get(settings, "add_prefix_space"),
           *step = json_object_get(file, "pre_tokenizer");
    bool applies = json_is_boolean(wanted) &&
                   !keel_json_text_is(settings, "tokenizer_class", "PreTrainedTokenizerFast") &&
                   !keel_json_text_is(settings, "tokenizer_class", "TokenizersBackend");
    if (applies && keel_json_text_is(step, "type", "ByteLevel"))
        keel_json_set(&context->error, step, "add_prefix_space", json_incref(wanted));
    else if (applies && json_is_true(wanted))
        keel_error_set_lack(&context->error, KEEL_PATH(folder, "tokenizer_config.json"),
                            "for a pre-tokenizer other than ByteLevel alone, the option",
                            "add_prefix_space");
    json_decref(settings);
}

keel_tokenizer *keel_load_tokenizer(keel_context *context, const char *path) {
    if (!keel_usable(context) || !path)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "load_tokenizer: the path is NULL");
    if (!keel_finish_replacement(&context->error, path, "config.json"))
        return NULL;
    keel_path inside = keel_join_path(path, "tokenizer.json");
    if (keel_is_folder(path) && !keel_exists(inside.text)) {
        if (keel_exists(KEEL_PATH(path, "vocab.json")) &&
            keel_exists(KEEL_PATH(path, "merges.txt")))
            return load_pair(context, path);
        if (keel_exists(KEEL_PATH(path, "tokenizer.model")))
            keel_error_set_lack(&context->error, path, "SentencePiece, for its", "tokenizer.model");
        return KEEL_FAIL(context, KEEL_ERROR_FILE,
                         "%s: has no tokenizer. Copy tokenizer.json, or vocab.json and merges.txt, "
                         "into it from the model that it came from.",
                         path);
    }
    bool is_folder = keel_is_folder(path);
    const char *source = is_folder ? inside.text : path;
    json_t *file = keel_json_load(&context->memory, source);
    if (file && is_folder)
        apply_prefix_space(context, path, file);
    keel_tokenizer *tokenizer = keel_read_tokenizer(context, source, file);
    json_decref(file);
    return tokenizer;
}
