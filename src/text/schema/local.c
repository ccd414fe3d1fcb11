/* The forms that a subschema's own keywords allow, and those of literal values. */
#include "text/schema/compiler.h"

#include <math.h>

static bool has_type(const json_t *subschema, const char *name) {
    const json_t *type = json_object_get(subschema, "type");
    for (size_t i = 0; i < json_array_size(type); i++)
        if (strcmp(json_string_value(json_array_get(type, i)), name) == 0)
            return true;
    return !type || keel_json_text_is(subschema, "type", name);
}

static long double exact_value(const json_t *number) {
    return json_is_integer(number) ? (long double)json_integer_value(number)
                                   : json_real_value(number);
}

/* As a lower bound, after a change of sign for an upper one. In draft 4, `exclusive` is a flag. */
static long double read_bound(const json_t *subschema, const char *inclusive_key,
                              const char *exclusive_key, int sign) {
    const json_t *inclusive = json_object_get(subschema, inclusive_key),
                 *exclusive = json_object_get(subschema, exclusive_key);
    long double bound = inclusive ? sign * exact_value(inclusive) : -INFINITY;
    exclusive = json_is_true(exclusive) ? inclusive : exclusive;
    return json_is_number(exclusive) ? fmaxl(bound, keel_just_above(sign * exact_value(exclusive)))
                                     : bound;
}

static void add_numbers(keel_compiler *self, const json_t *subschema) {
    keel_form form = keel_new_form(self, KEEL_FORM_NUMBER);
    const json_t *divisor = json_object_get(subschema, "multipleOf");
    form.numbers = (keel_numbers){
        .lowest = read_bound(subschema, "minimum", "exclusiveMinimum", 1),
        .highest = -read_bound(subschema, "maximum", "exclusiveMaximum", -1),
        .multiple = divisor ? (int64_t)json_number_value(divisor) : !has_type(subschema, "number")};
    keel_add_form(self, form);
}

/* No text is so long that a larger count could matter. */
static keel_form counted_form(keel_compiler *self, keel_form_kind kind, const json_t *subschema,
                              const char *least_key, const char *most_key) {
    keel_form form = keel_new_form(self, kind);
    const json_t *most = json_object_get(subschema, most_key);
    double least = json_number_value(json_object_get(subschema, least_key));
    if (least > 1e9)
        keel_refuse_schema(self, subschema, least_key, "the keyword \"%s\" can be at most 1e9",
                           least_key);
    form.least = (int32_t)fmin(least, 1e9);
    form.most = most ? (int32_t)fmin(json_number_value(most), KEEL_NO_LIMIT) : KEEL_NO_LIMIT;
    return form;
}

static int32_t rule_at(keel_compiler *self, const json_t *subschema, const char *key) {
    return keel_rule_of(self, json_object_get(subschema, key), false);
}

static void add_strings(keel_compiler *self, const json_t *subschema) {
    keel_form form = counted_form(self, KEEL_FORM_STRING, subschema, "minLength", "maxLength");
    if (json_object_get(subschema, "pattern") ||
        keel_find_string_format(keel_json_text(subschema, "format")))
        form.patterns = keel_rule_of(self, subschema, false);
    keel_add_form(self, form);
}

static void add_items(keel_compiler *self, const json_t *list, bool are_literal) {
    for (size_t i = 0; i < json_array_size(list); i++)
        keel_add_member(self, (keel_form_member){.rule = keel_rule_of(self, json_array_get(list, i),
                                                                      are_literal)});
}

static void add_arrays(keel_compiler *self, const json_t *subschema) {
    keel_form form = counted_form(self, KEEL_FORM_ARRAY, subschema, "minItems", "maxItems");
    bool is_old_tuple = json_is_array(json_object_get(subschema, "items"));
    add_items(self, json_object_get(subschema, is_old_tuple ? "items" : "prefixItems"), false);
    form.rest = rule_at(self, subschema, is_old_tuple ? "additionalItems" : "items");
    keel_add_form(self, form);
}

static void add_properties(keel_compiler *self, const json_t *object, bool are_literal) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value)
        keel_add_member(self, (keel_form_member){.name = keel_span_of(key),
                                                 .rule = keel_rule_of(self, value, are_literal),
                                                 .is_required = are_literal,
                                                 .is_wanted = are_literal});
}

