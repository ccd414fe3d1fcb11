/* The machine that reads JSON under a schema. */
#ifndef KEEL_TEXT_SCHEMA_MACHINE_H
#define KEEL_TEXT_SCHEMA_MACHINE_H

#include "text/dfa.h"

/* From valid UTF-8. NULL after an error. It sets `*has_free_keys` if the text may have keys that
 * the machine lets come twice, which keys.h is for. */
keel_machine *keel_schema_machine(keel_memory *memory, const char *text, bool *has_free_keys);

#endif
