/* Finding a chat template among a tokenizer's files, and parsing it. */
#include "text/chat_template.h"

#include "base/number.h"
#include "formats/gguf.h"
#include "os/contents.h"
#include "os/json_file.h"
#include "os/lookup.h"
#include "text/gguf_file.h"

#define SETTINGS "tokenizer_config.json"
#define TEMPLATE "chat_template"

/* Bytes that are not UTF-8 are kept, for the parser to name their line. */
static void add_file(keel_memory *memory, json_t *list, const char *name, const char *path) {
    keel_contents *file =
        keel_finds(memory, path) ? keel_contents_open(memory, path, KEEL_MOST_JSON_BYTES) : NULL;
    const char *text = file ? (const char *)file->data : NULL;
    size_t mark = file && file->size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    if (file && file->size > mark)
        keel_json_push(memory->error, list,
                       json_pack("{ss so}", "name", name, "template",
                                 json_stringn_nocheck(text + mark, file->size - mark)));
    keel_contents_release(file);
}

static void merge_file(keel_memory *memory, json_t *settings, const char *folder,
                       const char *name) {
    json_t *file = keel_python_json_load(memory, folder, name), *value;
    const char *key;
    json_object_foreach(file, key, value) {
        keel_json_set(memory->error, settings, key, json_incref(value));
    }
    json_decref(file);
}

json_t *keel_load_chat_settings(keel_memory *memory, const char *folder, keel_path *source) {
    json_t *settings = json_object(), *files = json_array();
    if (!settings || !files)
        keel_error_set(memory->error, KEEL_ERROR_MEMORY, "out of memory for JSON");
    merge_file(memory, settings, folder, SETTINGS);
    *source = keel_join_path(folder, TEMPLATE ".jinja");
    add_file(memory, files, "default", source->text);
    if (json_array_size(files) > 0) {
        add_file(memory, files, "tool_use",
                 KEEL_PATH(folder, "additional_chat_templates/tool_use.jinja"));
        keel_json_set(memory->error, settings, TEMPLATE, json_incref(files));
    } else if (keel_json_is_set(settings, TEMPLATE)) {
        *source = keel_join_path(folder, SETTINGS);
    } else {
        *source = keel_join_path(folder, TEMPLATE ".json");
        merge_file(memory, settings, folder, TEMPLATE ".json");
    }
    /* As in transformers, the older file counts only where the newer key is missing. */
    if (keel_json_is_set(settings, TEMPLATE) && !json_object_get(settings, "added_tokens_decoder"))
        merge_file(memory, settings, folder, "special_tokens_map.json");
    json_decref(files);
    return settings;
}

static void clear_template(keel_object *object) {
    keel_chat_template *self = (keel_chat_template *)object;
    keel_object_release(self->tokenizer);
    json_decref(self->settings);
    json_decref(self->names);
    keel_jinja_clear(&self->usual.machine);
    keel_jinja_clear(&self->for_tools.machine);
    void *blocks[] = {self->source.items, self->uses,          self->text.items,
                      self->ids.items,    self->offsets.items, self->counted.items};
    for (int i = 0; i < KEEL_COUNT(blocks); i++)
        keel_free(&object->context->memory, blocks[i]);
}

void keel_chat_template_free(keel_chat_template *chat_template) {
    keel_object_disown(chat_template);
}

/* The tokenizer's class may name tokens that the settings do not. */
static void read_roles(keel_chat_template *self) {
    static const char *const keys[KEEL_ROLES] = {"bos_token", "eos_token", "unk_token",
                                                 "pad_token"};
    for (int i = 0; i < KEEL_ROLES; i++) {
        keel_span text = keel_token_span(self->tokenizer, self->tokenizer->roles[i] - 1);
        json_t *name = text.length > 0 ? json_stringn(text.text, text.length) : NULL;
        if (name)
            keel_json_set(&self->object.context->error, self->names, keys[i], name);
    }
}

