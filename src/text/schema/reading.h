/* One way to read the value that is being written: a form that it may yet have, and how far that
 * has got. Each function that returns false leaves the reading to be dropped. `room` is how deep a
 * value inside an array or an object may nest. */
#ifndef KEEL_TEXT_SCHEMA_READING_H
#define KEEL_TEXT_SCHEMA_READING_H

#include "text/schema/schema.h"
#include "text/schema/spelling.h"

/* It is all words of 32 bits. Whatever no longer matters is zero, so that equal states are few. */
typedef struct keel_reading {
    int32_t form;
    int32_t count;   /* characters, items or properties, up to where more make no difference */
    int32_t missing; /* properties that are wanted and have not come */
    int32_t rule;    /* of the value that comes next, or is being written, inside this one */
    int32_t state;   /* of the matcher; or how many bytes `names` have in common with the text */
    keel_entries names;
    uint32_t written[]; /* a bit for each of an object's members */
} keel_reading;

static inline const keel_form *keel_form_of(const keel_schema *schema,
                                            const keel_reading *reading) {
    return &schema->forms.items[reading->form];
}

static inline int32_t keel_reading_words(const keel_form *form) {
    return (int32_t)(sizeof(keel_reading) / sizeof(int32_t)) +
           (form->kind == KEEL_FORM_OBJECT ? (keel_member_count(form) + 31) / 32 : 0);
}

void keel_begin_reading(const keel_schema *schema, int32_t form, keel_reading *reading);

/* Whether the string, array or object may end here. */
bool keel_reading_may_end(const keel_schema *schema, const keel_reading *reading);

bool keel_begin_item(const keel_schema *schema, keel_reading *reading, int32_t room);
bool keel_begin_key(const keel_schema *schema, keel_reading *reading, int32_t room);
bool keel_end_key(const keel_schema *schema, keel_reading *reading, int32_t room);

/* Whether the string, or an object's key, can go on with one of the characters. It clears
 * `*are_alike` if it matters which. */
bool keel_reading_allows(const keel_schema *schema, const keel_reading *reading, int32_t room,
                         const keel_spelled *spelled, bool *are_alike);

/* For one that it allows. */
void keel_add_character(const keel_schema *schema, keel_reading *reading, uint32_t point);

/* How many more characters it takes, whichever they are; or -1 if that matters. */
int64_t keel_free_length(const keel_schema *schema, const keel_reading *reading, int32_t room);

#endif
