/* Making rules and forms, and intersecting them. */
#include "text/schema/compiler.h"

#include "base/integer.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_ALTERNATIVES = 4096
};

static int32_t rule_of_set(keel_compiler *self, const int32_t *set, int64_t count) {
    if (!keel_is_compiling(self))
        return KEEL_NO_VALUE;
    int64_t rule = keel_vocabulary_add(self->memory, &self->sets,
                                       (keel_span){(const char *)set, (size_t)count * sizeof *set});
    if (rule == self->schema->rules.count)
        (void)KEEL_PUSH(self->memory, &self->schema->rules,
                        (keel_value_rule){.height = KEEL_NO_LIMIT});
    return keel_spend_steps(self, 8 + count) ? (int32_t)rule : KEEL_NO_VALUE;
}

static int32_t number_subschema(keel_compiler *self, const json_t *value, bool is_literal) {
    uintptr_t key[] = {(uintptr_t)value, is_literal};
    int64_t number = keel_vocabulary_add(self->memory, &self->addresses,
                                         (keel_span){(const char *)key, sizeof key});
    if (number == self->subschemas.count)
        (void)KEEL_PUSH(self->memory, &self->subschemas,
                        (keel_subschema){.value = value, .is_literal = is_literal});
    return (int32_t)number;
}

int32_t keel_rule_of(keel_compiler *self, const json_t *value, bool is_literal) {
    if (!value || (!is_literal && json_object_size(value) == 0))
        return json_is_false(value) ? KEEL_NO_VALUE : KEEL_ANY_VALUE;
    return rule_of_set(self, &(int32_t){number_subschema(self, value, is_literal)}, 1);
}

int32_t keel_subschema_count(const keel_compiler *self, int32_t rule) {
    return (int32_t)(keel_vocabulary_span(&self->sets, rule).length / sizeof(int32_t));
}

/* INT32_MAX past the last. */
static int32_t number_in(const keel_compiler *self, int32_t rule, int32_t index) {
    int32_t number = INT32_MAX;
    if (index < keel_subschema_count(self, rule))
        memcpy(&number, keel_vocabulary_text(&self->sets, rule) + (size_t)index * sizeof number,
               sizeof number);
    return number;
}

keel_subschema keel_subschema_of(const keel_compiler *self, int32_t rule, int32_t index) {
    return self->subschemas.items[number_in(self, rule, index)];
}

int32_t keel_join_rules(keel_compiler *self, int32_t a, int32_t b) {
    if (a == b || a == KEEL_ANY_VALUE || b == KEEL_NO_VALUE)
        return b;
    if (b == KEEL_ANY_VALUE || a == KEEL_NO_VALUE)
        return a;
    self->scratch.count = 0;
    for (int32_t i = 0, j = 0;;) {
        int32_t first = number_in(self, a, i), second = number_in(self, b, j),
                least = first < second ? first : second;
        if (least == INT32_MAX || !KEEL_PUSH(self->memory, &self->scratch, least))
            return rule_of_set(self, self->scratch.items, self->scratch.count);
        i += first == least;
        j += second == least;
    }
}

keel_form keel_new_form(const keel_compiler *self, keel_form_kind kind) {
    return (keel_form){.kind = kind,
                       .most = KEEL_NO_LIMIT,
                       .members.first = (int32_t)self->schema->members.count,
                       .matcher = -1,
                       .height = KEEL_NO_LIMIT,
                       .numbers = {.lowest = -INFINITY, .highest = INFINITY}};
}

void keel_begin_forms(keel_compiler *self) {
    keel_schema *schema = self->schema;
    int32_t never = number_subschema(self, json_false(), false);
    rule_of_set(self, &never, 0);
    rule_of_set(self, &never, 1);
    for (int32_t kind = 0; kind < KEEL_FORM_KINDS; kind++)
        (void)(KEEL_PUSH(self->memory, &schema->forms, keel_new_form(self, (keel_form_kind)kind)) &&
               KEEL_PUSH(self->memory, &schema->choices, kind));
    if (!KEEL_RESERVE(self->memory, &schema->members, 1) || !keel_is_compiling(self))
        return;
    schema->rules.items[KEEL_ANY_VALUE].forms.end = KEEL_FORM_KINDS;
    schema->rules.items[KEEL_ANY_VALUE].is_expanded =
        schema->rules.items[KEEL_NO_VALUE].is_expanded = true;
}

void keel_add_member(keel_compiler *self, keel_form_member member) {
    (void)(keel_spend_steps(self, 16 + (int64_t)member.name.length / 4) &&
           KEEL_PUSH(self->memory, &self->schema->members, member));
}

