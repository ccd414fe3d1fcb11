/* The text of keel generate. */
#ifndef KEEL_CLI_GENERATE_TEXT_H
#define KEEL_CLI_GENERATE_TEXT_H

#include "conversation.h"

#include <keel/command.h>
#include <keel/keel.h>

typedef struct keel_text_request {
    const char *prompt, *system, *regex, *word_prefix, *schema;
    const char *adapter;
    keel_text_list choices, stops;
    keel_conversation_request conversation;
    keel_generate_options options;
    int64_t weights; /* the place of the choice of --weights */
    int64_t samples; /* 0 for one, and no array */
    bool chat, json, ignores_generation_config;
    bool converses; /* at a terminal */
    const keel_arguments *arguments;
    const char *wrong_flag; /* set to the one that the context's error is about */
} keel_text_request;

/* A keel_text_callback that prints. Control characters do not reach a terminal. */
bool keel_print_piece(const char *text, size_t size, int64_t id, void *user);

/* Writes to standard output with the model in a folder. */
void keel_generate_texts(keel_context *context, const char *folder, keel_text_request *request);

/* Writes what follows one prompt, and gives the last sample; or NULL after an error. */
const keel_generation *keel_print_continuation(keel_context *context, keel_language_model *model,
                                               keel_tensor *prompt, keel_text_request *request);

#endif
