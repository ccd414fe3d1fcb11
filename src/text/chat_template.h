/* The inside of a chat template, and of a conversation while it is encoded. */
#ifndef KEEL_TEXT_CHAT_TEMPLATE_H
#define KEEL_TEXT_CHAT_TEMPLATE_H

#include "os/path.h"
#include "text/jinja/jinja.h"
#include "text/tokenizer.h"

#include <keel/chat.h>

enum {
    KEEL_MOST_MESSAGES = 30000,
    /* The marks of what a template is given. Message i has the last plus i. */
    KEEL_MARK_OF_OPTIONS = 1,
    KEEL_MARK_OF_MESSAGES
};

typedef struct keel_chat_program {
    const json_t *text;    /* in the settings; NULL if there is no such template */
    jinja_machine machine; /* which holds the tree, or the reason that there is none */
    jinja_template parsed;
} keel_chat_program;

typedef enum keel_token_use {
    KEEL_TOKEN_OF_WORDS, /* of the vocabulary proper, or white space */
    KEEL_TOKEN_CONTROL,
    KEEL_TOKEN_ADDED,   /* and not yet found to be one of the next two */
    KEEL_TOKEN_SPELLED, /* by the template, as <think> is */
    KEEL_TOKEN_UNSPELLED
} keel_token_use;

struct keel_chat_template {
    keel_object object;
    keel_tokenizer *tokenizer;
    keel_text source; /* the file, for errors */
    json_t *settings; /* the "chat_template" of a tokenizer's settings */
    json_t *names;    /* the texts of its special tokens, by names such as "bos_token" */
    keel_chat_program usual, for_tools;
    uint8_t *uses; /* a keel_token_use for each id */
    /* Each is -1 if there is none. The first comes before the assistant's answer. */
    int64_t start_of_turn, end_of_turn, end_of_text;

    keel_conversation conversation; /* the latest, which lies in the following */
    keel_text text;
    keel_ids ids, offsets;
    KEEL_ARRAY(uint8_t) counted;
};

/* chat_template.c. A folder's tokenizer_config.json, with the template and the special tokens of
 * its other files; `source` gets the template's file. */
json_t *keel_load_chat_settings(keel_memory *memory, const char *folder, keel_path *source);

/* NULL, with no error, if the settings have no template. One that cannot be run is an error only
 * when it is applied. */
keel_chat_template *keel_chat_template_new(keel_tokenizer *tokenizer, const char *source,
                                           json_t *settings);

/* Of the template for a conversation with no tools; or NULL. */
static inline const char *keel_chat_template_text(const keel_chat_template *self) {
    return self ? json_string_value(self->usual.text) : NULL;
}

typedef enum keel_speaker {
    KEEL_SPEAKER_SYSTEM,
    KEEL_SPEAKER_USER,
    KEEL_SPEAKER_ASSISTANT,
    KEEL_SPEAKER_TOOL,
    KEEL_SPEAKER_OTHER,
    KEEL_SPEAKERS
} keel_speaker;

typedef struct keel_rendering {
    keel_chat_template *owner;
    const keel_chat_program *program;
    jinja_machine machine;
    jinja_scope *variables;
    jinja_value messages;
    keel_speaker *roles;
    jinja_text text;
    int64_t unknown; /* bytes that have no token */
} keel_rendering;

/* The index of the message that a byte came from; or below 0. */
static inline int64_t keel_message_at(const jinja_text *text, int64_t at) {
    return (text->marks[at] & ~JINJA_GENERATED) - KEEL_MARK_OF_MESSAGES;
}

/* rendering.c. The first takes sound messages, and tools and variables or NULL, which must all
 * outlast the rendering. It needs the owner, the program and the machine. */
void keel_begin_rendering(keel_rendering *self, json_t *messages, json_t *tools, json_t *variables);
jinja_text keel_render_messages(keel_rendering *self, int64_t count, bool generation_prompt);

/* Makes the owner's ids and offsets those of the rendering's text. */
bool keel_encode_rendering(keel_rendering *self);

/* turns.c. The first finds the tokens that start and end a turn. The second fills the owner's
 * `counted`, once the rendering is encoded. */
void keel_find_turn_tokens(keel_chat_template *self);
bool keel_count_turns(keel_rendering *self);

#endif
