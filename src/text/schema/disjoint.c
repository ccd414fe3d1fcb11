/* Proving that no value satisfies two branches of a oneOf. A proof rests only on what the forms
 * hold exactly: types, bounds, listed strings and required properties. It leaves out patterns and
 * formats, of which keel takes less than a validator may. */
#include "text/schema/compiler.h"

#include "base/integer.h"

enum {
    DEEPEST_PROOF = 3
};

static bool are_disjoint(keel_compiler *self, keel_entries a, keel_entries b, int depth);

static bool rules_are_disjoint(keel_compiler *self, int32_t a, int32_t b, int depth) {
    if (a == KEEL_NO_VALUE || b == KEEL_NO_VALUE)
        return true;
    if (a == b || depth == 0)
        return false;
    keel_entries first = keel_forms_of(self, a);
    return are_disjoint(self, first, keel_forms_of(self, b), depth - 1);
}

/* Whether `b` allows none of the strings that `a` lists. */
static bool lists_other_strings(keel_compiler *self, const keel_form *a, const keel_form *b) {
    for (int32_t i = a->members.first; i < a->members.end && keel_spend_steps(self, 4); i++) {
        keel_form_member member = self->schema->members.items[i];
        if (member.rule != KEEL_NO_VALUE &&
            keel_member_named(self->schema, b, member.name).rule != KEEL_NO_VALUE)
            return false;
    }
    return a->rest == KEEL_NO_VALUE;
}

/* Whether there is a property of `a` that a value of both would have, and that they differ on. */
static bool differs_in_a_property(keel_compiler *self, const keel_form *a, const keel_form *b,
                                  int depth) {
    for (int32_t i = a->members.first; i < a->members.end && keel_spend_steps(self, 4); i++) {
        keel_form_member own = self->schema->members.items[i],
                         other = keel_member_named(self->schema, b, own.name);
        if ((own.is_required || (own.is_wanted && other.is_wanted)) &&
            rules_are_disjoint(self, own.rule, other.rule, depth))
            return true;
    }
    return false;
}

static bool differs_in_an_item(keel_compiler *self, const keel_form *a, const keel_form *b,
                               int depth) {
    int64_t count = keel_smaller(keel_larger(a->least, b->least),
                                 keel_larger(keel_member_count(a), keel_member_count(b)) + 1);
    for (int32_t i = 0; i < count && keel_spend_steps(self, 4); i++)
        if (rules_are_disjoint(self, keel_item_rule(self->schema, a, i),
                               keel_item_rule(self->schema, b, i), depth))
            return true;
    return false;
}

/* They are copies, since a proof may add forms. */
static bool forms_are_disjoint(keel_compiler *self, keel_form a, keel_form b, int depth) {
    if (a.most < b.least || b.most < a.least || a.numbers.highest < b.numbers.lowest ||
        b.numbers.highest < a.numbers.lowest)
        return true;
    if (a.kind == KEEL_FORM_STRING)
        return lists_other_strings(self, &a, &b) || lists_other_strings(self, &b, &a);
    if (a.kind == KEEL_FORM_OBJECT)
        return differs_in_a_property(self, &a, &b, depth) ||
               differs_in_a_property(self, &b, &a, depth);
    return a.kind == KEEL_FORM_ARRAY && differs_in_an_item(self, &a, &b, depth);
}

static bool are_disjoint(keel_compiler *self, keel_entries a, keel_entries b, int depth) {
    const keel_schema *schema = self->schema;
    for (int32_t i = a.first; i < a.end; i++) {
        for (int32_t j = b.first; j < b.end; j++) {
            const keel_form *left = &schema->forms.items[schema->choices.items[i]],
                            *right = &schema->forms.items[schema->choices.items[j]];
            if (!keel_spend_steps(self, 2) ||
                (left->kind == right->kind && !forms_are_disjoint(self, *left, *right, depth)))
                return false;
        }
    }
    return true;
}

/* A proof may expand more rules, whose own branches then join the list. */
void keel_check_branches(keel_compiler *self) {
    for (int64_t i = 0; i < self->branches.count && keel_is_compiling(self); i++) {
        keel_branch branch = self->branches.items[i];
        self->place = branch.list;
        for (int32_t other = 0; other < branch.index && keel_spend_steps(self, 1); other++)
            if (!are_disjoint(self, self->branches.items[i - branch.index + other].forms,
                              branch.forms, DEEPEST_PROOF))
                keel_refuse_schema(
                    self, branch.list, NULL,
                    "the keyword \"oneOf\" can be enforced only if its branches cannot overlap, "
                    "and %d and %d may. "
                    "Use anyOf, or give them a required property with a different const in each.",
                    other, branch.index);
    }
    if (self->crowded && self->branches.count > 0)
        keel_refuse_schema(self, self->crowded, "$ref",
                           "this draft ignores the keywords beside $ref, so keel cannot tell "
                           "whether the branches of a oneOf overlap. Put the $ref in an allOf.");
}
