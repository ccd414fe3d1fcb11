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

/* The table is at most half full, so a number fits in the bits of a slot's index. A slot's other
 * bits are those of the string's hash, which spare a search the look at most other strings. */
static uint32_t index_bits(const keel_vocabulary *vocabulary) {
    return (uint32_t)(vocabulary->slot_count - 1);
}

static int64_t find_hashed(const keel_vocabulary *vocabulary, keel_span text, uint32_t hash) {
    uint32_t mask = index_bits(vocabulary);
    for (uint32_t at = hash, slot; vocabulary->slots && (slot = vocabulary->slots[at & mask]); at++)
        if ((slot ^ hash) <= mask &&
            keel_span_equal(keel_vocabulary_span(vocabulary, (slot & mask) - 1), text))
            return (slot & mask) - 1;
    return -1;
}

static void take_slot(keel_vocabulary *vocabulary, int64_t number, uint32_t hash) {
    uint32_t mask = index_bits(vocabulary), at = hash;
    while (vocabulary->slots[at & mask])
        at++;
    vocabulary->slots[at & mask] = (hash & ~mask) | (uint32_t)(number + 1);
}

int64_t keel_vocabulary_find(const keel_vocabulary *vocabulary, keel_span text) {
    return vocabulary->slots ? find_hashed(vocabulary, text, (uint32_t)keel_hash(text)) : -1;
}

static bool widen(keel_memory *memory, keel_vocabulary *vocabulary) {
    int64_t slot_count = keel_larger(2 * vocabulary->slot_count, FEWEST_SLOTS);
    uint32_t *slots = keel_allocate_zeroed(memory, (size_t)slot_count, sizeof *slots);
    if (!slots)
        return false;
    keel_free(memory, vocabulary->slots);
    vocabulary->slots = slots;
    vocabulary->slot_count = slot_count;
    for (int64_t number = 0; number < vocabulary->starts.count; number++)
        take_slot(vocabulary, number,
                  (uint32_t)keel_hash(keel_vocabulary_span(vocabulary, number)));
    return true;
}

int64_t keel_vocabulary_add(keel_memory *memory, keel_vocabulary *vocabulary, keel_span text) {
    uint32_t hash = (uint32_t)keel_hash(text);
    int64_t known = find_hashed(vocabulary, text, hash), number = vocabulary->starts.count,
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
    take_slot(vocabulary, number, hash);
    return number;
}

void keel_vocabulary_free(keel_memory *memory, keel_vocabulary *vocabulary) {
    keel_free(memory, vocabulary->characters.items);
    keel_free(memory, vocabulary->starts.items);
    keel_free(memory, vocabulary->slots);
    *vocabulary = (keel_vocabulary){0};
}
