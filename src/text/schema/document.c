/* A schema as JSON: parsing, references, and errors that say where. */
#include "text/schema/compiler.h"

#include "base/ascii.h"
#include "base/escape.h"
#include "base/number.h"

#include <errno.h>
#include <stdlib.h>

enum {
    LONGEST_SCHEMA = 4 << 20,
    DEEPEST_SCHEMA = 256,
    MOST_FORMS = 200000,
    MOST_ENTRIES = 1000000, /* of members, of choices, and of the subschemas of all rules */
    LONGEST_POINTER = 1000
};

typedef struct pointer {
    char text[LONGEST_POINTER + 1];
    size_t length;
} pointer;

static void add_span(pointer *self, keel_span span) {
    if (self->length + span.length > LONGEST_POINTER)
        return;
    memcpy(self->text + self->length, span.text, span.length);
    self->length += span.length;
}

static void add_key(pointer *self, const char *key) {
    add_span(self, keel_span_of("/"));
    while (*key) {
        if (*key == '~' || *key == '/')
            add_span(self, keel_span_of(*key++ == '~' ? "~0" : "~1"));
        else
            add_span(self, keel_escape_next(&key, KEEL_IN_TERMINAL));
    }
}

/* Only an error needs a place, so it is searched for then, and not carried along. */
static bool find_place(pointer *self, const json_t *value, const json_t *wanted) {
    if (value == wanted)
        return true;
    size_t length = self->length;
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)value, key, member) {
        add_key(self, key);
        if (find_place(self, member, wanted))
            return true;
        self->length = length;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        char index[24];
        keel_format(index, sizeof index, "%zu", i);
        add_key(self, index);
        if (find_place(self, json_array_get(value, i), wanted))
            return true;
        self->length = length;
    }
    return false;
}

bool keel_refuse_schema(keel_compiler *self, const json_t *holder, const char *key,
                        const char *format, ...) {
    if (!keel_is_compiling(self))
        return false;
    pointer place = {0};
    if (find_place(&place, self->schema->document, holder) && key)
        add_key(&place, key);
    char why[512];
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(why, sizeof why, format, arguments);
    va_end(arguments);
    pointer shown = {0};
    for (const char *at = why; *at;)
        add_span(&shown, keel_escape_next(&at, KEEL_IN_TERMINAL));
    return keel_error_set(self->memory->error, KEEL_ERROR_FORMAT, "the schema%s%.*s: %s",
                          place.length ? ", at " : "", (int)place.length, place.text, shown.text);
}

bool keel_spend_steps(keel_compiler *self, int64_t steps) {
    const keel_schema *schema = self->schema;
    self->steps -= steps;
    if (self->steps < 0 || schema->forms.count > MOST_FORMS || schema->rules.count > MOST_FORMS ||
        schema->members.count > MOST_ENTRIES || schema->choices.count > MOST_ENTRIES ||
        self->sets.characters.count > MOST_ENTRIES * (int64_t)sizeof(int32_t))
        keel_refuse_schema(self, self->place, NULL,
                           "it is too large: it has too many parts, or its anyOf, oneOf and allOf "
                           "have too many combinations");
    return keel_is_compiling(self);
}

static keel_span address_of(const json_t *const *value) {
    return (keel_span){(const char *)value, sizeof *value};
}

static const char *identifier_of(const keel_compiler *self, const json_t *value) {
    return keel_json_text(value, self->draft == 4 ? "id" : "$id");
}

static void survey(keel_compiler *self, const json_t *value, int depth, bool is_rebased) {
    if (depth > DEEPEST_SCHEMA) {
        keel_refuse_schema(self, NULL, NULL, "its JSON nests more than %d deep", DEEPEST_SCHEMA);
        return;
    }
    const char *identifier = identifier_of(self, value), *key;
    is_rebased |= depth > 0 && *identifier && *identifier != '#';
    if (is_rebased && json_object_get(value, "$ref"))
        keel_vocabulary_add(self->memory, &self->rebased, address_of(&value));
    json_t *member;
    json_object_foreach((json_t *)value, key, member) survey(self, member, depth + 1, is_rebased);
    for (size_t i = 0; i < json_array_size(value); i++)
        survey(self, json_array_get(value, i), depth + 1, is_rebased);
}

