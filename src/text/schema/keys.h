/* Keeps a key from coming twice in one object, however it is spelled. A schema's machine sees to
 * that for declared keys. It forgets the others, since with their text in its states no mask could
 * be used again. */
#ifndef KEEL_TEXT_SCHEMA_KEYS_H
#define KEEL_TEXT_SCHEMA_KEYS_H

#include "text/schema/spelling.h"

/* The opening of an array or an object, or a key. */
typedef struct keel_key_entry {
    int64_t previous;   /* as `top` */
    int64_t start, end; /* of a key's text */
    char kind;          /* its first byte */
} keel_key_entry;

/* A zeroed one stands at the start of a text. Its arrays only grow, so that a copy of their counts
 * and the rest can take it back. */
typedef struct keel_keys {
    KEEL_ARRAY(keel_key_entry) entries;
    keel_text text;
    struct keel_keys_place {
        int64_t top; /* the number, plus 1, of the last entry of what is still open; or 0 */
        int64_t key_start;
        keel_spelling spelling;
        bool is_in_string, is_at_key;
    } place;
} keel_keys;

/* For bytes that go on with well-formed JSON: false if they repeat a key, or memory runs out. It
 * changes only if it gives true and `keeps` is set. */
bool keel_keys_take(keel_memory *memory, keel_keys *keys, keel_span bytes, bool keeps);

void keel_keys_reset(keel_keys *keys);
void keel_keys_clear(keel_memory *memory, keel_keys *keys);

#endif
