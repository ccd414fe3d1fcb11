/* Numbers distinct strings from 0, in the order that they were first added. A zeroed one is empty.
 */
#ifndef KEEL_BASE_VOCABULARY_H
#define KEEL_BASE_VOCABULARY_H

#include "base/text.h"

typedef struct keel_vocabulary {
    keel_text characters;       /* the strings, each with its terminator */
    KEEL_ARRAY(int64_t) starts; /* by number */
    uint32_t *slots;            /* a hash table of numbers plus 1, under bits of their hashes */
    int64_t slot_count;
} keel_vocabulary;

/* The string's number; or -1 if it is not there, or if memory ran out in adding it. */
int64_t keel_vocabulary_find(const keel_vocabulary *vocabulary, keel_span text);
int64_t keel_vocabulary_add(keel_memory *memory, keel_vocabulary *vocabulary, keel_span text);

static inline int64_t keel_vocabulary_count(const keel_vocabulary *vocabulary) {
    return vocabulary->starts.count;
}

/* It lasts until the next string is added. */
static inline const char *keel_vocabulary_text(const keel_vocabulary *vocabulary, int64_t number) {
    return vocabulary->characters.items + vocabulary->starts.items[number];
}

/* The same with its length, for a string that may hold zeros. */
keel_span keel_vocabulary_span(const keel_vocabulary *vocabulary, int64_t number);

void keel_vocabulary_free(keel_memory *memory, keel_vocabulary *vocabulary);

#endif