static bool read_draft(keel_compiler *self) {
    static const struct {
        const char *pattern;
        int draft;
    } drafts[] = {{"", 2020},
                  {"http*://json-schema.org/schema*", 2020},
                  {"http*://json-schema.org/draft/2020-12/schema*", 2020},
                  {"http*://json-schema.org/draft/2019-09/schema*", 2019},
                  {"http*://json-schema.org/draft-07/schema*", 7},
                  {"http*://json-schema.org/draft-06/schema*", 6},
                  {"http*://json-schema.org/draft-04/schema*", 4}};
    const json_t *document = self->schema->document;
    for (int i = 0; i < KEEL_COUNT(drafts); i++)
        if (keel_pattern_matches(drafts[i].pattern, keel_json_text(document, "$schema")))
            self->draft = drafts[i].draft;
    return self->draft > 0 ||
           keel_refuse_schema(self, document, "$schema",
                              "keel knows only the drafts 4, 6, 7, 2019-09 and 2020-12");
}

bool keel_read_schema_document(keel_compiler *self, const char *text) {
    if (strlen(text) > LONGEST_SCHEMA)
        return keel_refuse_schema(self, NULL, NULL, "it is too large: it has more than %d bytes",
                                  LONGEST_SCHEMA);
    json_error_t problem;
    errno = 0;
    json_t *document = self->schema->document =
        json_loads(text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0),
                   JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (!document && errno == ENOMEM)
        return keel_error_set(self->memory->error, KEEL_ERROR_MEMORY, "out of memory for JSON");
    if (!document)
        return keel_refuse_schema(self, NULL, NULL, "bad JSON at line %d, column %d: %s",
                                  problem.line, problem.column, problem.text);
    if (!json_is_object(document) && !json_is_boolean(document))
        return keel_refuse_schema(self, NULL, NULL, "it must be an object, true or false");
    if (read_draft(self))
        survey(self, document, 0, false);
    return keel_is_compiling(self);
}

/* In place, since each escape is longer than its byte. False if one is malformed or is a zero. */
static bool undo_percents(char *text) {
    char *out = text;
    for (; *text; text++) {
        *out++ = *text;
        if (*text != '%')
            continue;
        if (!keel_is_hex_digit(text[1]) || !keel_is_hex_digit(text[2]))
            return false;
        out[-1] = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
        if (!out[-1])
            return false;
        text += 2;
    }
    *out = '\0';
    return true;
}

/* `at` is empty, or starts with a slash. Each key is unescaped over its own text. */
static const json_t *follow_pointer(const json_t *value, char *at) {
    while (value && *at) {
        char *key = at++, *out = key;
        for (; *at && *at != '/'; at++) {
            bool is_escape = *at == '~' && (at[1] == '0' || at[1] == '1');
            *out++ = *(is_escape ? &"~/"[*++at - '0'] : at);
        }
        *out = '\0';
        int64_t index;
        value = json_is_array(value) && keel_is_digit(*key) && keel_parse_integer(key, &index)
                    ? json_array_get(value, (size_t)index)
                    : json_object_get(value, key);
    }
    return value;
}

const json_t *keel_resolve_reference(keel_compiler *self, const json_t *subschema) {
    const json_t *document = self->schema->document, *target = NULL;
    const char *reference = keel_json_text(subschema, "$ref"), *own = identifier_of(self, document);
    size_t base = strcspn(reference, "#");
    const char *fragment = reference + base + (reference[base] == '#');
    const char *mistake =
        keel_vocabulary_find(&self->rebased, address_of(&subschema)) >= 0
            ? "keel cannot follow a $ref inside a subschema that has its own $id"
        : (base > 0 && (base != strcspn(own, "#") || strncmp(reference, own, base) != 0)) ||
                (*fragment && *fragment != '/')
            ? "keel follows only a $ref to a JSON pointer in the same schema, such as "
              "\"#/$defs/Name\""
            : NULL;
    keel_text path = {0};
    if (!mistake && keel_text_add(self->memory, &path, fragment, strlen(fragment)) &&
        undo_percents(path.items))
        target = follow_pointer(document, path.items);
    keel_free(self->memory, path.items);
    if (json_is_object(target) || json_is_boolean(target))
        return target;
    keel_refuse_schema(self, subschema, "$ref", "\"%.200s\": %s", reference,
                       mistake ? mistake : "there is no schema at that place");
    return NULL;
}
