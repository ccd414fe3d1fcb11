/* The text of keel generate. */
#ifndef KEEL_CLI_GENERATE_TEXT_H
#define KEEL_CLI_GENERATE_TEXT_H

#include <keel/command.h>
#include <keel/keel.h>

typedef struct keel_text_request {
    const char *prompt, *system, *regex, *word_prefix, *schema;
    const char *adapter;
    keel_text_list choices, stops;
    keel_generate_options options;
    int64_t samples; /* 0 for one, and no array */
    bool chat, json, ignores_generation_config;
    const keel_arguments *arguments;
    const char *wrong_flag; /* set to the one that the context's error is about */
} keel_text_request;

/* Writes to standard output with the model in a folder. */
void keel_generate_texts(keel_context *context, const char *folder, keel_text_request *request);

#endif
