#include "base/vocabulary.h"

#include "base/integer.h"

#include <string.h>

enum {
    FEWEST_SLOTS = 16,
    MOST_STRINGS = 1 << 30
};

keel_span keel_vocabulary_span(const keel_vocabulary *vocabulary, int64_t number) {
    int64_t end = number + 1 < vocabulary->starts.count ? vocabulary->starts.items[number + 1]
                                                        : vocabulary->characters.count;
    return (keel_span){keel_vocabulary_text(vocabulary, number),
                       (size_t)(end - 1 - vocabulary->starts.items[number])};
}

/* The slot that holds the string, or the empty one where it belongs. */
static int32_t *slot_for(const keel_vocabulary *vocabulary, keel_span text) {
    for (uint64_t at = keel_hash(text);; at++) {
        int32_t *slot = &vocabulary->slots[at & (uint64_t)(vocabulary->slot_count - 1)];
        if (*slot == 0 || keel_span_equal(keel_vocabulary_span(vocabulary, *slot - 1), text))
            return slot;
    }
}

int64_t keel_vocabulary_find(const keel_vocabulary *vocabulary, keel_span text) {
    return vocabulary->slots ? *slot_for(vocabulary, text) - 1 : -1;
}

static bool widen(keel_memory *memory, keel_vocabulary *vocabulary) {
    int64_t slot_count = keel_larger(2 * vocabulary->slot_count, FEWEST_SLOTS);
    int32_t *slots = keel_allocate_zeroed(memory, (size_t)slot_count, sizeof *slots);
    if (!slots)
        return false;
    keel_free(memory, vocabulary->slots);
    vocabulary->slots = slots;
    vocabulary->slot_count = slot_count;
    for (int32_t number = 0; number < vocabulary->starts.count; number++)
        *slot_for(vocabulary, keel_vocabulary_span(vocabulary, number)) = number + 1;
    return true;
}

int64_t keel_vocabulary_add(keel_memory *memory, keel_vocabulary *vocabulary, keel_span text) {
    int64_t known = keel_vocabulary_find(vocabulary, text), number = vocabulary->starts.count,
            start = vocabulary->characters.count;
    if (known >= 0)
        return known;
    if (number == MOST_STRINGS)
        keel_error_set(memory->error, KEEL_ERROR_MEMORY, "out of memory for distinct strings");
    if (number == MOST_STRINGS ||
        (2 * number >= vocabulary->slot_count && !widen(memory, vocabulary)) ||
        !KEEL_RESERVE(memory, &vocabulary->starts, number + 1) ||
        !keel_text_add(memory, &vocabulary->characters, text.text, text.length))
        return -1;
    vocabulary->characters.count++;
    vocabulary->starts.items[vocabulary->starts.count++] = start;
    *slot_for(vocabulary, text) = (int32_t)number + 1;
    return number;
}

void keel_vocabulary_free(keel_memory *memory, keel_vocabulary *vocabulary) {
    keel_free(memory, vocabulary->characters.items);
    keel_free(memory, vocabulary->starts.items);
    keel_free(memory, vocabulary->slots);
    *vocabulary = (keel_vocabulary){0};
}
