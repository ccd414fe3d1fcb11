/* The machine of a regular expression, whose states are sets of its NFA's. */
#ifndef KEEL_TEXT_SUBSETS_H
#define KEEL_TEXT_SUBSETS_H

#include "text/dfa.h"

/* From valid UTF-8. NULL after an error. */
keel_machine *keel_pattern_machine(keel_memory *memory, const char *pattern);

#endif
