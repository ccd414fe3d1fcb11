/* The Unicode properties that a tokenizer's patterns may name, by Unicode 16. */
#ifndef KEEL_TEXT_PROPERTIES_H
#define KEEL_TEXT_PROPERTIES_H

#include "base/text.h"

/* Appends the property's characters as members of a PCRE2 class. False if it is not known. */
bool keel_append_property(keel_memory *memory, keel_text *members, const char *name);

#endif
