/* The text of keel generate. */
#ifndef KEEL_CLI_WRITING_H
#define KEEL_CLI_WRITING_H

#include <keel/command.h>
#include <keel/keel.h>

typedef struct keel_writing_request {
    const char *prompt, *system, *regex, *word_prefix;
    keel_text_list choices, stops;
    keel_generate_options options;
    int64_t samples; /* 0 for one, and no array */
    bool chat, json, ignores_settings;
    const keel_arguments *arguments;
    const char *wrong_flag; /* set to the one that the context's error is about */
} keel_writing_request;

/* Writes to standard output with the model in a folder. */
void keel_write_texts(keel_context *context, const char *folder, keel_writing_request *request);

#endif