static int by_name(const void *first, const void *second) {
    keel_span a = ((const keel_form_member *)first)->name,
              b = ((const keel_form_member *)second)->name;
    int order = memcmp(a.text, b.text, a.length < b.length ? a.length : b.length);
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

keel_form_member keel_member_named(const keel_schema *schema, const keel_form *form,
                                   keel_span name) {
    keel_form_member other = {.name = name, .rule = form->rest};
    const keel_form_member *found = bsearch(&other, schema->members.items + form->members.first,
                                            (size_t)keel_member_count(form), sizeof other, by_name);
    return found ? *found : other;
}

static keel_form_member join_members(keel_compiler *self, keel_form_member a, keel_form_member b) {
    return (keel_form_member){.name = a.name,
                              .rule = keel_join_rules(self, a.rule, b.rule),
                              .is_required = a.is_required || b.is_required,
                              .is_wanted = a.is_wanted || b.is_wanted};
}

/* Returns whether every required member can have a value. */
static bool tidy_members(keel_compiler *self, keel_form *form) {
    keel_form_member *members = self->schema->members.items + form->members.first;
    int32_t count = 0;
    qsort(members, (size_t)keel_member_count(form), sizeof *members, by_name);
    for (int32_t i = 0; i < keel_member_count(form); i++) {
        if (count > 0 && by_name(&members[count - 1], &members[i]) == 0)
            members[count - 1] = join_members(self, members[count - 1], members[i]);
        else
            members[count++] = members[i];
    }
    self->schema->members.count = form->members.end = form->members.first + count;
    bool has_value = form->rest != KEEL_NO_VALUE || form->kind == KEEL_FORM_OBJECT;
    for (int32_t i = 0; i < count; i++) {
        if (members[i].is_required && members[i].rule == KEEL_NO_VALUE)
            return false;
        has_value |= members[i].rule != KEEL_NO_VALUE;
    }
    return has_value;
}

static bool has_no_bounds(const keel_form *form) {
    return form->least == 0 && form->most == KEEL_NO_LIMIT && keel_member_count(form) == 0 &&
           form->rest == KEEL_ANY_VALUE && form->patterns == KEEL_ANY_VALUE &&
           form->numbers.multiple == 0 && isinf(form->numbers.lowest) &&
           isinf(form->numbers.highest);
}

void keel_add_form(keel_compiler *self, keel_form form) {
    keel_schema *schema = self->schema;
    form.members.end = (int32_t)schema->members.count;
    if (!keel_spend_steps(self, 32))
        return;
    if ((form.kind != KEEL_FORM_ARRAY && !tidy_members(self, &form)) || form.least > form.most ||
        form.numbers.lowest > form.numbers.highest)
        schema->members.count = form.members.first;
    else if (has_no_bounds(&form))
        (void)KEEL_PUSH(self->memory, &schema->choices, (int32_t)form.kind);
    else if (KEEL_PUSH(self->memory, &schema->forms, form))
        (void)KEEL_PUSH(self->memory, &schema->choices, (int32_t)schema->forms.count - 1);
}

keel_entries keel_choices_since(keel_compiler *self, int64_t first) {
    int64_t end = self->schema->choices.count;
    if (end - first > MOST_ALTERNATIVES)
        keel_refuse_schema(self, self->place, NULL,
                           "it is too large: one value has more than %d alternatives",
                           MOST_ALTERNATIVES);
    return keel_spend_steps(self, 1) ? (keel_entries){(int32_t)first, (int32_t)end}
                                     : (keel_entries){0};
}

static int64_t common_multiple(keel_compiler *self, int64_t a, int64_t b) {
    if (a == 0 || b == 0)
        return a + b;
    int64_t divisor = a, multiple = 0;
    for (int64_t other = b, rest; other != 0; divisor = other, other = rest)
        rest = divisor % other;
    if (__builtin_mul_overflow(a / divisor, b, &multiple))
        keel_refuse_schema(self, self->place, NULL,
                           "the values of multipleOf have no common multiple of 64 bits");
    return multiple;
}

/* Each member of one meets the other's member of its name, or else the other's rule for the rest.
 */
static void add_members(keel_compiler *self, const keel_form *form, const keel_form *other) {
    for (int32_t i = form->members.first; i < form->members.end; i++) {
        keel_form_member member = self->schema->members.items[i];
        keel_add_member(
            self, join_members(self, member, keel_member_named(self->schema, other, member.name)));
    }
}

static void add_intersection(keel_compiler *self, keel_form a, keel_form b) {
    keel_form both = keel_new_form(self, a.kind);
    both.least = (int32_t)keel_larger(a.least, b.least);
    both.most = (int32_t)keel_smaller(a.most, b.most);
    both.rest = keel_join_rules(self, a.rest, b.rest);
    both.patterns = keel_join_rules(self, a.patterns, b.patterns);
    both.numbers =
        (keel_numbers){.lowest = fmaxl(a.numbers.lowest, b.numbers.lowest),
                       .highest = fminl(a.numbers.highest, b.numbers.highest),
                       .multiple = common_multiple(self, a.numbers.multiple, b.numbers.multiple)};
    if (a.kind != KEEL_FORM_ARRAY) {
        add_members(self, &a, &b);
        add_members(self, &b, &a);
    }
    for (int32_t i = 0;
         a.kind == KEEL_FORM_ARRAY && i < keel_larger(keel_member_count(&a), keel_member_count(&b));
         i++)
        keel_add_member(self, (keel_form_member){
                                  .rule = keel_join_rules(self, keel_item_rule(self->schema, &a, i),
                                                          keel_item_rule(self->schema, &b, i))});
    keel_add_form(self, both);
}

keel_entries keel_intersect_forms(keel_compiler *self, keel_entries a, keel_entries b) {
    keel_schema *schema = self->schema;
    int64_t first = schema->choices.count;
    for (int32_t i = a.first; i < a.end; i++) {
        for (int32_t j = b.first; j < b.end && keel_spend_steps(self, 1); j++) {
            int32_t left = schema->choices.items[i], right = schema->choices.items[j];
            if (schema->forms.items[left].kind != schema->forms.items[right].kind)
                continue;
            if (left == right || left < KEEL_FORM_KINDS || right < KEEL_FORM_KINDS)
                (void)KEEL_PUSH(self->memory, &schema->choices, left > right ? left : right);
            else
                add_intersection(self, schema->forms.items[left], schema->forms.items[right]);
        }
        keel_choices_since(self, first);
    }
    return keel_choices_since(self, first);
}