static void read_names(keel_chat_template *self, json_t *settings) {
    const char *key;
    json_t *token;
    json_object_foreach(settings, key, token) {
        json_t *text = json_is_object(token) ? json_object_get(token, "content") : token;
        if (json_is_string(text) && keel_has_ending(key, "_token"))
            keel_json_set(&self->object.context->error, self->names, key, json_incref(text));
    }
}

static void list_uses(keel_chat_template *self) {
    const keel_tokenizer *tokenizer = self->tokenizer;
    self->uses =
        keel_allocate_zeroed(&self->object.context->memory, (size_t)tokenizer->tokens.count + 1, 1);
    for (int64_t i = 0; self->uses && i < tokenizer->added.count; i++) {
        const keel_added_token *token = &tokenizer->added.items[i];
        keel_span content = keel_added_span(tokenizer, token);
        size_t blank = 0;
        while (blank < content.length && (unsigned char)content.text[blank] <= ' ')
            blank++;
        self->uses[token->id] = tokenizer->tokens.items[token->id].is_control ? KEEL_TOKEN_CONTROL
                                : blank < content.length                      ? KEEL_TOKEN_ADDED
                                                                              : KEEL_TOKEN_OF_WORDS;
    }
}

static void parse_named(keel_chat_template *self, keel_chat_program *program, const char *name) {
    program->machine =
        (jinja_machine){.memory = &self->object.context->memory, .most_steps = JINJA_MOST_STEPS};
    const json_t *text = program == &self->usual ? self->settings : NULL;
    for (size_t i = 0; i < json_array_size(self->settings); i++)
        if (keel_json_text_is(json_array_get(self->settings, i), "name", name))
            text = json_object_get(json_array_get(self->settings, i), "template");
    program->text = json_is_string(text) ? text : NULL;
    if (program->text)
        program->parsed = keel_jinja_parse(
            &program->machine, (keel_span){json_string_value(text), json_string_length(text)});
    else
        keel_jinja_stop(&program->machine, JINJA_MISTAKE,
                        "it is neither a text, nor a list with one named \"%s\"", name);
}

keel_chat_template *keel_chat_template_new(keel_tokenizer *tokenizer, const char *source,
                                           json_t *settings) {
    keel_context *context = tokenizer ? tokenizer->object.context : NULL;
    keel_chat_template *self = keel_usable(context) && keel_json_is_set(settings, TEMPLATE)
                                   ? keel_object_new(context, sizeof *self, clear_template)
                                   : NULL;
    if (!self)
        return NULL;
    keel_object_hold(self->tokenizer = tokenizer);
    self->settings = json_incref(json_object_get(settings, TEMPLATE));
    self->names = json_object();
    read_roles(self);
    read_names(self, settings);
    read_names(self, json_object_get(settings, "extra_special_tokens"));
    keel_text_append(&context->memory, &self->source, "%s", source);
    list_uses(self);
    parse_named(self, &self->usual, "default");
    parse_named(self, &self->for_tools, "tool_use");
    if (keel_usable(context))
        keel_find_turn_tokens(self);
    if (keel_usable(context))
        return self;
    keel_chat_template_free(self);
    return NULL;
}

keel_chat_template *keel_load_chat_template(keel_context *context, const char *folder) {
    if (!keel_usable(context) || !folder)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "load_chat_template: the folder is NULL");
    json_t *settings = NULL;
    keel_path source;
    keel_format(source.text, sizeof source.text, "%s", folder);
    keel_tokenizer *tokenizer = keel_is_gguf(&context->memory, folder)
                                    ? keel_load_gguf_tokenizer(context, folder, &settings)
                                    : keel_load_tokenizer(context, folder);
    if (tokenizer && !settings)
        settings = keel_load_chat_settings(&context->memory, folder, &source);
    keel_chat_template *self =
        tokenizer ? keel_chat_template_new(tokenizer, source.text, settings) : NULL;
    json_decref(settings);
    keel_tokenizer_free(tokenizer);
    return self ? self
                : KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: has no chat template", folder);
}
