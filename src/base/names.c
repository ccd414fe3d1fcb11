#include "base/names.h"

const char *keel_intern(keel_memory *memory, keel_names *names, const char *text) {
    keel_span name = keel_span_of(text);
    int64_t number = keel_vocabulary_find(&names->vocabulary, name);
    if (number >= 0)
        return names->copies.items[number];
    char *copy = keel_allocate(memory, name.length + 1);
    if (!copy || !KEEL_RESERVE(memory, &names->copies, names->copies.count + 1) ||
        keel_vocabulary_add(memory, &names->vocabulary, name) < 0) {
        keel_free(memory, copy);
        return NULL;
    }
    return names->copies.items[names->copies.count++] = memcpy(copy, text, name.length + 1);
}

const char *keel_intern_joined(keel_memory *memory, keel_names *names, const char *prefix,
                               char separator, const char *name) {
    if (!*prefix)
        return keel_intern(memory, names, name);
    keel_text joined = {0};
    const char *interned = NULL;
    if (keel_text_append(memory, &joined, "%s%c%s", prefix, separator, name))
        interned = keel_intern(memory, names, joined.items);
    keel_free(memory, joined.items);
    return interned;
}

void keel_names_free(keel_memory *memory, keel_names *names) {
    for (int64_t i = 0; i < names->copies.count; i++)
        keel_free(memory, names->copies.items[i]);
    keel_free(memory, names->copies.items);
    keel_vocabulary_free(memory, &names->vocabulary);
}
