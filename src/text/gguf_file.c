#include "text/gguf_file.h"

#include "formats/gguf.h"
#include "text/tokenizer_gguf.h"

/* As transformers lists a model's templates where it has one for tools too. */
static void add_template(keel_error *error, json_t *settings, const json_t *metadata) {
    json_t *usual = json_object_get(metadata, KEEL_GGUF_TEMPLATE_KEY),
           *for_tools = json_object_get(metadata, KEEL_GGUF_TEMPLATE_KEY ".tool_use");
    if (json_is_string(usual))
        keel_json_set(error, settings, "chat_template",
                      json_is_string(for_tools)
                          ? json_pack("[{ss sO} {ss sO}]", "name", "default", "template", usual,
                                      "name", "tool_use", "template", for_tools)
                          : json_incref(usual));
}

keel_tokenizer *keel_tokenizer_of_gguf(keel_context *context, const char *path,
                                       const json_t *metadata, json_t **settings, keel_text *file) {
    json_t *content =
        keel_usable(context) ? keel_tokenizer_from_gguf(context, path, metadata) : NULL;
    keel_tokenizer *tokenizer =
        content && (!file || keel_json_append(&context->memory, file, content, false))
            ? keel_read_tokenizer(context, path, content)
            : NULL;
    json_decref(content);
    *settings = tokenizer ? keel_tokenizer_settings_from_gguf(context, path, metadata) : NULL;
    if (*settings)
        add_template(&context->error, *settings, metadata);
    keel_read_roles(tokenizer, *settings);
    return keel_finish_tokenizer(tokenizer);
}

keel_tokenizer *keel_load_gguf_tokenizer(keel_context *context, const char *path,
                                         json_t **settings) {
    json_t *metadata, *found;
    keel_dictionary_free(keel_read_gguf(context, path, &metadata));
    keel_tokenizer *tokenizer = keel_tokenizer_of_gguf(context, path, metadata, &found, NULL);
    json_decref(metadata);
    if (settings)
        *settings = found;
    else
        json_decref(found);
    return tokenizer;
}
