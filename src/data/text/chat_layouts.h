/* A record in any layout of conversations, as the messages that chat templates take. */
#ifndef KEEL_DATA_TEXT_CHAT_LAYOUTS_H
#define KEEL_DATA_TEXT_CHAT_LAYOUTS_H

#include "base/json.h"

enum {
    KEEL_TURN_LEARNED = '1',
    KEEL_TURN_GIVEN = '0' /* it is part of a prompt, or has a weight of 0 */
};

typedef struct keel_chat_record {
    json_t *messages;
    json_t *tools;   /* a list; or NULL */
    keel_text turns; /* one of those two for each message of the assistant's */
    bool has_answer; /* a turn to learn that is not empty */
} keel_chat_record;

/* Errors start with `place`. It is one if there is no turn to learn at all. The result must be
 * cleared even after a failure. */
bool keel_read_chat_record(keel_memory *memory, const char *place, json_t *record,
                           keel_chat_record *result);
void keel_chat_record_clear(keel_memory *memory, keel_chat_record *record);

#endif
