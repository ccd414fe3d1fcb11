/* One copy of each distinct name, so that records can point to it and compare it by address. */
#ifndef KEEL_BASE_NAMES_H
#define KEEL_BASE_NAMES_H

#include "base/vocabulary.h"

/* A zeroed one is empty. */
typedef struct keel_names {
    keel_vocabulary vocabulary;
    KEEL_ARRAY(char *) copies; /* by number; the vocabulary's own strings move as it grows */
} keel_names;

/* NULL if memory runs out. */
const char *keel_intern(keel_memory *memory, keel_names *names, const char *text);

/* Interns PREFIX, the separator and NAME; or NAME alone if the prefix is empty. */
const char *keel_intern_joined(keel_memory *memory, keel_names *names, const char *prefix,
                               char separator, const char *name);
void keel_names_free(keel_memory *memory, keel_names *names);

#endif
