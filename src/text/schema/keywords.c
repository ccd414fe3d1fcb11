/* Which keywords keel enforces, which it refuses, and which say nothing of a value. */
#include "text/schema/compiler.h"

#include "base/ascii.h"
#include "base/notes.h"

#include <math.h>

typedef struct value_type {
    bool (*holds)(const json_t *value);
    const char *demand;
} value_type;

static bool is_schema(const json_t *value) {
    return json_is_object(value) || json_is_boolean(value);
}

static bool is_text(const json_t *value) {
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_list_of(const json_t *value, bool (*holds)(const json_t *value)) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!holds(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

static bool is_anything(const json_t *value) {
    return true;
}

static bool is_list(const json_t *value) {
    return json_is_array(value);
}

static bool is_schemas(const json_t *value) {
    return is_list_of(value, is_schema);
}

static bool is_schema_or_schemas(const json_t *value) {
    return is_schema(value) || is_schemas(value);
}

static bool is_named_schemas(const json_t *value) {
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)value, key, member) {
        if (!is_schema(member))
            return false;
    }
    return json_is_object(value);
}

static bool is_texts(const json_t *value) {
    return is_list_of(value, is_text);
}

static bool is_type(const json_t *value) {
    static const char *const names[] = {"null",   "boolean", "integer", "number",
                                        "string", "array",   "object"};
    for (int i = 0; i < KEEL_COUNT(names) && is_text(value); i++)
        if (strcmp(json_string_value(value), names[i]) == 0)
            return true;
    return false;
}

static bool is_types(const json_t *value) {
    return is_type(value) || is_list_of(value, is_type);
}

static bool is_number(const json_t *value) {
    return json_is_number(value);
}

static bool is_number_or_flag(const json_t *value) {
    return json_is_number(value) || json_is_boolean(value);
}

static bool is_count(const json_t *value) {
    double number = json_number_value(value);
    return json_is_number(value) && number >= 0 && number == floor(number);
}

static bool is_divisor(const json_t *value) {
    return is_count(value) && json_number_value(value) >= 1 && json_number_value(value) <= 1e15;
}

static bool is_off(const json_t *value) {
    return json_is_false(value);
}

static bool is_trivial(const json_t *value) {
    return is_schema(value) && json_object_size(value) == 0;
}

static const value_type anything = {is_anything}, list = {is_list, "must be a list"},
                        text = {is_text, "must be a string with no zero byte"},
                        texts = {is_texts, "must be a list of names"},
                        schema = {is_schema, "must be a schema: an object, true or false"},
                        schemas = {is_schemas, "must be a list of schemas"},
                        schema_or_schemas = {is_schema_or_schemas,
                                             "must be a schema, or a list of them"},
                        named_schemas = {is_named_schemas,
                                         "must be an object whose values are schemas"},
                        types = {is_types, "must be null, boolean, integer, number, string, array "
                                           "or object, in quotes, or a list of these"},
                        number = {is_number, "must be a number"},
                        number_or_flag = {is_number_or_flag, "must be a number"},
                        count = {is_count, "must be a whole number, 0 or more"},
                        divisor = {is_divisor,
                                   "can be enforced only for a whole number from 1 to 1e15"},
                        off = {is_off, "cannot be enforced by keel"},
                        trivial = {is_trivial, "cannot be enforced by keel, except with {}"};

static const struct keyword {
    const char *name;
    const value_type *type; /* NULL if it is refused */
    int since;              /* the draft before which validators would ignore it */
} keywords[] = {{"type", &types},
                {"enum", &list},
                {"const", &anything, 6},
                {"$ref", &text},
                {"allOf", &schemas},
                {"anyOf", &schemas},
                {"oneOf", &schemas},
                {"not", &trivial},
                {"minimum", &number},
                {"maximum", &number},
                {"exclusiveMinimum", &number_or_flag},
                {"exclusiveMaximum", &number_or_flag},
                {"multipleOf", &divisor},
                {"minLength", &count},
                {"maxLength", &count},
                {"pattern", &text},
                {"format", &text},
                {"items", &schema_or_schemas},
                {"prefixItems", &schemas, 2020},
                {"additionalItems", &schema},
                {"minItems", &count},
                {"maxItems", &count},
                {"uniqueItems", &off},
                {"properties", &named_schemas},
                {"required", &texts},
                {"additionalProperties", &schema},
                {"propertyNames", &schema, 6},
                {"minProperties", &count},
                {"maxProperties", &count},
                {"if"},
                {"then"},
                {"else"},
                {"contains"},
                {"minContains"},
                {"maxContains"},
                {"patternProperties"},
                {"dependencies"},
                {"dependentRequired"},
                {"dependentSchemas"},
                {"unevaluatedItems"},
                {"unevaluatedProperties"},
                {"$dynamicRef"},
                {"$recursiveRef"}};

