/* The tokenizer and the chat template of a GGUF. The results are NULL after an error. */
#ifndef KEEL_TEXT_GGUF_FILE_H
#define KEEL_TEXT_GGUF_FILE_H

#include "text/tokenizer.h"

#define KEEL_GGUF_TEMPLATE_KEY "tokenizer.chat_template"

/* `*settings` gets the content of a tokenizer_config.json with the template, and is the caller's.
 * Unless `file` is NULL, the text of a tokenizer.json is appended to it. */
keel_tokenizer *keel_tokenizer_of_gguf(keel_context *context, const char *path,
                                       const json_t *metadata, json_t **settings, keel_text *file);

/* The same from the file. `settings` may be NULL. */
keel_tokenizer *keel_load_gguf_tokenizer(keel_context *context, const char *path,
                                         json_t **settings);

#endif
