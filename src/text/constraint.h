/* The inside of a constraint. */
#ifndef KEEL_TEXT_CONSTRAINT_H
#define KEEL_TEXT_CONSTRAINT_H

#include "text/schema/keys.h"
#include "text/token_index.h"

#include <keel/constraint.h>

struct keel_constraint {
    keel_object object;
    keel_tokenizer *tokenizer;
    keel_dfa dfa;
    int32_t state;
    KEEL_ARRAY(uint64_t *) masks; /* by the state's number; NULL until it is asked for */
    int64_t mask_bytes;
    keel_keys keys;
    uint64_t *narrowed; /* room for a mask without repeated keys; or NULL if `keys` is not needed */
};

/* Whether the text so far, with these bytes, can be completed. The second then adds them. */
bool keel_constraint_takes(keel_constraint *constraint, keel_span bytes);
bool keel_constraint_read(keel_constraint *constraint, keel_span bytes);

#endif