static const char *const annotations[] = {"$schema",
                                          "$id",
                                          "id",
                                          "$anchor",
                                          "$dynamicAnchor",
                                          "$recursiveAnchor",
                                          "$vocabulary",
                                          "$comment",
                                          "$defs",
                                          "definitions",
                                          "title",
                                          "description",
                                          "default",
                                          "examples",
                                          "example",
                                          "deprecated",
                                          "readOnly",
                                          "writeOnly",
                                          "contentEncoding",
                                          "contentMediaType",
                                          "contentSchema",
                                          "discriminator"};

/* Whatever its case and its underscores, as in max_length. */
static bool is_spelled_like(const char *key, const char *name) {
    for (; *key; key++)
        if (*key != '_' && *key != '-' && *key != ' ' &&
            keel_small_letter(*key) != keel_small_letter(*name++))
            return false;
    return !*name;
}

static void note_once(keel_compiler *self, const char *kind, const char *name) {
    int64_t known = keel_vocabulary_count(&self->noted);
    if (keel_vocabulary_add(self->memory, &self->noted, keel_span_of(name)) == known)
        keel_add_note(self->memory,
                      "the schema: \"%.100s\" is no %s of JSON Schema, and is ignored", name, kind);
}

static void check_keyword(keel_compiler *self, const json_t *subschema, const char *key,
                          const json_t *value) {
    for (int i = 0; i < KEEL_COUNT(keywords); i++) {
        const struct keyword *keyword = &keywords[i];
        if (!is_spelled_like(key, keyword->name))
            continue;
        if (strcmp(key, keyword->name) != 0)
            keel_refuse_schema(self, subschema, key,
                               "\"%.100s\" is no keyword. Did you mean \"%s\"?", key,
                               keyword->name);
        else if (!keyword->type || !keyword->type->holds(value))
            keel_refuse_schema(self, subschema, key, "the keyword \"%s\" %s", key,
                               (keyword->type ? keyword->type : &off)->demand);
        else if (self->draft < keyword->since)
            keel_refuse_schema(self, subschema, key,
                               "the keyword \"%s\" is newer than the draft that $schema names",
                               key);
        if (self->draft <= 7 && strcmp(key, "$ref") != 0 && json_object_get(subschema, "$ref"))
            self->crowded = subschema;
        return;
    }
    for (int i = 0; i < KEEL_COUNT(annotations); i++)
        if (strcmp(key, annotations[i]) == 0)
            return;
    if (strncmp(key, "x-", 2) != 0)
        note_once(self, "keyword", key);
}

bool keel_check_keywords(keel_compiler *self, const json_t *subschema) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)subschema, key, value) {
        if (keel_spend_steps(self, KEEL_COUNT(keywords)))
            check_keyword(self, subschema, key, value);
    }
    const char *name = keel_json_text(subschema, "format");
    const keel_string_format *format = keel_find_string_format(name);
    if (format && !format->pattern)
        keel_refuse_schema(self, subschema, "format", "the format \"%s\" %s", name, off.demand);
    if (*name && !format)
        note_once(self, "format", name);
    if (json_object_get(subschema, "prefixItems") &&
        json_is_array(json_object_get(subschema, "items")))
        keel_refuse_schema(self, subschema, "items", "beside prefixItems, the keyword \"items\" %s",
                           schema.demand);
    const json_t *draft = json_object_get(subschema, "$schema");
    if (draft && !json_equal(draft, json_object_get(self->schema->document, "$schema")) &&
        (self->draft != 2020 || !strstr(keel_json_text(subschema, "$schema"), "2020-12")))
        keel_refuse_schema(self, subschema, "$schema", "a subschema cannot name another draft");
    return keel_is_compiling(self);
}