/* A name that is wanted but not declared falls under the rule for the rest. */
static void add_wanted(keel_compiler *self, const json_t *properties, const json_t *name,
                       int32_t rest, bool is_required) {
    bool is_declared = json_object_get(properties, json_string_value(name));
    keel_add_member(self, (keel_form_member){.name = keel_span_of(json_string_value(name)),
                                             .rule = is_declared ? KEEL_ANY_VALUE : rest,
                                             .is_required = is_required,
                                             .is_wanted = true});
}

/* Pydantic leaves a discriminator that has a default out of `required`, but cannot do without it.
 */
static void add_objects(keel_compiler *self, const json_t *subschema) {
    keel_form form =
        counted_form(self, KEEL_FORM_OBJECT, subschema, "minProperties", "maxProperties");
    const json_t *properties = json_object_get(subschema, "properties"),
                 *required = json_object_get(subschema, "required"),
                 *tag =
                     json_object_get(json_object_get(subschema, "discriminator"), "propertyName");
    form.rest = rule_at(self, subschema, "additionalProperties");
    add_properties(self, properties, false);
    for (size_t i = 0; i < json_array_size(required); i++)
        add_wanted(self, properties, json_array_get(required, i), form.rest, true);
    if (json_is_string(tag))
        add_wanted(self, properties, tag, form.rest, false);
    keel_add_form(self, form);
}

static void add_null(keel_compiler *self, const json_t *subschema) {
    keel_add_form(self, keel_new_form(self, KEEL_FORM_NULL));
}

static void add_booleans(keel_compiler *self, const json_t *subschema) {
    keel_add_form(self, keel_new_form(self, KEEL_FORM_TRUE));
    keel_add_form(self, keel_new_form(self, KEEL_FORM_FALSE));
}

keel_entries keel_local_forms(keel_compiler *self, const json_t *subschema) {
    static const struct {
        const char *name;
        void (*add)(keel_compiler *self, const json_t *subschema);
    } types[] = {{"null", add_null},
                 {"boolean", add_booleans},
                 {"string", add_strings},
                 {"array", add_arrays},
                 {"object", add_objects}};
    int64_t first = self->schema->choices.count;
    for (int i = 0; i < KEEL_COUNT(types); i++)
        if (has_type(subschema, types[i].name))
            types[i].add(self, subschema);
    if (has_type(subschema, "number") || has_type(subschema, "integer"))
        add_numbers(self, subschema);
    return keel_choices_since(self, first);
}

/* Of any type but a string. An integer is written as one, and never as 2.0. */
static void add_literal(keel_compiler *self, const json_t *value) {
    static const keel_form_kind kinds[] = {
        [JSON_OBJECT] = KEEL_FORM_OBJECT,  [JSON_ARRAY] = KEEL_FORM_ARRAY,
        [JSON_INTEGER] = KEEL_FORM_NUMBER, [JSON_REAL] = KEEL_FORM_NUMBER,
        [JSON_TRUE] = KEEL_FORM_TRUE,      [JSON_FALSE] = KEEL_FORM_FALSE,
        [JSON_NULL] = KEEL_FORM_NULL};
    keel_form form = keel_new_form(self, kinds[json_typeof(value)]);
    if (json_is_number(value))
        form.numbers = (keel_numbers){.lowest = exact_value(value),
                                      .highest = exact_value(value),
                                      .multiple = json_is_integer(value)};
    if (json_is_array(value) || json_is_object(value))
        form.rest = KEEL_NO_VALUE;
    form.least = (int32_t)json_array_size(value);
    add_items(self, value, true);
    add_properties(self, value, true);
    keel_add_form(self, form);
}

/* The strings share one form, so that a long enum is one alternative. */
keel_entries keel_literal_forms(keel_compiler *self, const json_t *values, bool is_list) {
    int64_t first = self->schema->choices.count;
    size_t count = is_list ? json_array_size(values) : 1;
    keel_form strings = keel_new_form(self, KEEL_FORM_STRING);
    strings.rest = KEEL_NO_VALUE;
    for (size_t i = 0; i < count; i++) {
        const json_t *value = is_list ? json_array_get(values, i) : values;
        if (json_is_string(value))
            keel_add_member(self, (keel_form_member){.name = keel_json_span(value)});
    }
    keel_add_form(self, strings);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = is_list ? json_array_get(values, i) : values;
        if (!json_is_string(value))
            add_literal(self, value);
    }
    return keel_choices_since(self, first);
}
