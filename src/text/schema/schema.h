/* A JSON Schema, compiled. A rule says what a value may be: any of a list of forms. A form is one
 * type with its bounds, and has rules for the values inside it. */
#ifndef KEEL_TEXT_SCHEMA_SCHEMA_H
#define KEEL_TEXT_SCHEMA_SCHEMA_H

#include "base/json.h"
#include "text/schema/matcher.h"
#include "text/schema/numeral.h"

enum {
    KEEL_DEEPEST_VALUE = 64,
    KEEL_NO_LIMIT = INT32_MAX
};

/* The first two rules. */
enum {
    KEEL_ANY_VALUE,
    KEEL_NO_VALUE
};

/* The first forms have no bounds, and their kinds are their numbers. */
typedef enum keel_form_kind {
    KEEL_FORM_NULL,
    KEEL_FORM_TRUE,
    KEEL_FORM_FALSE,
    KEEL_FORM_NUMBER,
    KEEL_FORM_STRING,
    KEEL_FORM_ARRAY,
    KEEL_FORM_OBJECT,
    KEEL_FORM_KINDS
} keel_form_kind;

/* Items of one of the schema's arrays. */
typedef struct keel_entries {
    int32_t first, end;
} keel_entries;

/* One of an array's first items; a declared property; or a text that a string may be. */
typedef struct keel_form_member {
    keel_span name;
    int32_t rule;
    bool is_required; /* by the schema */
    bool is_wanted;   /* so it must be written: it is required, or is a discriminator */
} keel_form_member;

typedef struct keel_form {
    keel_form_kind kind;
    int32_t least, most;  /* characters, items or properties */
    keel_entries members; /* in the order of their names' bytes */
    int32_t rest;         /* the rule for all that is no member */
    int32_t patterns;     /* the rule whose subschemas give a string its patterns and formats */
    int32_t matcher;      /* made from those; or -1 */
    int32_t height;       /* how deep its shallowest value nests; KEEL_NO_LIMIT if it has none */
    bool is_reached;
    keel_numbers numbers;
} keel_form;

typedef struct keel_value_rule {
    keel_entries forms; /* of `choices` */
    int32_t height;
    bool is_begun, is_expanded, is_reached;
} keel_value_rule;

typedef struct keel_schema {
    json_t *document; /* which holds the names */
    KEEL_ARRAY(keel_value_rule) rules;
    KEEL_ARRAY(keel_form) forms;
    KEEL_ARRAY(int32_t) choices;
    KEEL_ARRAY(keel_form_member) members;
    KEEL_ARRAY(keel_matcher) matchers;
    int32_t root;
    bool has_free_keys; /* some object may have keys that are not declared */
} keel_schema;

/* From valid UTF-8. The schema starts zeroed, and must be cleared even after a failure. */
bool keel_compile_schema(keel_memory *memory, const char *text, keel_schema *schema);
void keel_schema_clear(keel_memory *memory, keel_schema *schema);

/* Whether the rule has a value that nests no deeper than `room`. */
static inline bool keel_rule_fits(const keel_schema *schema, int32_t rule, int32_t room) {
    return schema->rules.items[rule].height <= room;
}

static inline int32_t keel_member_count(const keel_form *form) {
    return form->members.end - form->members.first;
}

static inline int32_t keel_item_rule(const keel_schema *schema, const keel_form *array,
                                     int32_t index) {
    return index < keel_member_count(array)
               ? schema->members.items[array->members.first + index].rule
               : array->rest;
}

#endif
