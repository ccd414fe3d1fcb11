/* A data set of conversations: as they were read, and as tokens. */
#ifndef KEEL_DATA_TEXT_CONVERSATIONS_H
#define KEEL_DATA_TEXT_CONVERSATIONS_H

#include "data/dataset.h"

typedef struct keel_stored_chat {
    /* In its file's text, of three C strings: the messages, the tools or "", and the `turns` of a
     * keel_chat_record. */
    int64_t start;
    int64_t line, number; /* the number is 0 if the line is enough to find it */
    keel_data_split split;
} keel_stored_chat;

typedef struct keel_chat_file {
    keel_path path;
    keel_text text;
    KEEL_ARRAY(keel_stored_chat) chats;
} keel_chat_file;

/* The bit of a token that the loss counts. */
#define KEEL_COUNTED_TOKEN ((uint32_t)1 << 31)

/* The tokens of one split, which its loaders hold too. Each sequence ends with a counted one. */
typedef struct keel_sequences {
    keel_object object;
    KEEL_ARRAY(uint32_t) tokens;
    KEEL_ARRAY(int64_t) ends;
} keel_sequences;

typedef struct keel_conversations {
    keel_memory *memory;
    keel_chat_file files[KEEL_SPLITS];   /* until they are encoded */
    keel_sequences *splits[KEEL_SPLITS]; /* from then on */
} keel_conversations;

typedef struct keel_chat_place {
    char text[sizeof(keel_path) + 64];
} keel_chat_place;

/* conversations.c. The first is what messages call it, such as "train.jsonl:14". */
keel_chat_place keel_place_of_chat(const keel_chat_file *file, const keel_stored_chat *chat);
void keel_clear_chat_files(keel_conversations *conversations);

/* packed_batches.c. The caller holds the first's result. The second gives NULL, with no error, if
 * there are no sequences. */
keel_sequences *keel_sequences_new(keel_context *context);
keel_loader *keel_sequence_loader(keel_sequences *sequences, const keel_loader_options *options);

#endif
