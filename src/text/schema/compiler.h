/* What the steps of compiling a schema share.
 *
 * A rule stands for a set of subschemas that all hold of one value. Keywords that stand beside each
 * other, allOf and $ref all come down to intersecting forms, and the rules inside two forms
 * intersect by the union of their sets. The sets are finite in number, so recursion needs no more.
 *
 * After an error the functions do nothing, and give KEEL_NO_VALUE or no entries. */
#ifndef KEEL_TEXT_SCHEMA_COMPILER_H
#define KEEL_TEXT_SCHEMA_COMPILER_H

#include "base/vocabulary.h"
#include "text/schema/schema.h"

typedef struct keel_subschema {
    const json_t *value;
    bool is_literal; /* a part of a const or an enum, which stands for itself */
} keel_subschema;

/* Of a oneOf. */
typedef struct keel_branch {
    const json_t *list; /* the oneOf */
    int32_t index;
    keel_entries forms;
} keel_branch;

typedef struct keel_compiler {
    keel_memory *memory;
    keel_schema *schema;
    int draft;           /* 4, 6, 7, 2019 or 2020 */
    const json_t *place; /* what is being worked on, for errors of size */
    int64_t steps;       /* that are left */
    int depth;
    const json_t
        *crowded; /* a subschema with a keyword beside $ref, in a draft that ignores those */
    keel_vocabulary addresses, sets; /* by subschema, and by rule */
    keel_vocabulary rebased;         /* the addresses of each $ref inside a subschema with an $id */
    keel_vocabulary noted, patterns; /* the names that a note has told of; by matcher, its texts */
    KEEL_ARRAY(keel_subschema) subschemas;
    KEEL_ARRAY(keel_branch) branches;
    KEEL_ARRAY(int32_t) scratch;
} keel_compiler;

static inline bool keel_is_compiling(const keel_compiler *self) {
    return self->memory->error->code == KEEL_OK;
}

static inline keel_span keel_json_span(const json_t *string) {
    return (keel_span){json_string_value(string), json_string_length(string)};
}

/* document.c. Parses the text, and checks its size and its draft. */
bool keel_read_schema_document(keel_compiler *self, const char *text);

/* An error at the JSON pointer of `holder`, an object or a list of the document, or of its member
 * `key` unless that is NULL. Returns false. */
bool keel_refuse_schema(keel_compiler *self, const json_t *holder, const char *key,
                        const char *format, ...) KEEL_PRINTF(4);

/* Counts work. False after any error, such as that the schema is too large. */
bool keel_spend_steps(keel_compiler *self, int64_t steps);

/* What the $ref of a subschema points to; or NULL after an error. */
const json_t *keel_resolve_reference(keel_compiler *self, const json_t *subschema);

/* keywords.c. Whether each keyword of the object can be enforced, and has a value of its type. */
bool keel_check_keywords(keel_compiler *self, const json_t *subschema);

/* formats.c */
typedef struct keel_string_format {
    const char *name;
    const char *pattern; /* NULL for a format of the standard's that keel cannot enforce */
    int32_t most;        /* characters; or 0 */
} keel_string_format;

/* NULL for a format that the standard leaves as an annotation. */
const keel_string_format *keel_find_string_format(const char *name);

/* forms.c. The first makes the first rules and forms. */
void keel_begin_forms(keel_compiler *self);
int32_t keel_rule_of(keel_compiler *self, const json_t *value, bool is_literal);
int32_t keel_join_rules(keel_compiler *self, int32_t a, int32_t b);
int32_t keel_subschema_count(const keel_compiler *self, int32_t rule);
keel_subschema keel_subschema_of(const keel_compiler *self, int32_t rule, int32_t index);

/* One with no bounds, whose members will be those that are added from now on. */
keel_form keel_new_form(const keel_compiler *self, keel_form_kind kind);
void keel_add_member(keel_compiler *self, keel_form_member member);

/* Sorts and joins its members, and adds it to the end of `choices` unless it is plainly empty. */
void keel_add_form(keel_compiler *self, keel_form form);

/* From `first` to the end of `choices`. */
keel_entries keel_choices_since(keel_compiler *self, int64_t first);

/* It adds the result, and nothing else, to the end of `choices`. */
keel_entries keel_intersect_forms(keel_compiler *self, keel_entries a, keel_entries b);

/* The member of that name; or else one with the rule for the rest. */
keel_form_member keel_member_named(const keel_schema *schema, const keel_form *form,
                                   keel_span name);

/* local.c. What a subschema's own keywords allow, without those that refer or combine; and the same
 * for the values of a const or an enum. */
keel_entries keel_local_forms(keel_compiler *self, const json_t *subschema);
keel_entries keel_literal_forms(keel_compiler *self, const json_t *values, bool is_list);

/* expand.c */
keel_entries keel_forms_of(keel_compiler *self, int32_t rule);

/* disjoint.c. Proves each oneOf to be an anyOf, or refuses it. */
void keel_check_branches(keel_compiler *self);

#endif
