/* From a rule to its forms, through the keywords that refer to subschemas or combine them. */
#include "text/schema/compiler.h"

enum {
    LONGEST_CHAIN = 200
};

static keel_entries forms_at(keel_compiler *self, const json_t *subschema) {
    return keel_forms_of(self, keel_rule_of(self, subschema, false));
}

/* The branches are expanded first, so that their intersections then lie side by side. */
static keel_entries narrow_to_any(keel_compiler *self, keel_entries forms, const json_t *list,
                                  bool is_exclusive) {
    for (size_t i = 0; i < json_array_size(list); i++)
        forms_at(self, json_array_get(list, i));
    int64_t first = self->schema->choices.count;
    for (size_t i = 0; i < json_array_size(list); i++) {
        keel_branch branch = {
            .list = list,
            .index = (int32_t)i,
            .forms = keel_intersect_forms(self, forms, forms_at(self, json_array_get(list, i)))};
        if (is_exclusive)
            (void)KEEL_PUSH(self->memory, &self->branches, branch);
    }
    return list ? keel_choices_since(self, first) : forms;
}

static bool is_list_of_names(const keel_form *form) {
    return form->rest == KEEL_NO_VALUE && form->patterns == KEEL_ANY_VALUE && form->least == 0 &&
           form->most == KEEL_NO_LIMIT;
}

/* Keys that are not declared must be free, or one that has begun might have no end that is new. */
static keel_entries narrow_to_names(keel_compiler *self, keel_entries forms,
                                    const json_t *subschema) {
    keel_schema *schema = self->schema;
    keel_entries names = forms_at(self, json_object_get(subschema, "propertyNames"));
    for (int32_t i = names.first; i < names.end; i++)
        if (schema->choices.items[i] == KEEL_FORM_STRING)
            return forms;
    int64_t first = schema->choices.count;
    for (int kind = 0; kind < KEEL_FORM_OBJECT; kind++)
        keel_add_form(self, keel_new_form(self, (keel_form_kind)kind));
    keel_form object = keel_new_form(self, KEEL_FORM_OBJECT);
    object.rest = KEEL_NO_VALUE;
    for (int32_t i = names.first; i < names.end; i++) {
        const keel_form *form = &schema->forms.items[schema->choices.items[i]];
        if (form->kind != KEEL_FORM_STRING)
            continue;
        if (!is_list_of_names(form))
            keel_refuse_schema(self, subschema, "propertyNames",
                               "the keyword \"propertyNames\" can be enforced only with an enum, "
                               "or for any string");
        for (int32_t j = form->members.first; j < form->members.end; j++)
            if (schema->members.items[j].rule == KEEL_ANY_VALUE)
                keel_add_member(self, schema->members.items[j]);
    }
    keel_add_form(self, object);
    return keel_intersect_forms(self, forms, keel_choices_since(self, first));
}

static keel_entries narrow_to_literals(keel_compiler *self, keel_entries forms,
                                       const json_t *values, bool is_list) {
    return values ? keel_intersect_forms(self, forms, keel_literal_forms(self, values, is_list))
                  : forms;
}

static keel_entries forms_referred_to(keel_compiler *self, const json_t *subschema) {
    const json_t *target = keel_resolve_reference(self, subschema);
    return target ? forms_at(self, target) : (keel_entries){0};
}

/* oneOf comes last, since the other keywords may be what keeps its branches apart. */
static keel_entries expand_subschema(keel_compiler *self, const json_t *subschema) {
    const json_t *negated = json_object_get(subschema, "not"),
                 *all = json_object_get(subschema, "allOf");
    if (!keel_check_keywords(self, subschema))
        return (keel_entries){0};
    if (negated && !json_is_false(negated))
        return (keel_entries){0};
    keel_entries forms = keel_local_forms(self, subschema);
    forms = narrow_to_literals(self, forms, json_object_get(subschema, "const"), false);
    forms = narrow_to_literals(self, forms, json_object_get(subschema, "enum"), true);
    if (json_object_get(subschema, "propertyNames"))
        forms = narrow_to_names(self, forms, subschema);
    if (json_object_get(subschema, "$ref"))
        forms = keel_intersect_forms(self, forms, forms_referred_to(self, subschema));
    for (size_t i = 0; i < json_array_size(all); i++)
        forms = keel_intersect_forms(self, forms, forms_at(self, json_array_get(all, i)));
    forms = narrow_to_any(self, forms, json_object_get(subschema, "anyOf"), false);
    return narrow_to_any(self, forms, json_object_get(subschema, "oneOf"), true);
}

static keel_entries expand(keel_compiler *self, int32_t rule) {
    keel_subschema part = keel_subschema_of(self, rule, 0);
    int32_t count = keel_subschema_count(self, rule);
    if (count == 1)
        return part.is_literal ? keel_literal_forms(self, part.value, false)
                               : expand_subschema(self, part.value);
    keel_entries forms = keel_forms_of(self, KEEL_ANY_VALUE);
    for (int32_t i = 0; i < count; i++) {
        part = keel_subschema_of(self, rule, i);
        forms = keel_intersect_forms(
            self, forms, keel_forms_of(self, keel_rule_of(self, part.value, part.is_literal)));
    }
    return forms;
}

keel_entries keel_forms_of(keel_compiler *self, int32_t rule) {
    if (!keel_spend_steps(self, 1))
        return (keel_entries){0};
    keel_value_rule *rules = self->schema->rules.items;
    if (rules[rule].is_expanded)
        return rules[rule].forms;
    if (rules[rule].is_begun)
        keel_refuse_schema(self, self->place, NULL,
                           "its $ref goes round in a circle, with no property or item on the way");
    if (self->depth == LONGEST_CHAIN)
        keel_refuse_schema(self, self->place, NULL,
                           "$ref, allOf, anyOf and oneOf are chained more than %d deep",
                           LONGEST_CHAIN);
    if (!keel_is_compiling(self))
        return (keel_entries){0};
    const json_t *place = self->place;
    keel_subschema first = keel_subschema_of(self, rule, 0);
    self->place = first.is_literal ? place : first.value;
    rules[rule].is_begun = true;
    self->depth++;
    keel_entries forms = expand(self, rule);
    self->depth--;
    self->place = place;
    self->schema->rules.items[rule].is_expanded = true;
    return self->schema->rules.items[rule].forms = forms;
}
